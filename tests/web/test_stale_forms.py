"""A form that was opened before someone else's change does not undo it."""

import pytest

from agentdesk.accounts.actions import find_user
from approvals import halts
from tests.harness.outside import call
from tests.harness.real_forms import form_in, open_form

PERSON = "/settings/people/approver/"


def standing(name="approver"):
    user = find_user(name)
    return user.is_active, user.role, user.groups, user.password


@pytest.mark.parametrize(
    "change", [["--disable"], ["--role", "viewer"], ["--group", "finance"], ["--password-stdin"]]
)
def test_a_stale_person_form_saves_nothing_and_shows_the_account_as_it_is(desk, change):
    form = open_form(desk.session("admin"), PERSON)
    desk.command("user", "change", "approver", *change, input="a password of theirs")
    changed = standing()

    refused = form.send(groups="night", password="a password of the admin's")

    assert (refused.status_code, standing()) == (409, changed)
    assert "changed after you opened the form" in refused.text
    assert form_in(form.visitor, refused).send().status_code == 302
    assert standing() == changed


def test_only_a_form_that_showed_the_account_disabled_enables_it(desk):
    desk.command("user", "change", "approver", "--disable")
    admin = desk.session("admin")

    assert admin.submit(PERSON, role="approver", active="on").status_code == 409
    assert not standing()[0]
    assert open_form(admin, PERSON).send(active="on").status_code == 302
    assert standing()[0]


def test_a_person_form_keeps_what_was_typed_when_it_is_refused_for_a_slip(desk):
    form = open_form(desk.session("admin"), PERSON)
    refused = form.send(role="viewer", groups="night!", active=None)

    form_in(form.visitor, refused).send(groups="night")

    assert standing()[:3] == (False, "viewer", ["night"])


def test_no_token_is_made_for_an_account_disabled_since(desk):
    form = open_form(desk.session("admin"), "/tokens/")
    desk.command("user", "change", "viewer", "--disable")

    assert form.send(user="viewer").status_code == 409
    assert "viewer is disabled" in desk.command("token", "create", "viewer").stderr


def test_a_stale_banner_does_not_lift_a_later_halt(desk):
    desk.command("halt")
    banner = open_form(desk.session("approver"), "/", "/halt/")
    desk.command("resume")
    desk.command("halt", "--reason", "A second incident")

    refused = banner.send(lift="")

    assert (refused.status_code, halts.covering("support").reason) == (409, "A second incident")
    assert form_in(banner.visitor, refused, "/halt/").send(lift="").status_code == 302
    assert halts.covering("support") is None


def test_a_review_replaces_another_only_once_that_was_seen(desk):
    run = desk.run("Done.")
    run.until("completed")
    form = open_form(desk.session("admin"), f"{run.path}/", f"{run.path}/review/")
    run.post("review", {"verdict": "bad"})

    refused = form.send(verdict="good", note="It looks right.")

    assert "operator reviewed this run after you opened the page" in refused.text
    form_in(form.visitor, refused, form.action).send(verdict="good")
    reviews = [(step["verdict"], step["note"]) for step in run.steps if step["kind"] == "review"]
    assert reviews == [("bad", ""), ("good", "It looks right.")]


@pytest.mark.parametrize(
    ("action", "typed"), [("cancel", {}), ("message", {"input": "No.", "interrupt": "yes"})]
)
def test_a_stale_form_does_not_cancel_what_another_has_asked_for_since(desk, action, typed):
    run = desk.run(call("refund", amount=1), call("refund", amount=2))
    run.pending()
    form = open_form(desk.session("admin"), f"{run.path}/", f"{run.path}/{action}/")
    run.post("messages", {"input": "Make it two.", "interrupt": True})
    run.pending()

    refused = form.send(**typed)

    assert (refused.status_code, run.statuses) == (409, ["cancelled", "pending"])
    assert form_in(form.visitor, refused, form.action).send(**typed).status_code == 302
    assert run.statuses == ["cancelled", "cancelled"]


def test_a_stale_form_does_not_erase_a_message_that_it_never_showed(desk):
    run = desk.run("Done.", "Done again.")
    run.until("completed")
    form = open_form(desk.session("admin"), f"{run.path}/erase/")
    run.post("messages", {"input": "More."})
    run.until("completed")

    refused = form.send()

    assert (refused.status_code, len(run.steps)) == (409, 4)
    assert form_in(form.visitor, refused).send().status_code == 302
