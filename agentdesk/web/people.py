"""The pages on which admins manage accounts, and everyone changes their own password."""

from django.contrib import messages
from django.contrib.auth import authenticate, update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.accounts import actions, tokens
from agentdesk.accounts.models import User
from agentdesk.runtime import in_force
from agentdesk.web.access import PageRequest, page
from traces.actors import Ability, Role
from traces.refusals import Conflict, Invalid, Refusal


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
    config = in_force.current().config
    suspended = {user.pk for user in users if tokens.why_suspended(user, config.sso)}
    shown = {"users": users, "agents": config.agents, "suspended": suspended, "typed": form}
    return _render(request, "people", error, **shown)


@page("GET", "POST", needs=Ability.MANAGE)
def person(request: PageRequest, name: str) -> HttpResponse:
    user, form, error = actions.find_user(name), request.POST, None
    seen = int(text) if (text := form.get("seen", "")[:9]).isdecimal() else None
    if request.method == "POST":
        try:
            role, groups = _role_and_groups(request)
            if seen is None and "active" in form and not user.is_active:
                raise Conflict("This account is disabled. To enable it, use the form below.")
            actions.change_user(
                user,
                role=role,
                groups=groups,
                active="active" in form,
                password=form.get("password") or None,
                seen=user.revision if seen is None else seen,
                actor=request.actor,
            )
            return redirect("people")
        except Refusal as refusal:
            error = refusal
    # The values of a stale form are dropped, or saving again would undo the newer change.
    typed = form if seen == user.revision else {}
    suspension = tokens.why_suspended(user, in_force.current().config.sso)
    return _render(request, "person", error, user=user, typed=typed, suspension=suspension)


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
            said = "Your password is changed, and your other sessions have ended."
            messages.success(request, said)
            return redirect("password")
        except Refusal as refusal:
            error = refusal
    return _render(request, "password", error, user=user)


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
