"""The page on which people manage their tokens, and admins everyone's."""

from typing import cast

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from agentdesk.accounts import actions, tokens
from agentdesk.accounts.models import Token, User
from agentdesk.runtime import in_force
from agentdesk.web.forms import Flag, Form, Text
from agentdesk.web.pages import SHOWED_PASSKEY, PageRequest, page, render_form
from agentdesk.web.settings import shown_once
from traces.actors import Ability


class TokenForm(Form):
    user = Text()
    label = Text()
    days = forms.IntegerField(
        required=False, error_messages={"invalid": "Give the token's life in whole days."}
    )
    read_only = Flag()


@page("GET", "POST")
def token_list(request: PageRequest) -> HttpResponse:
    if (form := TokenForm.of(request)).is_valid():
        with form.attempt():
            name = form.cleaned_data.pop("user")
            own = cast(User, request.user)  # It was read when the session was checked.
            owner = own if name in ("", own.username) else actions.find_user(name)
            token, secret = tokens.create(
                owner,
                **form.cleaned_data,
                without_passkey=not request.session.get(SHOWED_PASSKEY),
                actor=request.actor,
            )
            landing = reverse("tokens", query={"made": token.id})
            return shown_once.hand_over(request, secret, token.id, landing)
    actor, config = request.actor, in_force.current().config
    users = User.objects.filter(is_active=True).order_by("username")
    if not actor.can(Ability.MANAGE):
        users = users.filter(username=actor.name)
    listed = Token.objects.filter(user__in=users).select_related("user", "made_by")
    made = next((token for token in listed if token.id == request.GET.get("made")), None)
    context = {
        "tokens": sorted(listed, key=lambda token: token.created_at, reverse=True),
        "users": [user for user in users if user.pk == actor.id or not user.may_approve],
        "suspended": {token.id: tokens.why_suspended(token, config) for token in listed},
        "grace": tokens.grace(config.sso),
        "typed": form.data,
        "made": made,
        "secret": made and shown_once.take(request, made.id),
    }
    response = render_form(request, "settings/tokens.html", form.error, **context)
    if context["secret"]:
        shown_once.forget(request, response)
    return response


@page("POST")
def revoke(request: PageRequest, token_id: str) -> HttpResponse:
    tokens.revoke(token_id, actor=request.actor)
    return redirect("tokens")
