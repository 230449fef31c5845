"""Signing in through OpenID Connect. Authlib checks the state, the nonce and the ID token."""

import os
from datetime import timedelta
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from agentdesk.accounts import single_sign_on
from agentdesk.config import SingleSignOn
from agentdesk.runtime import in_force
from agentdesk.web.access import error_page
from traces.actors import ANONYMOUS, Channel
from traces.audit import log
from traces.audit.events import Event
from traces.refusals import Refusal
from traces.text import one_line

# The provider's word on someone's groups is only heard as they sign in. Given as a timedelta,
# the end is fixed; as seconds, each later write to the session would put it off.
SESSION = timedelta(hours=12)


@never_cache
@require_GET
def sign_in(request: HttpRequest) -> HttpResponse:
    """It sends the browser to the provider, which sends it back here with a `state`."""
    if (sso := in_force.current().config.sso) is None:
        return error_page(request, 404, "This desk has no single sign-on.")
    try:
        if "state" not in request.GET:
            request.session["next"] = request.GET.get("next", "")
            here = (settings.PUBLIC_URL or request.build_absolute_uri("/")[:-1]) + reverse("sso")
            response: HttpResponse = _client(sso).authorize_redirect(request, here)
            return response
        expected = {
            "iss": {"essential": True, "values": [sso.issuer, f"{sso.issuer.rstrip('/')}/"]}
        }
        expected["aud"] = {"essential": True, "values": [sso.client_id]}
        claims = _client(sso).authorize_access_token(request, claims_options=expected)["userinfo"]
    except (
        Exception
    ) as error:  # Authlib, its JOSE library and requests each have types of their own
        why = one_line(getattr(error, "error", None) or type(error).__name__, 80)
        return _refuse(request, 403, f"The identity provider's answer was not accepted: {why}.")
    try:
        user = single_sign_on.account_for(
            claims, sso.groups_claim, {str(k): v for k, v in sso.roles.items()}
        )
    except Refusal as refusal:
        return _refuse(request, refusal.status, str(refusal))
    wanted = request.session.pop("next", "")
    with transaction.atomic():
        login(request, user, "django.contrib.auth.backends.ModelBackend")
        log.append(Event.USER_SIGNED_IN, actor=user.as_actor(Channel.WEB), through="sso")
    request.session.set_expiry(SESSION)
    return redirect(
        wanted
        if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
        else "overview"
    )


def _client(sso: SingleSignOn) -> Any:
    return (
        import_module("authlib.integrations.django_client")
        .OAuth()
        .register(
            "provider",
            client_id=sso.client_id,
            client_secret=os.environ.get(sso.client_secret_env or ""),
            server_metadata_url=f"{sso.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": sso.scope,
                "code_challenge_method": "S256",
                "default_timeout": 10,
            },
        )
    )


def _refuse(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if "code" in request.GET:
        with transaction.atomic():
            log.append(
                Event.USER_SIGN_IN_FAILED, actor=ANONYMOUS, user="an account of the provider's"
            )
    return error_page(request, status, message)
