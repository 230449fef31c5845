"""Keeps a request in one thread while it passes the other middleware."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import sync_only_middleware

Handler = Callable[[HttpRequest], HttpResponseBase]


@sync_only_middleware
def in_one_thread(get_response: Handler) -> Handler:
    """Listed last, it has Django run those before it synchronously too.

    Otherwise each of their hooks is a trip from the event loop to the request's thread and back.
    """
    return lambda request: get_response(request)
