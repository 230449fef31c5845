"""Errors that happen outside any view: JSON for the API, and a page for people."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse

from agentdesk.api.responses import problem
from agentdesk.web.pages import error_page


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request cannot be read."
    if isinstance(exception, DisallowedHost):
        message = "The desk does not know this address. Set AGENTDESK_URL to it, and restart."
    return _answer(request, 400, "bad_request", message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 404, "not_found", "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    # Without an actor the page has no sidebar, whose queries could be what failed.
    vars(request).pop("actor", None)
    return _answer(request, 500, "server_error", "The desk failed. Its log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = f"The form was not accepted, and nothing changed. Reload it and try again. {reason}"
    return _answer(request, 403, "forbidden", message)


def _answer(request: HttpRequest, status: int, kind: str, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return problem(status, kind, message)
    return error_page(request, status, message)
