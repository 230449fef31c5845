"""Forms pass on text as it was typed, and come back with it when they are refused."""

import re
from urllib.parse import unquote_plus

import pytest

from tests.harness.invitations import invite
from tests.harness.real_forms import form_in, open_form

ODD = "  two\r\nlines, a \0 and a tail \r\n"
AS_TYPED = "  two\nlines, a \0 and a tail \n"
REFUSALS = [
    ("/runs/new/", {"agent": "support", "input": " "}, "The input is empty."),
    ("/runs/new/", {"input": "Hi.", "context": "{100%s"}, "The context is not valid JSON: "),
    ("/runs/new/", {"input": "Hi.", "context": "[]"}, "The context must be a JSON object"),
    ("/runs/export/", {"format": "\0"}, "Choose a format: agentdesk, openai-chat."),
    ("/searches/new/", {"name": "Busy", "limit": "1e3"}, "The limit must be a whole number"),
    ("/searches/new/", {"name": "Busy", "is_shared": "on", "limit": "-1"}, "The limit must be"),
    ("{run}/review/", {}, "Mark the run as good or bad."),
    ("{run}/review/", {"verdict": "bad", "failure_class": "x"}, "no such failure_class"),
    ("{run}/replay/", {"mode": "imported"}, "Choose how to replay the run."),
    ("/audit/download/", {"file": "audit.pdf"}, "Choose one of audit.jsonl, audit.csv"),
    ("/settings/people/", {"name": "new", "role": "boss", "agent": "x"}, "Choose a role: viewer"),
    ("/settings/people/", {"name": "new", "role": "agent", "agent": "x"}, "have no such agent."),
    ("/settings/people/", {"name": "n\0w", "role": "agent"}, "cannot be a name."),
    ("/settings/password/", {"current": "\0", "new": "a"}, "That is not your current password."),
]


@pytest.fixture
def run(desk):
    run = desk.run("Done.", "Done again.")
    run.until("completed")
    return run


def test_a_slip_is_refused_in_words_that_name_it(desk, run):
    for path, fields, words in REFUSALS:
        refused = desk.session("admin").submit(path.format(run=run.path), **fields)
        assert (refused.status_code, words in refused.text) == (422, True), (path, fields)


def test_a_message_keeps_its_whitespace_and_nul(desk, run):
    admin = desk.session("admin")
    admin.submit(f"{run.path}/message/", input=ODD)
    started = admin.submit("/runs/new/", agent="support", input=ODD).headers["Location"]

    assert run.steps[2]["text"] == AS_TYPED
    assert desk.list(f"{started}steps")[0]["text"] == AS_TYPED


def test_a_password_keeps_its_spaces(desk):
    admin, password = desk.session("admin"), " spaces at both ends "
    desk.visitor().submit(invite(admin, " new ", "viewer"), new=password, again=password)

    assert desk.visitor().sign_in("new", password.strip()).status_code == 200
    assert desk.visitor().sign_in("new", password).status_code == 302


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        ("/runs/new/", {"input": " Hello. ", "context": " {oops "}),
        ("/settings/people/", {"name": "no spaces", "role": "auditor", "groups": "day,night "}),
        ("/backtest/", {"draft": " [[rules ", "q": "after:30d"}),
    ],
)
def test_a_refused_form_comes_back_as_it_was_typed(desk, path, typed):
    form = open_form(desk.session("admin"), path)
    refused = form.send(**typed)
    fields = form_in(form.visitor, refused).fields

    assert (refused.status_code, {name: fields[name] for name in typed}) == (422, typed)


def test_a_position_that_is_no_number_shows_the_run_from_its_start(desk, run):
    for text in ("", "-1", "two", "9" * 30):
        assert 'id="step-1"' in desk.page(f"{run.path}/?at={text}")
        assert 'id="step-1"' in desk.page(f"{run.path}/steps/?after={text}")


@pytest.mark.parametrize(("name", "is_linked"), [("c 7, 100%", True), ('c" status:"x', False)])
def test_an_end_users_name_leads_to_their_runs_or_nowhere(desk, name, is_linked):
    made = desk.api("POST", "/calls", {"tool": "nothing", "user": name}, by="agent").json()
    page = desk.page(f"/runs/{made['run']}/")
    searches = [unquote_plus(each) for each in re.findall(r'href="/runs/\?q=(user[^"]*)"', page)]
    assert [desk.search(each) for each in searches] == [[made["run"]]] * is_linked
