"""Signing in, by password or through OpenID Connect, and signing out. Each goes on record."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import login, logout
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from agentdesk.accounts import sessions, single_sign_on
from agentdesk.accounts.models import User
from agentdesk.config import SingleSignOn
from agentdesk.runtime import access_log, in_force
from agentdesk.web import ceremony
from agentdesk.web.display.links import desk_url, next_url
from agentdesk.web.pages import SHOWED_PASSKEY, PageRequest, error_page, page
from traces.actors import ANONYMOUS, Channel
from traces.audit import log
from traces.audit.events import Event
from traces.refusals import Forbidden, Refusal, Unavailable
from traces.text import one_line

# The provider reports a person's groups only at sign-in, so the session must end. As a timedelta
# the end is fixed; as seconds, each later write to the session would put it off.
SSO_SESSION = timedelta(hours=12)
# People bring these errors about themselves, so each gets a sentence in place of its code.
_SSO_ERRORS = {
    "access_denied": "The sign-in was cancelled or refused at the identity provider.",
    "mismatching_state": "This sign-in is out of date, or began in another browser. Start again.",
}


class SignIn(LoginView):
    template_name = "login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        people = User.objects.exclude(password__startswith="!")  # "!" marks an unusable password.
        return super().get_context_data(
            **context, has_accounts=people.exists(), sso=in_force.current().config.sso
        )

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "with_passkey" not in request.POST:
            return super().post(request, *args, **kwargs)
        try:
            user = ceremony.signature(request, None, ("agentdesk sign-in",))[0].user
            if user.subject:  # Only the provider knows whether they still work here.
                raise Forbidden("This account uses single sign-on. Sign in that way first.")
        except ceremony.Prompt as prompt:
            return prompt.page(request, "Sign in", back=request.get_full_path())
        except Refusal as refusal:
            if "credential" in request.POST:
                _record_failure(request, "the owner of a passkey")
            context = self.get_context_data(form=AuthenticationForm(), error=refusal)
            return self.render_to_response(context, status=refusal.status)
        admit(request, user, through="passkey")
        request.session[SHOWED_PASSKEY] = True
        return HttpResponseRedirect(self.get_success_url())

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        admit(self.request, form.get_user(), through="password")
        return HttpResponseRedirect(self.get_success_url())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # A name that is no account's may be a password in the wrong box, so it is not kept.
        user = User.objects.filter(username=form.cleaned_data.get("username", "")).first()
        _record_failure(self.request, user.username if user else "an unknown account")
        return super().form_invalid(form)


@transaction.atomic
def admit(request: HttpRequest, user: User, *, through: str) -> None:
    """Open a session for someone who has proved who they are."""
    login(request, user, "django.contrib.auth.backends.ModelBackend")
    # A session that was opened only to hold a draft would otherwise expire with the draft.
    request.session.set_expiry(None)
    address = sessions.note(request, user, through).address
    actor = user.as_actor(Channel.WEB)
    log.append(Event.USER_SIGNED_IN, actor=actor, through=through, address=address)


@never_cache
@require_GET
def through_provider(request: HttpRequest) -> Any:
    """Send the browser to the identity provider, which sends it back here with a `state`."""
    if (sso := in_force.current().config.sso) is None:
        return error_page(request, 404, "This desk has no single sign-on.")
    expected = {
        "iss": {"essential": True, "values": [sso.issuer, f"{sso.issuer.rstrip('/')}/"]},
        "aud": {"essential": True, "values": [sso.client_id]},
    }
    try:
        with _provider(sso) as provider:
            if "state" not in request.GET:
                request.session["next"] = request.GET.get("next", "")
                return provider.authorize_redirect(request, desk_url(request) + reverse("sso"))
            claims = provider.authorize_access_token(request, claims_options=expected)["userinfo"]
        user = single_sign_on.account_for(claims, sso)
    except Refusal as refusal:
        if "code" in request.GET:
            _record_failure(request, "an account of the provider's")
        return error_page(request, refusal.status, str(refusal))
    wanted = request.session.pop("next", "")
    admit(request, user, through="sso")
    request.session.set_expiry(SSO_SESSION)
    return redirect(next_url(wanted, "overview"))


@contextmanager
def _provider(sso: SingleSignOn) -> Iterator[Any]:
    """Yields Authlib's client, which checks state, nonce and ID token. It is slow to import."""
    oauth = import_module("authlib.integrations.django_client").OAuth()
    options = {"scope": sso.scope, "code_challenge_method": "S256", "default_timeout": 10}
    try:
        yield oauth.register(
            "provider",
            client_id=sso.client_id,
            client_secret=os.environ.get(sso.client_secret_env or ""),
            server_metadata_url=f"{sso.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs=options,
        )
    except OSError as error:  # Every error of requests is one of these.
        raise Unavailable(
            f"The desk got no usable answer from the identity provider ({type(error).__name__}). "
            "If this lasts, ask an admin to check the provider and sso.issuer in the settings."
        ) from None
    except Exception as error:  # Authlib and its JOSE library share no base class.
        why = one_line(getattr(error, "error", None) or type(error).__name__, 80)
        otherwise = f"The identity provider's answer was not accepted: {why}."
        raise Forbidden(_SSO_ERRORS.get(why, otherwise)) from None


def _record_failure(request: HttpRequest, name: str) -> None:
    access_log.record([access_log.failed_sign_in(name, sessions.address_of(request))], ANONYMOUS)


@page("POST", before_passkey=True)
def sign_out(request: PageRequest) -> HttpResponse:
    with transaction.atomic():
        logout(request)
        log.append(Event.USER_SIGNED_OUT, actor=request.actor)
    return redirect("login")


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    minutes = settings.AXES_COOLOFF_TIME.seconds // 60
    return error_page(request, 429, f"Too many failed sign-ins. Try again in {minutes} minutes.")
