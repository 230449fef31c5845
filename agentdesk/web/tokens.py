"""The page on which people manage their tokens, and admins everyone's."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.accounts import actions
from agentdesk.accounts.models import Token, User
from traces.actors import Ability
from traces.views.access import PageRequest, page


@page("GET", "POST")
def tokens(request: PageRequest) -> HttpResponse:
    actor, secret = request.actor, None
    if request.method == "POST":
        owner = actions.find_user(request.POST.get("user") or actor.name)
        secret = actions.create_token(owner, request.POST.get("label", ""), actor=actor)
    users = User.objects.filter(is_active=True).order_by("username")
    if not actor.can(Ability.MANAGE):
        users = users.filter(username=actor.name)
    listed = Token.objects.filter(user__in=users).select_related("user").order_by("-created_at")
    owners = [u for u in users if u.pk == actor.id or not u.as_actor().can(Ability.CONFIRM)]
    return render(
        request, "settings/tokens.html", {"tokens": listed, "users": owners, "secret": secret}
    )


@page("POST")
def revoke(request: PageRequest, token_id: str) -> HttpResponse:
    actions.revoke_token(token_id, actor=request.actor)
    return redirect("tokens")
