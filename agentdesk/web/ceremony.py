"""Asking the browser for a passkey in the middle of a form.

The form is posted twice. The first post raises `Prompt`, whose page asks the passkey and then
posts the same fields again with its answer.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentdesk.accounts import passkeys
from agentdesk.accounts.models import Passkey, User
from agentdesk.accounts.passkeys import Answer, Site
from traces import payloads
from traces.audit.assertions import Assertion, Subject
from traces.payloads import JsonObject
from traces.refusals import Conflict

_NOT_SENT_AGAIN = ("csrfmiddlewaretoken", "password", "credential", "nonce", "is_new")


class Prompt(Exception):
    """Nothing has been done, since a passkey has to answer first."""

    def __init__(self, nonce: str, options: JsonObject) -> None:
        self.nonce, self.options, self.is_new = nonce, options, "user" in options

    def page(self, request: HttpRequest, title: str, **context: object) -> HttpResponse:
        posted: Mapping[str, list[str]] = dict(request.POST.lists())
        fields = [(k, v) for k in posted if k not in _NOT_SENT_AGAIN for v in posted[k]]
        asked = {
            "nonce": self.nonce,
            "options": payloads.dumps(self.options),
            "is_new": self.is_new,
        }
        context |= asked | {"title": title, "fields": fields}
        return render(request, "passkeys/prompt.html", context)


def signature(
    request: HttpRequest, user: User | None, subject: Subject
) -> tuple[Passkey, Assertion]:
    """Return the checked signature that came with the form, or raise `Prompt` to get one."""
    if "credential" in request.POST:
        return passkeys.verify(user, subject, answer(request))
    nonce = passkeys.new_nonce(subject)
    raise Prompt(nonce, passkeys.options_to_sign(user, subject, nonce, site(request)))


def answer(request: HttpRequest) -> Answer:
    given = request.POST
    return Answer(site(request), given.get("nonce", ""), given.get("credential", ""))


def site(request: HttpRequest) -> Site:
    """Raises `Conflict`, with the remedy, wherever a browser would refuse to use a passkey."""
    origin = settings.PUBLIC_URL.lower() or f"{request.scheme}://{request.get_host()}"
    origin = origin.removesuffix(":443" if origin.startswith("https:") else ":80")
    parts = urlsplit(origin)
    host = parts.hostname or ""
    if re.fullmatch(r"[\d.]+|.*:.*", host):
        local = f"{parts.scheme}://localhost{f':{parts.port}' if parts.port else ''}"
        remedy = "Put one in AGENTDESK_URL" if settings.PUBLIC_URL else f"Open the desk at {local}"
        raise Conflict(f"Passkeys need a host name, and {host} is an IP address. {remedy}.")
    if parts.scheme != "https" and host.rpartition(".")[2] != "localhost":
        raise Conflict(f"Passkeys need HTTPS, except on localhost, and AGENTDESK_URL is {origin}.")
    if request.headers.get("Origin", origin) != origin:
        raise Conflict(f"This desk's passkeys work only at {origin}. Open it there.")
    return Site(origin, host)
