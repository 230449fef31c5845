"""Keeps what a person typed on a card through a reload or a new sign-in.

A draft only ever fills a form; it never decides anything.
"""

import base64
import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import Self

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.contrib.sessions.backends.base import SessionBase
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agentdesk.web.forms import as_typed
from agentdesk.web.pages import View, error_page
from traces import payloads
from traces.actors import Actor
from traces.fields import new_salt
from traces.models import Call, Run

_LIFE_S = 3600
_STRANGERS_ROOM = 100_000  # A session that is not signed in may hold this many bytes of drafts.
_TOO_LONG = (
    "You are signed out, and what you typed is too long to keep, so nothing was done. "
    "Sign in in another tab, and then reload this page to get your typing back."
)


@dataclass(frozen=True)
class Draft:
    form: str = ""  # A form goes by the name of the route that it posts to.
    values: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def posted(cls, request: HttpRequest) -> Self:
        assert request.resolver_match
        values = {name: list(map(as_typed, texts)) for name, texts in request.POST.lists()}
        return cls(request.resolver_match.view_name, values)

    @property
    def texts(self) -> dict[str, str]:
        return {name: texts[-1] for name, texts in self.values.items()}

    def text(self, name: str) -> str:
        return self.values.get(name, [""])[-1]


def keeping_typing(view: View) -> View:
    """Keep the form as a draft, without acting, if its sender is signed out or pressed "keep"."""

    @require_http_methods(["GET", "HEAD", "POST"])
    @wraps(view)
    def guarded(request: HttpRequest, **ids: str) -> HttpResponseBase:
        address = reverse(
            "request" if "request_id" in ids else "call", kwargs=ids, query=request.GET
        )
        signed_in = request.user.is_authenticated
        if request.method != "POST":  # A refusal left the form's address in a tab or the history.
            return redirect(address)
        if signed_in and "keep" not in request.POST:
            return view(request, **ids)
        if is_from_the_desk(request):
            kept = request.session.get("drafts", {}) | _seal(Draft.posted(request), **ids)
            if not signed_in:
                if sum(map(len, kept.values())) > _STRANGERS_ROOM:
                    return error_page(request, 413, _TOO_LONG)
                request.session.set_expiry(_LIFE_S)
            request.session["drafts"] = kept  # Signing in keeps a session's contents.
        return redirect(address) if signed_in else redirect_to_login(address)

    return guarded


def take(session: SessionBase, call: Call, reader: Actor) -> Draft:
    """A draft that is too old, or whose form was shown to someone else, is thrown away."""
    if sealed := session.get("drafts", {}).pop(call.id, None):
        session.modified = True
        with suppress(InvalidToken):
            draft = Draft(**payloads.loads(_cipher(call).decrypt(sealed, ttl=_LIFE_S)))
            if draft.text("author") in ("", str(reader.id)):
                return draft
    return Draft()


def csrf_refusal(request: HttpRequest) -> HttpResponse | None:
    """Returns the response with which the CSRF middleware would refuse the request, if any."""

    def view(_: HttpRequest) -> HttpResponse:
        return HttpResponse()

    return CsrfViewMiddleware(view).process_view(request, view, (), {})


def is_from_the_desk(request: HttpRequest) -> bool:
    """A browser names the origin of every form that it posts from another site."""
    own = f"{request.scheme}://{request.get_host()}"
    return request.headers.get("Origin", own) in (own, *settings.CSRF_TRUSTED_ORIGINS)


def _seal(draft: Draft, request_id: str = "", call_id: str = "") -> dict[str, str]:
    """A draft for a card that does not exist is kept too, so that a stranger learns nothing."""
    calls = Call.objects.filter(**{"request": request_id} if request_id else {"pk": call_id})
    stand_in = Call(id=payloads.sha256([request_id, call_id]), run=Run(salt=new_salt()))
    call = calls.first() or stand_in
    return {call.id: _cipher(call).encrypt(payloads.dumps(vars(draft)).encode()).decode()}


def _cipher(call: Call) -> Fernet:
    """Erasing a run destroys its salt, and so every draft that nobody came back for."""
    key = hashlib.sha256(f"draft:{call.run.salt}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
