"""Signing in and out, each with its audit record."""

from typing import Any

from django.conf import settings
from django.contrib.auth import logout, user_logged_in
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agentdesk.accounts.models import User
from agentdesk.runtime import in_force
from agentdesk.web.access import PageRequest, error_page, page
from traces.actors import ANONYMOUS, Channel
from traces.audit import log
from traces.audit.events import Event


class SignIn(LoginView):
    template_name = "login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        people = User.objects.exclude(password__startswith="!")  # Django's mark for "no password"
        return super().get_context_data(
            **context, has_accounts=people.exists(), sso=in_force.current().config.sso
        )

    @transaction.atomic
    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        log.append(Event.USER_SIGNED_IN, actor=form.get_user().as_actor(Channel.WEB))
        return response

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # A name that is no account's may be a password in the wrong box, so it is not kept.
        user = User.objects.filter(username=form.cleaned_data.get("username", "")).first()
        name = user.username if user else "an unknown account"
        with transaction.atomic():
            log.append(Event.USER_SIGN_IN_FAILED, actor=ANONYMOUS, user=name)
        return super().form_invalid(form)


@receiver(user_logged_in)
def _give_the_session_its_full_life(request: HttpRequest, **_: object) -> None:
    """One that was opened only to hold a draft would otherwise end with that draft."""
    request.session.set_expiry(None)


@page("POST")
def sign_out(request: PageRequest) -> HttpResponse:
    with transaction.atomic():
        logout(request)
        log.append(Event.USER_SIGNED_OUT, actor=request.actor)
    return redirect("login")


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    minutes = settings.AXES_COOLOFF_TIME.seconds // 60
    return error_page(request, 429, f"Too many failed sign-ins. Try again in {minutes} minutes.")
