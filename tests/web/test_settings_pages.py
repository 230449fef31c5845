"""The pages under Settings say how each account stands, and offer only what can be done."""

from agentdesk.web.settings import notifications
from tests.harness.invitations import invite
from tests.harness.outside import call
from tests.harness.passkeys import Person
from tests.harness.real_forms import open_form


def test_an_invitation_that_expired_is_shown_as_that(desk):
    link = invite(desk.session("admin"), "new", "viewer")
    assert "a link, not yet used" in desk.page("/settings/people/")
    desk.pass_time(days=3, seconds=1)
    assert "link expired" in desk.page("/settings/people/")
    page = desk.page("/settings/people/new/")
    assert "and expired" in page and "because you made, reset or promoted it" in page
    assert "This link does not work" in desk.visitor().get(link).text


def test_the_list_says_who_has_a_passkey(desk):
    assert "or passkey" not in desk.page("/settings/people/")
    Person(desk, "approver").enrolled()
    assert desk.page("/settings/people/").count("password or passkey") == 1


def test_a_new_program_is_led_to_a_token_and_offered_no_password(desk):
    admin = desk.session("admin")
    landing = admin.submit("/settings/people/", name="bot", role="agent").headers["Location"]
    page = admin.get(landing).text
    assert "now needs a token" in page
    assert '<option value="bot" selected>' in page
    assert "Reset by a link" not in desk.page("/settings/people/bot/")


def test_admins_are_offered_only_their_own_groups(desk):
    admin, path = desk.session("admin"), "/settings/people/admin/"
    assert "<select" not in desk.page(path) and 'type="checkbox"' not in desk.page(path)
    saved = admin.submit(path, **open_form(admin, path).fields | {"groups": "finance"})
    page = admin.get(saved.headers["Location"]).text
    assert "admin is saved" in page and ">finance<" in page


def test_the_field_for_groups_names_the_teams(blank_desk):
    desk = blank_desk.declare('[agents.payroll]\ntools = ["lookup"]\ngroups = ["wages"]').start()
    assert "an outsider cannot see: wages." in desk.page("/settings/people/viewer/")


def test_a_refused_token_keeps_its_limits(desk):
    typed = {"user": "agent", "label": "reports", "days": 7, "read_only": "on"}
    desk.command("user", "change", "agent", "--disable")
    refused = desk.session("admin").submit("/tokens/", **typed)
    assert refused.status_code == 409
    for kept in ('value="reports"', 'value="7" selected', 'name="read_only" checked'):
        assert kept in refused.text


def test_the_notifications_say_how_many_are_not_listed(blank_desk, monkeypatch):
    monkeypatch.setattr(notifications, "_SHOWN", 1)
    desk = blank_desk.declare('[notify.chat]\nurl_env = "CHAT_URL"').start()
    for _ in range(3):
        desk.run(call("refund", amount=5)).pending()
    assert "leaves out 2 more notifications" in desk.page("/settings/notifications/")


def test_a_form_that_is_out_of_date_says_so_beside_the_sidebar(desk):
    refused = desk.session("admin").post("/tokens/", data={"csrfmiddlewaretoken": "x" * 64})
    assert refused.status_code == 403
    assert "The form is out of date" in refused.text and "Sign out" in refused.text
