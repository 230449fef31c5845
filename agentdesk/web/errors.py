"""Errors that happen outside any view: JSON for the API, and a page for people."""

import logging

from django.core.exceptions import DisallowedHost
from django.db import OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.cache import never_cache

from agentdesk.api.responses import problem
from agentdesk.web.pages import PageRequest, error_page, keep_sidebar
from traces import refusals

logger = logging.getLogger(__name__)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request cannot be read."
    if isinstance(exception, DisallowedHost):
        message = "The desk does not know this address. Set AGENTDESK_URL to it, and restart."
    return _answer(request, 400, "bad_request", message)


@never_cache
def not_found(request: PageRequest, exception: Exception) -> HttpResponse:
    keep_sidebar(request)
    return _answer(request, 404, "not_found", "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    # Without an actor the page has no sidebar, whose queries could be what failed.
    vars(request).pop("actor", None)
    return _answer(request, 500, "server_error", "The desk failed. Its log has the details.")


@never_cache
def csrf_failure(request: PageRequest, reason: str = "") -> HttpResponse:
    """Django's reason stays on the page, since it is how an admin finds a wrongly set proxy."""
    keep_sidebar(request)
    message = (
        "The form is out of date, or did not come from this desk, so nothing was changed. "
        f"Open its page again, and send it from there. ({reason})"
    )
    return _answer(request, 403, "forbidden", message)


def unavailable(request: HttpRequest, refusal: refusals.Unavailable) -> HttpResponse:
    vars(request).pop("actor", None)
    response = _answer(request, refusal.status, refusal.type, str(refusal))
    response["Retry-After"] = refusal.retry_after_s
    return response


class Unavailable(MiddlewareMixin):
    """A database that is away or too busy is no fault of the desk's, and may soon be back."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError):
            return None
        logger.warning("A request could not use the database: %s", error)
        connection.close()
        message = "The database is busy or cannot be reached."
        if request.method == "POST":
            message += " What you sent may not have been done, so look before you send it again."
        return unavailable(request, refusals.Unavailable(message))


def _answer(request: HttpRequest, status: int, kind: str, message: str) -> HttpResponse:
    if request.path.startswith(("/api/", "/v1/", "/metrics", "/healthz")):
        return problem(status, kind, message)
    return error_page(request, status, message)
