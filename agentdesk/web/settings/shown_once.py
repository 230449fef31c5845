"""Showing a new secret once, on the page that its form redirects to.

The secret crosses the redirect in a cookie, because a session would put it in the database.
"""

from datetime import timedelta

from django.conf import settings
from django.http import HttpResponse, HttpResponseRedirect

from agentdesk.web.pages import PageRequest

_COOKIE, _LIFE = "new_secret", timedelta(minutes=2)


def hand_over(request: PageRequest, secret: str, subject: str, to: str) -> HttpResponse:
    """Redirect to a page that will `take` the secret of that subject."""
    response = HttpResponseRedirect(to)
    response.set_signed_cookie(
        _COOKIE,
        secret,
        _salt(request, subject),
        max_age=_LIFE,
        path=to.partition("?")[0],
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def take(request: PageRequest, subject: str) -> str | None:
    return request.get_signed_cookie(_COOKIE, None, _salt(request, subject), _LIFE)


def forget(request: PageRequest, response: HttpResponse) -> None:
    response.delete_cookie(_COOKIE, request.path)


def _salt(request: PageRequest, subject: str) -> str:
    """The salt ties the cookie to one token or link, and to the person who made it."""
    return f"{request.actor.id}:{subject}"
