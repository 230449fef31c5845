"""Every form is sent twice, as by a reload or a second tap, and acts once."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from threading import Event
from unittest import mock

import pytest
from django.db import connection
from django.test import Client
from django.urls import URLPattern, get_resolver
from django.utils import timezone

from agentdesk.runtime import actions
from agentdesk.runtime.models import Notice
from agentdesk.web import once
from approvals import halts
from tests.harness.accounts import PASSWORD
from tests.harness.outside import Http, call
from tests.harness.real_forms import form_in, open_form

A_RUN = '{"messages": [{"role": "user", "content": "Hello."}]}'
FORMS = {}  # by name: the route, and a function that fills the form in and returns its `send`
NOT_WALKED = {
    **dict.fromkeys(["export_runs", "audit_download", "receipt"], "Each download is one."),
    **dict.fromkeys(["try_edit", "backtest"], "It changes nothing."),
    "export_suite": "Each download is one.",
    **dict.fromkeys(["reveal_request", "reveal_run"], "Each reveal is one, and goes on the log."),
    "company": "It only notes who has a card open, and is sent every few seconds.",
    "login": "Signing in replaces the CSRF token, so the form is not accepted again.",
    "invitation": "Its link works once.",
    "passkeys": "Each answer of a passkey is accepted once.",
    "reset_passkeys": "It is refused once the account has no passkey.",
    "outbox": "It is not on the audit log, so it has a test of its own.",
    "help": "It closes its request, as deciding does.",
    "tools": "It accepts changes as the page of one tool does.",
}


def form_of(route):
    def register(prepare):
        FORMS[prepare.__name__] = (route, prepare)
        return prepare

    return register


def finished(desk):
    run = desk.run("Done.", "Done again.", "And again.")
    run.until("completed")
    return run


def waiting(desk, tool="ticket"):
    (request,) = desk.run(call(tool)).pending()
    return f"/approvals/{request['id']}/", request


@form_of("start_trial")
def start_trial(desk, admin):
    desk.run(call("ticket")).approve()
    return partial(open_form(admin, "/trials/new/").send, model="main")


@form_of("new_search")
def save_search(desk, admin):
    return partial(open_form(admin, "/searches/new/").send, name="All")


@form_of("edit_search")
def rename_search(desk, admin):
    save_search(desk, admin)()
    ((search,),) = desk.sql("SELECT id FROM searches_savedsearch")
    return partial(open_form(admin, f"/searches/{search}/edit/").send, name="Everything")


def with_suite(desk):
    run = desk.run(call("ticket")).approve()
    desk.api("POST", "/suites", {"name": "tickets", "q": ""})
    return run


@form_of("make_suite")
def make_suite(desk, admin):
    return partial(open_form(admin, "/cases/from-search/").send, name="tickets")


@form_of("load_suite")
def load_suite(desk, admin):
    with_suite(desk)
    files = {"file": ("suite.json", admin.submit("/suites/tickets/export/").content)}
    return partial(open_form(admin, "/cases/from-file/").send, files)


@form_of("add_cases")
def add_cases(desk, admin):
    return partial(open_form(admin, f"/cases/from-run/{with_suite(desk).id}/").send, name="more")


@form_of("case")
def edit_case(desk, admin):
    with_suite(desk)
    ((case,),) = desk.sql("SELECT id FROM experiments_case")
    return partial(open_form(admin, f"/cases/{case}/").send, note="Mine.")


@form_of("remove_suite")
def remove_suite(desk, admin):
    with_suite(desk)
    return open_form(admin, "/suites/tickets/", "/suites/tickets/remove/").send


@form_of("try_suite")
def start_experiment(desk, admin):
    with_suite(desk)
    return open_form(admin, "/suites/tickets/try/").send


@form_of("cancel_experiment")
def cancel_experiment(desk, admin):
    path = start_experiment(desk, admin)().headers["Location"]
    return open_form(admin, path, f"{path}cancel/").send


@form_of("tokens")
def make_token(desk, admin):
    return partial(open_form(admin, "/tokens/").send, label="reports")


@form_of("revoke_token")
def revoke_token(desk, admin):
    made = admin.submit("/tokens/").headers["Location"].partition("=")[2]
    return open_form(admin, "/tokens/", f"/tokens/{made}/revoke/").send


@form_of("people")
def add_account(desk, admin):
    return partial(open_form(admin, "/settings/people/").send, name="reports")


@form_of("person")
def change_role(desk, admin):
    return partial(open_form(admin, "/settings/people/viewer/").send, role="auditor")


@form_of("reset_person")
def reset_password(desk, admin):
    return open_form(admin, "/settings/people/viewer/", "/settings/people/viewer/reset/").send


@form_of("confirm_person")
def confirm_account(desk, admin):
    desk.sql("""UPDATE accounts_user SET sponsors = '["auditor"]' WHERE username = 'viewer'""")
    return open_form(admin, "/settings/people/viewer/", "/settings/people/viewer/confirm/").send


@form_of("sessions")
def end_sessions(desk, admin):
    desk.visitor().sign_in("admin")
    return partial(open_form(admin, "/settings/sessions/").send, end="others")


@form_of("password")
def change_password(desk, admin):
    visitor = desk.visitor()
    visitor.sign_in("viewer")
    form = open_form(visitor, "/settings/password/")
    return partial(form.send, current=PASSWORD, new=PASSWORD, again=PASSWORD)


@form_of("halt")
def halt(desk, admin):
    return open_form(admin, "/halt/").send


@form_of("halt")
def lift(desk, admin):
    desk.command("halt", "--tool", "refund")
    return partial(open_form(admin, "/", "/halt/").send, lift="")


@form_of("start_run")
def start_run(desk, admin):
    script = desk.outside.script("Done.")
    return partial(open_form(admin, "/runs/new/").send, input=f"Help. {script.key}")


@form_of("send_message")
def send_message(desk, admin):
    path = f"{finished(desk).path}/"
    return partial(open_form(admin, path, f"{path}message/").send, input="More.")


@form_of("review_run")
def review(desk, admin):
    path = f"{finished(desk).path}/"
    return partial(open_form(admin, path, f"{path}review/").send, verdict="good")


@form_of("replay")
def replay(desk, admin):
    return open_form(admin, f"{finished(desk).path}/replay/").send


@form_of("erase")
def erase(desk, admin):
    return open_form(admin, f"{finished(desk).path}/erase/").send


@form_of("cancel_run")
def stop_run(desk, admin):
    path = f"/runs/{waiting(desk)[1]['run']}/"
    return open_form(admin, path, f"{path}cancel/").send


def failed_at_the_model(desk):
    run = desk.run(Http({"error": "No such key."}, 401), Http({"error": "Still none."}, 401))
    run.until("failed")
    return run


@form_of("retry_run")
def retry_run(desk, admin):
    path = f"{failed_at_the_model(desk).path}/"
    return open_form(admin, path, f"{path}retry/").send


@form_of("retry_runs")
def retry_runs(desk, admin):
    failed_at_the_model(desk)
    return open_form(admin, "/runs/?q=status:failed", "/runs/retry/").send


@form_of("import_runs")
def import_file(desk, admin):
    return partial(open_form(admin, "/runs/import/").send, files={"files": ("a.json", A_RUN)})


@form_of("confirm_many")
def confirm_many(desk, admin):
    waiting(desk)
    form = open_form(admin, "/approvals/confirm/")
    return partial(form.send, chosen=form.offered["chosen"])


@form_of("decide")
def decide(desk, admin):
    path, _ = waiting(desk)
    return partial(open_form(admin, path, f"{path}decide/").send, decision="approve")


@form_of("settle")
def settle(desk, admin):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http("", 504)]}).approve()
    desk.eventually(lambda: run.statuses == ["unknown"])
    path = f"/calls/{run.calls[0]['id']}/"
    form = open_form(admin, path, f"{path}settle/")
    return partial(form.send, outcome="succeeded", reason="I checked.")


@form_of("decide")
def grant(desk, admin):
    path, _ = waiting(desk)
    return partial(open_form(admin, path, f"{path}decide/").send, decision="grant")


@form_of("grants")
def revoke_grant(desk, admin):
    grant(desk, admin)()
    form = open_form(admin, "/grants/")
    return partial(form.send, revoke=form.offered["revoke"])


@form_of("tool")
def accept_change(desk, admin):
    desk.declare(f'[mcp.moody]\ncommand = ["{sys.executable}", "moody_server.py"]').start()
    (desk.home / "description.txt").write_text("Says hello, and more.")
    desk.command("apply")
    return open_form(admin, "/tools/moody__say.hi/").send


@form_of("logout")
def sign_out(desk, admin):
    visitor = desk.visitor()
    visitor.sign_in("viewer")
    return open_form(visitor, "/", "/logout/").send


def test_every_page_that_takes_a_form_is_walked(desk):
    posted_to = set()
    for route in get_resolver().url_patterns:
        if isinstance(route, URLPattern) and route.name:
            path = "/" + re.sub("<.+?>", "1", str(route.pattern))
            if Client(SERVER_NAME="localhost").post(path).status_code != 405:
                posted_to.add(route.name)
    assert posted_to == {route for route, _ in FORMS.values()} | set(NOT_WALKED)


@pytest.mark.parametrize("name", FORMS)
def test_a_form_redirects_and_changes_nothing_the_second_time(desk, name):
    send = FORMS[name][1](desk, desk.session("admin"))
    before = desk.list("/audit")

    assert send().status_code == 302
    after = desk.work().list("/audit")
    again = send()

    assert len(after) > len(before)
    assert desk.work().list("/audit") == after
    assert again.status_code in (302, 409)


def test_the_second_tap_lands_where_the_first_did_and_says_so(desk):
    send = start_run(desk, desk.session("admin"))
    first, second = send(), send()

    assert second.headers["Location"] == first.headers["Location"]
    assert "had already been sent" in desk.page(second.headers["Location"])
    assert "had already been sent" not in desk.page(second.headers["Location"])


def test_a_form_that_was_changed_or_opened_afresh_is_a_new_one(desk):
    form = open_form(desk.session("admin"), "/tokens/")
    answers = [form.send(label="a"), form.send(label="b")]
    answers.append(open_form(desk.session("admin"), "/tokens/").send(label="a"))

    assert len({answer.headers["Location"] for answer in answers}) == 3


def test_a_refused_form_can_be_sent_again(desk):
    run = desk.run(call("ticket"), answers={"ticket": [Http(status=None)]}).approve()
    run.until("waiting")  # Nothing can interrupt a call whose outcome is unknown.
    form = open_form(desk.session("operator"), f"{run.path}/", f"{run.path}/message/")
    refused = form.send(input="More.", interrupt="yes")
    assert refused.status_code == 409
    assert form_in(form.visitor, refused, form.action).fields["input"] == "More."

    desk.settle(run.calls[0], "failed")
    run.until("completed")
    assert form.send(input="More.", interrupt="yes").status_code == 302


def test_a_second_tap_waits_for_the_first_that_is_still_at_work(desk):
    fields = open_form(desk.session("admin"), "/halt/").fields
    at_work, second_waits = Event(), Event()

    def slow_halt(*arguments, real=actions.halt, **options):
        at_work.set()
        assert second_waits.wait(60)
        return real(*arguments, **options)

    def tap():
        client = Client(SERVER_NAME="localhost")
        client.cookies["sessionid"] = desk.cookies["admin"]
        try:
            return client.post("/halt/", fields).status_code
        finally:
            connection.close()

    with (
        mock.patch.object(actions, "halt", side_effect=slow_halt) as halted,
        mock.patch.object(once, "time", mock.Mock(sleep=lambda _: second_waits.set())),
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(tap)
        assert at_work.wait(60)
        assert (pool.submit(tap).result(), first.result(), halted.call_count) == (302, 302, 1)


def test_a_form_whose_first_sending_broke_off_is_not_guessed_at(desk):
    fields = open_form(desk.session("admin"), "/halt/").fields
    client = Client(SERVER_NAME="localhost")
    client.cookies["sessionid"] = desk.cookies["admin"]
    with mock.patch.object(actions, "halt", side_effect=SystemExit), pytest.raises(SystemExit):
        client.post("/halt/", fields)

    desk.pass_time(minutes=1)
    again = client.post("/halt/", fields)

    assert (again.status_code, "or was interrupted" in again.text) == (409, True)
    assert halts.covering("support") is None


def test_reloading_a_halt_does_not_undo_its_lifting(desk):
    send = halt(desk, desk.session("admin"))
    send()
    desk.command("resume")

    send()

    assert halts.covering("support") is None


def test_reloading_an_import_does_not_bring_an_erased_run_back(desk):
    send = import_file(desk, desk.session("admin"))
    assert "imported 1 run" in desk.report(send().headers["Location"], "admin")
    desk.command("erase", *desk.search("mode:imported"))

    send()

    assert desk.work().index().search("Hello") == []


def test_a_second_try_now_leaves_alone_a_notification_that_is_being_sent(blank_desk):
    desk = blank_desk.declare(
        '[notify.backend]\nwebhook = "$outside/hook"\nsecret_env = "TOOL_CREDENTIAL"'
    ).start()
    waiting(desk)
    later = timezone.now() + timedelta(minutes=5)
    assert Notice.objects.update(error="It answered HTTP 503.", due_at=later)
    form = open_form(desk.session("admin"), "/settings/notifications/")

    form.send()
    assert not Notice.objects.filter(due_at=later).exists()
    Notice.objects.update(due_at=later)  # as a worker that takes them does
    form.send()

    assert not Notice.objects.exclude(due_at=later).exists()


def test_a_sent_form_is_forgotten_after_thirty_days(desk):
    desk.session("admin").submit("/tokens/", label="ci", once="1")
    counting = "SELECT count(*) FROM accounts_submission"
    assert desk.pass_time(days=29).upkeep().sql(counting) == [(1,)]
    assert desk.pass_time(days=2).upkeep().sql(counting) == [(0,)]
