"""The page on which people add and remove their passkeys, and an admin's reset of them."""

from typing import NoReturn

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from agentdesk.accounts import actions, passkeys, sessions
from agentdesk.accounts.models import User
from agentdesk.web import ceremony
from agentdesk.web.ceremony import Prompt
from agentdesk.web.display.links import next_url
from agentdesk.web.forms import Flag, Form, Text
from agentdesk.web.pages import SHOWED_PASSKEY, PageRequest, owes_passkey, page, render_form
from traces.actors import Ability
from traces.refusals import Forbidden
from traces.text import count, one_line


class PasskeyForm(Form):
    label = Text()
    password = Text()
    is_new = Flag()  # The credential that came with the form is a new passkey.
    remove = Text()
    confirm = Flag()


@page("GET", "POST", before_passkey=True)
def passkey_list(request: PageRequest) -> HttpResponse:
    user, form = actions.find_user(request.actor.name), PasskeyForm.of(request)
    with form.attempt():
        if not form.is_valid():
            ceremony.site(request)  # The page says at once if no passkey can work at its address.
        else:
            try:
                return _act(request, user, form)
            except Prompt as prompt:
                title = "Add a passkey" if prompt.is_new else "Confirm that it is you"
                return prompt.page(request, title, back=request.get_full_path())
    context: dict[str, object] = {"user": user, "passkeys": user.passkeys.order_by("created_at")}
    context |= {"is_owed": owes_passkey(request), "typed": form.data}
    response = render_form(request, "settings/passkeys.html", form.error, **context)
    if not form.is_bound:
        response.status_code = 200
    return response


@page("POST", needs=Ability.MANAGE)
def reset(request: PageRequest, name: str) -> HttpResponse:
    user = actions.find_user(name)
    removed = count(passkeys.reset(user, actor=request.actor), "passkey")
    messages.success(request, f"Removed {removed} of {user.username}, and ended their sessions.")
    return redirect("person", name)


def _act(request: PageRequest, user: User, form: PasskeyForm) -> HttpResponse:
    data = form.cleaned_data
    if data["is_new"]:
        added = passkeys.add(user, data["label"], ceremony.answer(request), actor=request.actor)
        messages.success(request, f"The passkey is added. Keep a note of its id: {added.id}")
    elif removed := one_line(data["remove"]):
        ceremony.signature(request, user, ("agentdesk removal", user.username, removed))
        passkeys.remove(user, removed, actor=request.actor)
        sessions.keep(request, user)
        messages.success(request, "The passkey is removed, and your other sessions have ended.")
    elif data["confirm"]:
        ceremony.signature(request, user, ("agentdesk session", request.session.session_key or ""))
        sessions.keep(request, user)
    else:
        _begin_adding(request, user, data["password"])
    request.session[SHOWED_PASSKEY] = user.passkeys.exists()
    return redirect(next_url(request.GET.get("next", ""), "passkeys"))


def _begin_adding(request: PageRequest, user: User, password: str) -> NoReturn:
    """An open session is not enough: the owner gives the strongest proof that the account has."""
    site = ceremony.site(request)
    if user.passkeys.exists():
        ceremony.signature(request, user, ("agentdesk owner", user.username))
    elif user.subject:
        recent = user.sign_ins.filter(at__gt=timezone.now() - passkeys.FRESH)
        if not recent.filter(session=request.session.session_key).exists():
            raise Forbidden(
                "Sign out, sign in again with single sign-on, and add your first passkey within "
                f"{passkeys.FRESH.seconds // 60} minutes."
            )
    elif not sessions.is_password(request, user, password):
        raise Forbidden("That is not your current password.")
    nonce = passkeys.new_nonce(passkeys.of_adding(user))
    raise Prompt(nonce, passkeys.options_to_add(user, nonce, site))
