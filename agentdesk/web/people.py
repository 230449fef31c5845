"""The pages on which admins manage accounts, and everyone changes their own password."""

from django.contrib.auth import authenticate, update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.accounts import actions
from agentdesk.accounts.models import User
from agentdesk.runtime import in_force
from traces.actors import Ability, Role
from traces.refusals import Invalid, Refusal
from traces.views.access import PageRequest, page


@page("GET", "POST", needs=Ability.MANAGE)
def people(request: PageRequest) -> HttpResponse:
    form, error = request.POST, None
    if request.method == "POST":
        try:
            role, groups = _role_and_groups(request)
            name, agent, password = (
                form.get("name", "").strip(),
                form.get("agent", ""),
                form.get("password") or None,
            )
            if agent and agent not in in_force.current().config.agents:
                raise Invalid("The settings have no such agent.")
            actions.add_user(
                name, role, groups=groups, agent=agent, password=password, actor=request.actor
            )
            return redirect("people")
        except Refusal as refusal:
            error = refusal
    users = User.objects.order_by("-is_active", "username")
    return _render(request, "people", error, users=users, agents=in_force.current().config.agents)


@page("GET", "POST", needs=Ability.MANAGE)
def person(request: PageRequest, name: str) -> HttpResponse:
    user, error = actions.find_user(name), None
    if request.method == "POST":
        try:
            role, groups = _role_and_groups(request)
            active, password = "active" in request.POST, request.POST.get("password") or None
            actions.change_user(
                user,
                role=role,
                groups=groups,
                active=active,
                password=password,
                actor=request.actor,
            )
            return redirect("people")
        except Refusal as refusal:
            error = refusal
    return _render(request, "person", error, user=user)


@page("GET", "POST")
def password(request: PageRequest) -> HttpResponse:
    user, form, error = actions.find_user(request.actor.name), request.POST, None
    if request.method == "POST":
        try:
            if not authenticate(request, username=user.username, password=form.get("current", "")):
                raise Invalid("That is not your current password.")
            if form.get("new") != form.get("again"):
                raise Invalid("The two new passwords differ.")
            actions.change_user(user, password=form.get("new", ""), actor=request.actor)
            request.user = user
            update_session_auth_hash(request, user)
        except Refusal as refusal:
            error = refusal
    return _render(
        request, "password", error, user=user, changed=request.method == "POST" and not error
    )


def _role_and_groups(request: PageRequest) -> tuple[Role, list[str]]:
    if (role := request.POST.get("role", "")) not in list(Role):
        raise Invalid(f"Choose a role: {', '.join(Role)}.")
    return Role(role), request.POST.get("groups", "").replace(",", " ").split()


def _render(
    request: PageRequest, name: str, error: Refusal | None, **context: object
) -> HttpResponse:
    rules = in_force.current().config.rules
    named = sorted({group for rule in rules for group in (*rule.groups, *rule.escalate_to)})
    context |= {"error": error, "roles": list(Role), "named_groups": named}
    return render(request, f"settings/{name}.html", context, status=error.status if error else 200)
