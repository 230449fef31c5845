"""The ways an action says no. Pages, the API and commands show the message as it is."""


class Refusal(Exception):
    status = 400
    type = "bad_request"
    retry_after_s = 0  # If this is set, the same request may well be accepted that much later.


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
    """A queue is full until people or a model get to it, and nobody knows when that will be.

    It names no time to retry, since the clients resend such a request every second, without end.
    """

    status = 429
    type = "too_many"


class TooFast(TooMany):
    retry_after_s = 1


class Unavailable(Refusal):
    status = 503
    type = "unavailable"
    retry_after_s = 2
