openapi: 3.0.3
info: {title: Shop, version: 2027-01-01}
servers:
  - url: http://127.0.0.1:9/nowhere
paths:
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getOrder
      summary: Read one order.
      parameters:
        - {name: fields, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: x_key, in: header, required: true, schema: {type: string}}
        - {name: Authorization, in: header, required: true, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
    patch:
      operationId: changeOrder
      servers: [{url: "http://127.0.0.1:9/elsewhere"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
  /orders/{id}/photo:
    put:
      operationId: putPhoto
      parameters:
        - $ref: "#/components/parameters/Id"
      requestBody:
        content:
          image/png: {}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Order:
      type: object
      required: [id, count]
      properties:
        id: {type: string, readOnly: true}
        count: {type: integer, minimum: 0, exclusiveMinimum: true}
        note: {type: string, nullable: true}
        gift: {type: string, enum: [yes, no], default: no}
        parts: {type: array, items: {$ref: "#/components/schemas/Order"}}
