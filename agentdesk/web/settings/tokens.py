"""The page on which people manage their tokens, and admins everyone's."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from agentdesk.accounts import actions, tokens
from agentdesk.accounts.models import Token, User
from agentdesk.runtime import in_force
from agentdesk.web.forms import Form, Text
from agentdesk.web.pages import PageRequest, page, render_form
from traces.actors import Ability

# The secret crosses the redirect in a cookie, because a session would put it in the database.
_COOKIE, _COOKIE_LIFE = "new_token", timedelta(minutes=2)


class TokenForm(Form):
    user = Text()
    label = Text()


@page("GET", "POST")
def token_list(request: PageRequest) -> HttpResponse:
    if (form := TokenForm.of(request)).is_valid():
        return _create(request, **form.cleaned_data)
    actor, sso = request.actor, in_force.current().config.sso
    users = User.objects.filter(is_active=True).order_by("username")
    if not actor.can(Ability.MANAGE):
        users = users.filter(username=actor.name)
    listed = Token.objects.filter(user__in=users).select_related("user", "made_by")
    made = next((token for token in listed if token.id == request.GET.get("made")), None)
    salt = _salt(request, made) if made else ""
    context = {
        "tokens": sorted(listed, key=lambda token: token.created_at, reverse=True),
        "users": [user for user in users if user.pk == actor.id or not user.may_approve],
        "suspended": {user.pk for user in users if tokens.why_suspended(user, sso)},
        "grace": tokens.grace(sso),
        "made": made,
        "secret": request.get_signed_cookie(_COOKIE, None, salt, _COOKIE_LIFE),
    }
    response = render_form(request, "settings/tokens.html", None, **context)
    if context["secret"]:
        response.delete_cookie(_COOKIE, request.path)
    return response


@page("POST")
def revoke(request: PageRequest, token_id: str) -> HttpResponse:
    tokens.revoke(token_id, actor=request.actor)
    return redirect("tokens")


def _create(request: PageRequest, user: str, label: str) -> HttpResponse:
    owner = actions.find_user(user or request.actor.name)
    token, secret = tokens.create(owner, label, actor=request.actor)
    response = redirect(reverse("tokens", query={"made": token.id}))
    response.set_signed_cookie(
        _COOKIE,
        secret,
        _salt(request, token),
        max_age=_COOKIE_LIFE,
        path=request.path,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def _salt(request: PageRequest, token: Token) -> str:
    """The salt ties the cookie to one token, and to the person who made that token."""
    return f"{request.actor.id}:{token.id}"
