"""What all views share: the check of who is asking, and the usual kinds of response."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import wraps
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from agentdesk.api.authentication import config_for
from traces.actors import Ability, Actor, Channel
from traces.models import team
from traces.refusals import Refusal

View = Callable[..., HttpResponseBase]
SHOWED_PASSKEY = "showed_passkey"  # This key of a session is true once a passkey has answered.


class PageRequest(HttpRequest):
    actor: Actor
    htmx: HtmxDetails


def page(
    *methods: str, needs: Ability | None = None, before_passkey: bool = False
) -> Callable[[View], View]:
    """Admit only signed-in people. A `Refusal` that the view raises becomes an error page.

    Only a view that is `before_passkey` admits someone who still owes the desk a passkey.
    """
    allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: PageRequest, **parts: Any) -> HttpResponseBase:
            if request.method not in allowed:
                return _wrong_method(request, allowed)
            if not request.user.is_authenticated:
                return _ask_to_sign_in(request)
            request.actor = request.user.as_actor(Channel.WEB)
            if not before_passkey and owes_passkey(request):
                return _ask_to_sign_in(request, reverse("passkeys"))
            try:
                if needs:
                    request.actor.require(needs)
                teams = nullcontext() if request.method == "POST" else team.read_once()
                with timezone.override(_zone(request)), teams:
                    return view(request, **parts)
            except Refusal as refusal:
                return error_page(request, refusal.status, str(refusal))
            except ObjectDoesNotExist:  # Steps and calls only ever vanish when their run is erased.
                return error_page(request, 404, "Part of this page was erased as it was loading.")

        return never_cache(vary_on_headers("HX-Request")(guarded))

    return decorate


def owes_passkey(request: PageRequest) -> bool:
    if not request.actor.can(Ability.DECIDE) or request.session.get(SHOWED_PASSKEY):
        return False
    return config_for(request).server.require_passkeys


def keep_sidebar(request: PageRequest) -> None:
    """Give the sidebar to an error page that no view has admitted, if its reader is signed in."""
    if request.user.is_authenticated:
        request.actor = request.user.as_actor(Channel.WEB)
        if owes_passkey(request):
            del request.actor


def render_form(
    request: HttpRequest, template: str, error: Refusal | None, **context: object
) -> HttpResponse:
    """Render a page that has a form. If the form was refused, the page has the refusal's status."""
    status = error.status if error else 200
    return render(request, template, context | {"error": error}, status=status)


def error_page(request: HttpRequest, status: int, message: str) -> HttpResponse:
    return render(request, "error.html", {"status": status, "message": message}, status=status)


def attachment(chunks: Iterator[str], name: str, content_type: str) -> StreamingHttpResponse:
    """`chunks` must keep no cursor open, since each chunk may be made on another thread."""
    return StreamingHttpResponse(chunks, content_type=content_type, headers=saved_as(name))


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def unchanged() -> HttpResponse:
    """Answer a poll that has nothing new, so that htmx leaves the page alone."""
    return HttpResponse(status=HTTPStatus.NO_CONTENT)


def _zone(request: HttpRequest) -> ZoneInfo | None:
    """Days in searches and charts follow the reader's zone, which a script puts in a cookie."""
    try:
        return ZoneInfo(request.COOKIES.get("zone", "UTC")[:64])
    except (KeyError, ValueError, OSError):
        return None


def _wrong_method(request: PageRequest, allowed: list[str]) -> HttpResponse:
    """Django's own answer is blank, and a browser that reopens a form's address would show it."""
    keep_sidebar(request)
    purpose = "shows a page" if "GET" in allowed else "receives a form"
    response = error_page(request, 405, f"This address only {purpose}. Nothing was changed.")
    response["Allow"] = ", ".join(allowed)
    return response


def _ask_to_sign_in(request: PageRequest, at: str | None = None) -> HttpResponse:
    if request.htmx:  # After a plain redirect, htmx would swap the sign-in form into the page.
        back = request.htmx.current_url_abs_path or "/"
        return HttpResponseClientRedirect(redirect_to_login(back, at).url)
    if request.method == "POST":
        return redirect_to_login(urlsplit(request.headers.get("Referer", "/")).path, at)
    return redirect_to_login(request.get_full_path(), at)
