"""Templates are strict, and every page still renders on desks that hold the rarer things."""

import json
from types import SimpleNamespace

import pytest
from django.template import engines
from jinja2 import UndefinedError

from tests.harness.basics import shared_data
from tests.harness.crawl import crawl
from tests.harness.driver import Run
from tests.harness.outside import Http, call, completion
from traces import models

JINJA = engines["jinja2"]


@pytest.mark.parametrize("missing", ["absent", "thing.absent", "table.absent", "table['absent']"])
@pytest.mark.parametrize(
    "use",
    [
        "{{ X }}",
        "{% if X %}{% endif %}",
        "{% for each in X %}{% endfor %}",
        "{{ X|visible }}",
        "{{ ui.quote(X) }}",
        "{{ attrs(title=X) }}",
    ],
)
def test_what_is_missing_raises(use, missing):
    template = JINJA.from_string(use.replace("X", missing))
    with pytest.raises(UndefinedError, match="absent"):
        template.render({"thing": SimpleNamespace(), "table": {}})


def test_attributes_are_escaped_and_absent_ones_are_left_out():
    source = "<a{{ attrs(data_key=text, hidden=true, open=false, id=none, value=0) }}>"
    shown = JINJA.from_string(source).render({"text": '"><b>'})
    assert shown == '<a data-key="&quot;&gt;&lt;b&gt;" hidden value="0">'


def test_every_page_of_an_empty_desk(blank_desk):
    pages = crawl(blank_desk.session("admin"))
    assert "No runs yet" in pages["/"]
    assert "No tools yet" in pages["/tools/"]
    assert "No agent can be started" in pages["/runs/new/"]


@pytest.mark.parametrize("by", ["admin", "agent"])
def test_every_page_of_long_and_unfinished_runs(desk, by):
    long = "word " * 400
    turn = {"content": long, "reasoning_content": long, "tool_calls": [call("lookup", n=1)]}
    calls = [call("lookup", n=2), call("explode"), call("refund", amount=666)]
    answers = {"lookup": [long, long * 30]}
    done = desk.run(turn, calls, answers=answers, input=long, by="agent")
    done.completes()
    done.replay("dry", call("lookup", n=3), by="agent").until()
    failed = desk.run(Http(long), Http("", 500), Http("", 500), by="agent")
    failed.until("failed")
    cut_short = desk.run(Http(completion(long, "length")), by="agent")
    cut_short.until()
    held = desk.run(call("refund", amount=2000), by="agent")
    held.approve(arguments={"amount": 1500}).until("waiting")
    queued = desk.run(by="agent")

    pages = crawl(desk.session(by))
    assert "so the model got this excerpt" in pages[f"{done.path}/"]
    assert "Why it failed" in pages[f"{failed.path}/"]
    assert "Edited from what the model proposed" in pages[f"/calls/{held.calls[0]['id']}/"]
    assert "New steps appear here" in pages[f"{queued.path}/"]


def test_every_page_of_an_export_whose_steps_hold_the_least_that_they_may(desk):
    error = {"type": "unheard_of", "message": "It broke."}
    steps = [
        {"kind": "message", "body": {"text": ""}},
        {"kind": "turn", "body": {"text": "", "calls": [{"name": "look", "arguments": "["}] * 2}},
        {"kind": "request", "body": {}, "call": 1},
        {"kind": "decision", "body": {"decision": "shrug"}, "call": 1},
        {"kind": "result", "body": {"status": "succeeded", "result": None}, "call": 1},
        {"kind": "notice", "body": {"status": "failed", "error": error}},
        {"kind": "notice", "body": {}},
        {"kind": "recovery", "body": {}},
        {"kind": "error", "body": {"error": error}},
        {"kind": "review", "body": {"verdict": "bad"}},
    ]
    calls = [{"turn": 2, "slot": slot, "tool": "look", "arguments": "["} for slot in (0, 1)]
    calls[0] |= {"status": "succeeded", "outcome": 5}
    desk.upload([{"agentdesk_run": 1, "id": "bare", "steps": steps, "calls": calls}])
    run = Run(desk, *desk.search("mode:imported"))
    run.replay("recorded").until()

    in_full = [f"{run.path}/steps/{position}/" for position in range(1, len(steps) + 1)]
    pages = crawl(desk.session("admin"), "/", *in_full)
    assert pages[f"{run.path}/"].count('<li id="step-') >= len(steps)
    assert "None" not in "".join(pages[path] for path in in_full)
    assert "has no result for this call" in pages[f"/calls/{run.calls[1]['id']}/"]


def test_the_pages_of_a_run_from_each_public_file(desk):
    for name in json.loads(shared_data("expected.json").read_text())["files"]:
        desk.command("import", shared_data(name))
    of_file = {row.source.get("file"): Run(desk, row.id) for row in models.Run.objects.all()}
    assert len(of_file) > 10
    for run in of_file.values():
        assert "This is what the recording says" in desk.page(f"{run.path}/")
        assert "System prompt" in desk.page(f"{run.path}/steps/{len(run.steps)}/sent/")
        for made in run.calls[-1:]:
            assert "Outcome" in desk.page(f"/calls/{made['id']}/")


@pytest.mark.parametrize("line", ["x", "[1]", "{}", '{"actor": 1, "risk": "L9", "step": 1}'])
def test_the_log_lists_a_damaged_line(desk, line):
    desk.run(call("lookup")).completes()
    desk.unguard_audit()
    desk.sql(f"UPDATE traces_auditrecord SET line = '{line}' WHERE action = 'call.started'")
    page = desk.page("/audit/")
    assert "The chain is broken" in page
    assert "left a record that cannot be read" in page


def test_error_pages_have_a_sidebar_only_for_a_known_reader(desk):
    refused, lost = desk.session("viewer").get("/audit/"), desk.visitor().get("/nowhere/")
    assert (refused.status_code, "Sign out" in refused.text) == (403, True)
    assert (lost.status_code, "Sign out" in lost.text) == (404, False)
    assert "There is nothing at this address." in lost.text
