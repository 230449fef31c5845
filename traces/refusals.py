"""The ways an action says no. Pages, the API and commands show the message as it is."""


class Refusal(Exception):
    status = 400
    type = "bad_request"


class Forbidden(Refusal):
    status = 403
    type = "forbidden"


class NotFound(Refusal):
    status = 404
    type = "not_found"


class Conflict(Refusal):
    status = 409
    type = "conflict"


class Invalid(Refusal):
    status = 422
    type = "invalid"


class TooMany(Refusal):
    status = 429
    type = "too_many"


class TooFast(TooMany):
    """The same request would be accepted a second later."""
