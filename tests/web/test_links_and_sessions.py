"""One-time links, and the sessions that people can see and end."""

import re

import pytest
from django.contrib.auth import authenticate

from agentdesk.accounts import actions, links, sessions
from agentdesk.web.settings import tokens
from approvals.models import Grant
from tests.harness.accounts import PASSWORD
from tests.harness.cards import open_card
from tests.harness.invitations import accept, invite, join, reset
from tests.harness.manual import Guide
from tests.harness.outside import call
from tests.harness.passkeys import Person
from traces.actors import SHELL

CHOSEN = {"new": PASSWORD, "again": PASSWORD}


def test_a_link_is_shown_once_works_once_and_is_stored_nowhere(desk):
    admin, visitor = desk.session("admin"), desk.visitor()
    link = invite(admin, "new", "viewer", password="typed by the admin")
    key = link.partition("=")[2]
    assert key not in admin.get("/settings/people/new/").text
    assert key not in str(desk.sql("SELECT * FROM accounts_link") + desk.list("/audit"))
    assert visitor.sign_in("new", "typed by the admin").status_code == 200

    assert visitor.get(link).status_code == 200
    assert visitor.submit(link, new="short", again="short").status_code == 422
    assert visitor.submit(link, new=PASSWORD, again="another one").status_code == 422
    assert [visitor.submit(link, **CHOSEN).status_code for _ in range(2)] == [200, 404]
    assert visitor.sign_in("new").status_code == 302


@pytest.mark.parametrize("why", ["time", "newer link", "disabled", "maker demoted", "shell"])
def test_a_link_ends(desk, why):
    link = invite(desk.session("admin"), "new", "viewer")
    {
        "time": lambda: desk.pass_time(days=3, seconds=1),
        "newer link": lambda: reset(desk.session("admin"), "new"),
        "disabled": lambda: desk.command("user", "change", "new", "--disable"),
        "maker demoted": lambda: desk.command("user", "change", "admin", "--role", "approver"),
        "shell": lambda: desk.command("user", "change", "new", "--password-stdin", input=PASSWORD),
    }[why]()

    assert desk.visitor().submit(link, **CHOSEN).status_code == 404


def test_a_link_keeps_to_the_host_name_at_which_passkeys_work(desk):
    admin = Person(desk, "admin").with_password().visitor
    landing = admin.submit("/settings/people/viewer/reset/").headers["Location"]
    assert "http://localhost:8000/login/link/" in admin.get(landing).text


def test_a_reset_ends_the_password_sessions_and_tokens_at_once(desk):
    admin = desk.session("admin")
    assert admin.submit("/settings/people/admin/reset/").status_code == 409
    link = reset(admin, "approver")

    assert desk.visitor().sign_in("approver").status_code == 200
    assert desk.session("approver").get("/").status_code == 302
    assert desk.api("GET", "/runs", by="approver").status_code == 401
    accept(desk, "approver", link)
    assert desk.api("GET", "/runs", by="approver").status_code == 200


def test_an_admin_keeps_no_passkey_on_an_account_that_goes_back_to_its_owner(desk):
    accept(desk, "approver", reset(desk.session("admin"), "approver"))
    puppet = Person(desk, "approver").enrolled()
    changed = desk.command("user", "change", "approver", "--password-stdin", input=PASSWORD)
    assert "passkeys still sign in" in changed.stderr

    accept(desk, "approver", reset(desk.session("admin"), "approver"))
    assert puppet.do("/login/", with_passkey="").status_code == 403
    assert len(desk.list("/audit", action="passkey.reset")) == 1


@pytest.mark.parametrize("kind", ["reset", "reset-passkeys"])
def test_either_reset_revokes_grants_and_tokens(desk, kind):
    Person(desk, "approver").enrolled()
    open_card(desk, desk.run(call("ticket", cost=900))).press(decision="grant")
    assert desk.session("admin").submit(f"/settings/people/approver/{kind}/").status_code == 302

    assert Grant.objects.get().revoked_at
    assert desk.api("GET", "/runs", by="approver").status_code == 401


def test_a_change_of_password_does_not_undo_a_reset_that_came_meanwhile(desk, monkeypatch):
    def reset_after_the_check(request, **given):
        checked = authenticate(request, **given)
        links.reset(actions.find_user(given["username"]), actor=SHELL)
        return checked

    monkeypatch.setattr(sessions, "authenticate", reset_after_the_check)
    holder = desk.session("approver")
    assert holder.submit("/settings/password/", current=PASSWORD, **CHOSEN).status_code == 409
    assert desk.visitor().sign_in("approver").status_code == 200


def test_no_token_is_made_after_a_reset_that_came_meanwhile(desk, monkeypatch):
    def reset_during_the_request(_):
        links.reset(actions.find_user("approver"), actor=SHELL)

    monkeypatch.setattr(tokens.TokenForm, "clean", reset_during_the_request)
    assert desk.session("approver").submit("/tokens/").status_code == 403
    assert not actions.find_user("approver").tokens.filter(revoked_at=None).exists()


def test_a_passkeys_session_is_listed_and_can_be_ended(desk):
    first = Person(desk, "viewer").enrolled()
    (second := Person(desk, "viewer", first.key)).do("/login/", with_passkey="")
    assert second.visitor.get("/").status_code == 200

    first.visitor.submit("/settings/sessions/", end="others")
    assert second.visitor.get("/").status_code == 302


def test_people_see_and_end_their_own_sessions_only(desk):
    here, phone, laptop, stranger = (desk.visitor() for _ in range(4))
    phone.headers["User-Agent"] = "<Phone>"
    laptop.headers["User-Agent"] = (
        "Mozilla/5.0 (Windows NT 10.0; rv:128.0) Gecko/20100101 Firefox/128.0"
    )
    for visitor in (here, laptop, phone):
        visitor.sign_in("viewer")
    stranger.sign_in("admin")
    page = here.get("/settings/sessions/").text
    assert "&lt;Phone&gt;" in page and "127.0.0.1" in page
    assert "Firefox on Windows" in page and "Mozilla" not in page
    assert phone.cookies["sessionid"] not in page
    newest = re.search(r'name="end" value="(\d+)"', page)[1]

    def signed_in():
        return [each.get("/").status_code == 200 for each in (here, phone, laptop)]

    stranger.submit("/settings/sessions/", end=newest)
    assert signed_in() == [True, True, True]
    here.submit("/settings/sessions/", end=newest)
    assert signed_in() == [True, False, True]
    here.submit("/settings/sessions/", end="others")
    assert signed_in() == [True, False, False]


def test_the_guide(desk):
    guide = Guide(desk, "accounts.md").follow(until="Confirming an account")
    join(desk, "night-approver", "approver")
    guide.follow()

    assert len(desk.list("/audit", action="user.confirmed")) == 1
