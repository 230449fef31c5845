"""One-time links, and the sessions that people can see and end."""

import re

import pytest

from tests.harness.accounts import PASSWORD
from tests.harness.invitations import accept, invite, join, reset
from tests.harness.manual import Guide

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


def test_a_reset_ends_the_password_sessions_and_tokens_at_once(desk):
    admin = desk.session("admin")
    assert admin.submit("/settings/people/admin/reset/").status_code == 409
    link = reset(admin, "approver")

    assert desk.visitor().sign_in("approver").status_code == 200
    assert desk.session("approver").get("/").status_code == 302
    assert desk.api("GET", "/runs", by="approver").status_code == 401
    accept(desk, "approver", link)
    assert desk.api("GET", "/runs", by="approver").status_code == 200


def test_people_see_and_end_their_own_sessions_only(desk):
    here, phone, laptop, stranger = (desk.visitor() for _ in range(4))
    phone.headers["User-Agent"] = "<Phone>"
    for visitor in (here, laptop, phone):
        visitor.sign_in("viewer")
    stranger.sign_in("admin")
    page = here.get("/settings/sessions/").text
    assert "&lt;Phone&gt;" in page and "127.0.0.1" in page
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
