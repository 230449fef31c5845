"""The pages on which admins manage accounts, and everyone changes their own password."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from agentdesk.accounts import actions, links, sessions, tokens
from agentdesk.accounts.models import Link, User
from agentdesk.runtime import in_force
from agentdesk.web.display.links import desk_url
from agentdesk.web.forms import Choice, Flag, Form, Number, Text
from agentdesk.web.pages import PageRequest, page, render_form
from agentdesk.web.settings import shown_once
from traces.actors import Ability, Role
from traces.refusals import Conflict


class AccountForm(Form):
    role = Choice(Role, f"Choose a role: {', '.join(Role)}.")
    groups = Text()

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
        with form.attempt(), transaction.atomic():
            user = actions.add_user(**form.cleaned_data, actor=request.actor)
            if user.role == Role.AGENT:
                messages.success(request, f"{user.username} is added, and now needs a token.")
                return redirect(reverse("tokens", query={"user": user.username}))
            return _show_link(request, user, links.invite(user, actor=request.actor))
    users = User.objects.prefetch_related("passkeys").order_by("-is_active", "username")
    suspended = {user.pk for user in users if tokens.why_all_suspended(user, config.sso)}
    shown = {"users": users, "agents": config.agents, "suspended": suspended, "typed": form.data}
    invited = {link.user_id: link for link in Link.objects.all()}
    return _render(form, "settings/people.html", **shown, invited=invited)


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
            messages.success(request, f"{user.username} is saved.")
            return redirect("people")
    # The values of a stale form are dropped, or saving again would undo the newer change.
    typed = form.data if form["seen"].value() == str(user.revision) else {}
    suspension = tokens.why_all_suspended(user, in_force.current().config.sso)
    link = Link.objects.filter(user=user).first()
    secret = link and shown_once.take(request, link.hash)
    # The link keeps to the admin's host name, which may be the only one where passkeys work.
    desk = desk_url(request)
    response = _render(
        form,
        "settings/person.html",
        user=user,
        typed=typed,
        suspension=suspension,
        link=link,
        secret=secret and desk + reverse("invitation", query={"key": secret}),
        cannot_reset=links.why_not_reset(user, request.actor),
        cannot_confirm=actions.why_not_confirm(user, request.actor),
    )
    if secret:
        shown_once.forget(request, response)
    return response


@page("POST", needs=Ability.MANAGE)
def reset(request: PageRequest, name: str) -> HttpResponse:
    user = actions.find_user(name)
    return _show_link(request, user, links.reset(user, actor=request.actor))


class ConfirmationForm(Form):
    seen = Number(initial=-1)  # No account has this revision, so a form without one is stale.


@page("POST", needs=Ability.MANAGE)
def confirm(request: PageRequest, name: str) -> HttpResponse:
    user = actions.find_user(name)
    actions.confirm(user, **ConfirmationForm.of(request).cleaned(), actor=request.actor)
    messages.success(request, f"You have confirmed {user.username}.")
    return redirect("person", user.username)


def _show_link(request: PageRequest, user: User, secret: str) -> HttpResponse:
    landing = reverse("person", args=[user.username])
    return shown_once.hand_over(request, secret, tokens.hashed(secret), landing)


class NewPasswordForm(Form):
    new = Text()
    again = Text()

    def clean(self) -> None:
        if self.cleaned_data["new"] != self.cleaned_data["again"]:
            raise forms.ValidationError("The two new passwords differ.")


class PasswordForm(NewPasswordForm):
    current = Text()

    def clean(self) -> None:
        user = actions.find_user(self.request.actor.name)
        if not sessions.is_password(self.request, user, self.cleaned_data["current"]):
            raise forms.ValidationError("That is not your current password.")
        super().clean()


@page("GET", "POST")
def password(request: PageRequest) -> HttpResponse:
    user, form = actions.find_user(request.actor.name), PasswordForm.of(request)
    if form.is_valid():
        with form.attempt():
            # Checking a password is slow, and a reset that comes meanwhile must hold.
            new, seen = form.cleaned_data["new"], user.revision
            actions.change_user(user, password=new, seen=seen, actor=request.actor)
            sessions.keep(request, user)
            said = "Your password is changed, and your other sessions have ended."
            messages.success(request, said)
            return redirect("password")
    return _render(form, "settings/password.html", user=user)


def _render(form: Form, template: str, **context: object) -> HttpResponse:
    config = in_force.current().config
    named = {group for rule in config.rules for group in (*rule.groups, *rule.escalate_to)}
    teams = {group for agent in config.agents.values() for group in agent.groups}
    context |= {"roles": list(Role), "named_groups": sorted(named), "teams": sorted(teams)}
    return render_form(form.request, template, form.error, **context)
