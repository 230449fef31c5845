"""The pages on which admins manage accounts, and everyone changes their own password."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import authenticate, update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.accounts import actions, tokens
from agentdesk.accounts.models import User
from agentdesk.runtime import in_force
from agentdesk.web.forms import Choice, Flag, Form, Number, Text
from agentdesk.web.pages import PageRequest, page, render_form
from traces.actors import Ability, Role
from traces.refusals import Conflict


class AccountForm(Form):
    role = Choice(Role, f"Choose a role: {', '.join(Role)}.")
    groups = Text()
    password = Text(empty_value=None)

    def clean_groups(self) -> Any:
        return self.cleaned_data["groups"].replace(",", " ").split()


class AddAccountForm(AccountForm):
    name = Text(strip=True)
    agent = Text()

    def clean(self) -> None:
        if self.cleaned_data["agent"] not in ("", *in_force.current().config.agents):
            raise forms.ValidationError("The settings have no such agent.")


@page("GET", "POST", needs=Ability.MANAGE)
def people(request: PageRequest) -> HttpResponse:
    form, config = AddAccountForm.of(request), in_force.current().config
    if form.is_valid():
        with form.attempt():
            actions.add_user(**form.cleaned_data, actor=request.actor)
            return redirect("people")
    users = User.objects.order_by("-is_active", "username")
    suspended = {user.pk for user in users if tokens.why_suspended(user, config.sso)}
    shown = {"users": users, "agents": config.agents, "suspended": suspended, "typed": form.data}
    return _render(form, "settings/people.html", **shown)


class ChangeAccountForm(AccountForm):
    active = Flag()
    seen = Number()


@page("GET", "POST", needs=Ability.MANAGE)
def person(request: PageRequest, name: str) -> HttpResponse:
    user, form = actions.find_user(name), ChangeAccountForm.of(request)
    if form.is_valid():
        with form.attempt():
            data = form.cleaned_data
            if data["seen"] is None:
                if data["active"] and not user.is_active:
                    raise Conflict("This account is disabled. To enable it, use the form below.")
                data = data | {"seen": user.revision}
            actions.change_user(user, **data, actor=request.actor)
            return redirect("people")
    # The values of a stale form are dropped, or saving again would undo the newer change.
    typed = form.data if form["seen"].value() == str(user.revision) else {}
    suspension = tokens.why_suspended(user, in_force.current().config.sso)
    return _render(form, "settings/person.html", user=user, typed=typed, suspension=suspension)


class PasswordForm(Form):
    current = Text()
    new = Text()
    again = Text()

    def clean(self) -> None:
        data, name = self.cleaned_data, self.request.actor.name
        if not authenticate(self.request, username=name, password=data["current"]):
            raise forms.ValidationError("That is not your current password.")
        if data["new"] != data["again"]:
            raise forms.ValidationError("The two new passwords differ.")


@page("GET", "POST")
def password(request: PageRequest) -> HttpResponse:
    user, form = actions.find_user(request.actor.name), PasswordForm.of(request)
    if form.is_valid():
        with form.attempt():
            actions.change_user(user, password=form.cleaned_data["new"], actor=request.actor)
            request.user = user
            update_session_auth_hash(request, user)
            said = "Your password is changed, and your other sessions have ended."
            messages.success(request, said)
            return redirect("password")
    return _render(form, "settings/password.html", user=user)


def _render(form: Form, template: str, **context: object) -> HttpResponse:
    rules = in_force.current().config.rules
    named = sorted({group for rule in rules for group in (*rule.groups, *rule.escalate_to)})
    context |= {"roles": list(Role), "named_groups": named}
    return render_form(form.request, template, form.error, **context)
