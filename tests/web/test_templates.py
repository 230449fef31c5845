"""Templates are strict, and every page still renders on desks that hold the rarer things."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.template import engines
from django.utils import timezone
from jinja2 import UndefinedError

from agentdesk.runtime.models import Notice
from tests.harness.basics import shared_data
from tests.harness.cards import open_card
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
    assert "so the model got an excerpt" in pages[f"{done.path}/"]
    assert "Why it failed" in pages[f"{failed.path}/"]
    assert "Edited from what the model proposed" in pages[f"/calls/{held.calls[0]['id']}/"]
    assert "New steps appear here" in pages[f"{queued.path}/"]


def test_a_card_that_has_much_to_say(blank_desk):
    desk = blank_desk.declare("""
        [[rules]]
        name = "legal"
        tools = ["ticket"]
        approvals = 9
        escalate_to = ["finance"]
    """).start()
    prose, many = "It was written by the model.", [f"value-{n}" for n in range(25)]
    last = call("ticket", shop="lisbon", team="support team", note=prose, items=many)
    dear = [call("ticket", cost=900) for _ in range(2)]
    run = desk.run(dear, last, context={"shop": "lisbon"})
    first, second = run.pending()
    desk.decide(first, arguments={"cost": 1}, reason="Too dear.")
    assert "The model is trying again" in desk.page(f"/approvals/{second['id']}/")
    for request in run.pending():
        desk.decide(request, "reject")

    text = open_card(desk, run).text
    for said in (
        "approver edited an earlier call",
        "in the run's context",
        "in the agent's instructions",
        "is the model's own text",
        "were not checked",
        "Too few accounts qualify: only admin",
        "It escalates",
    ):
        assert said in text


def test_every_page_of_a_desk_with_prices_checkpoints_and_live_replays(blank_desk):
    desk = blank_desk.edit_settings("retries = 1", "input_price = 1.0\noutput_price = 2.0")
    desk.declare("""
        [audit]
        checkpoint_to = "checkpoints"
        [notify.backend]
        webhook = "$outside/hook"
        secret_env = "TOOL_CREDENTIAL"
    """).start()
    assert "Nothing to tell yet" in desk.page("/settings/notifications/")
    assert "cannot read a checkpoint" in desk.page("/audit/")
    run = desk.run(call("purge"), "A teapot.", answers={"purge_preview": ["3 rows"] * 9})
    run.approve().completes()
    desk.apply("You help the support team.", "You are brief.")
    replay = run.replay("live", call("purge"), call("refund", amount=1))
    assert "The replay is under way" in desk.page(f"{replay.path}/compare/")
    replay.approve().until("waiting")
    desk.command("user", "change", "viewer", "--disable")
    Notice.objects.update(error="It answered HTTP 503.", due_at=timezone.now() + timedelta(days=1))

    searches = [f"{path}/?q=teapot" for path in ("/runs", run.path)]
    pages = crawl(desk.upkeep().session("admin"), "/", *searches)
    assert "could not be sent" in pages["/"]
    assert "It agrees with the checkpoint" in pages["/audit/"]
    assert "<mark>teapot</mark>" in pages["/runs/"]
    assert "<dt>Cost</dt>" in pages[f"{run.path}/"]
    assert "another prompt" in pages[f"{replay.path}/compare/"]


def test_the_pages_of_a_run_that_is_too_long_to_show_whole(desk):
    messages = [{"role": role, "content": "Again."} for role in ("user", "assistant") * 110]
    assert "line 2" in desk.upload(json.dumps({"messages": messages}) + "\n{broken")
    run = Run(desk, *desk.search("again"))
    page = desk.page(f"{run.path}/?at=200&q=again")
    assert "Show earlier steps (188)" in page
    assert "The first 50 matching steps" in page
    assert "The first 19 are in the download" in desk.page(f"{run.path}/steps/220/sent/")
    assert "The first 60 of these" in desk.page(f"{run.path}/compare/?with={run.id}")
    assert "No step of this run has that" in desk.page(f"{run.path}/?q=never")
    for path in ("/runs/", f"{run.path}/"):
        assert 'role="alert"' in desk.session("admin").get(f"{path}?q=risk:none").text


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
    for path, status in (("/nowhere/", 404), ("/logout/", 405)):
        known = desk.session("viewer").get(path)
        assert (known.status_code, "Sign out" in known.text) == (status, True)


def test_the_address_of_a_form_explains_itself_when_it_is_opened(desk):
    opened = desk.session("admin").get("/logout/")
    assert (opened.status_code, opened.headers["Allow"]) == (405, "POST")
    assert "This address only receives a form." in opened.text


def test_a_link_that_no_longer_works_leads_to_signing_in(desk):
    assert "Go to the sign-in page" in desk.visitor().get("/login/link/?key=used").text


@pytest.mark.parametrize("by", ["viewer", "operator", "approver", "auditor"])
def test_no_role_is_offered_a_link_that_refuses_it(desk, by):
    desk.run(call("refund", amount=5), "Done.").approve().completes()
    desk.run(call("refund", amount=6))
    desk.api("POST", "/suites", {"name": "refunds", "q": "tool:refund"})
    pages = crawl(desk.session(by))
    assert "/suites/refunds/" in pages
    assert ("/audit/" in pages) == (by == "auditor")


def test_the_overview_charts_tokens_only_if_a_model_has_reported_some(desk):
    desk.api("POST", "/calls", {"tool": "echo"}, by="agent")
    assert "Runs by outcome" in desk.page("/") and "<h2>Tokens" not in desk.page("/")
    desk.run("Done.").until("completed")
    assert "100 input" in desk.page("/").partition("<h2>Tokens")[2]


def test_a_rule_that_held_a_call_is_named_before_the_buttons(desk):
    (request,) = desk.run(call("refund", amount=2000)).pending()
    card = desk.page(f"/approvals/{request['id']}/")
    assert card.count("Why it stopped") == 1
    assert card.index("Why it stopped") < card.index("Reject this call")
