# A made-up service for docs/openapi.md.
openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getOrder
      summary: Read one order, with its items and its status. Changes nothing.
      responses:
        "200": {description: The order.}
    patch:
      operationId: changeOrder
      summary: Change an order that has not shipped.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                count: {type: integer, minimum: 1, description: How many to send.}
                note: {type: string, description: A note for the packer.}
      responses:
        "200": {description: The order as it now is.}
  /orders/{id}/photo:
    parameters:
      - $ref: "#/components/parameters/Id"
    put:
      operationId: putPhoto
      summary: Attach a photo of the parcel.
      requestBody:
        content:
          image/png: {}
      responses:
        "204": {description: The photo is stored.}
components:
  parameters:
    Id: {name: id, in: path, required: true, description: The order's number., schema: {type: string}}
