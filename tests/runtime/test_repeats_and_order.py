"""A write that nobody is asked about neither repeats doubtful work nor overtakes a held one."""

from contextlib import contextmanager

import pytest
from django.db import OperationalError

from agentdesk.runtime.gate import conclusion
from tests.harness.driver import Run
from tests.harness.outside import Http, call

TOOLS = """
[tools.charge]
risk = "L2"
python = "shop:charge"
fallback = ["by_post"]
[tools.send]
risk = "L2"
url = "$outside/tools/send"
fallback = ["by_post"]
[tools.by_post]
risk = "L2"
url = "$outside/tools/by_post"
[tools.copy]
url = "$outside/tools/copy"
fallback = ["lookup"]
[tools.clear]
risk = "L2"
url = "$outside/tools/clear"
[[rules]]
name = "confirmed"
tools = ["charge", "send", "by_post", "clear"]
when = "!has(args.held) || !args.held"
auto_confirm = true
"""
SHOP = "def charge(amount: int, held: bool = False):\n    raise ValueError('No receipt.')"


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(TOOLS, shop=SHOP).start()


def test_after_an_exception_the_fallback_and_a_repeat_ask_a_person(desk):
    again = [call("charge", amount=5), call("by_post", amount=5), call("by_post", amount=6)]
    run = desk.run(call("charge", amount=5), *again)
    for tool in ("by_post", "charge"):
        (request,) = run.pending()
        assert (request["tool"], run.script.effects) == (tool, [])
        assert "may have taken effect" in desk.page(f"/approvals/{request['id']}/")
        desk.decide(request, "reject")
    run.until("completed")
    assert run.statuses == ["failed", "rejected", "rejected", "denied", "succeeded"]


def test_a_grant_does_not_cover_such_a_repeat(desk):
    run = desk.run(*[call("charge", amount=5, held=True)] * 2)
    (request,) = run.pending()
    grant = {"digest": request["digest"], "uses": 5, "minutes": 5}
    desk.session("approver").submit(
        f"/approvals/{request['id']}/decide/", decision="grant", **grant
    )
    desk.decide(run.pending()[0], "reject")
    assert [request["tool"] for request in run.pending()] == ["charge"]
    assert desk.sql("SELECT used FROM approvals_grant") == [(0,)]


@pytest.mark.parametrize("no", [Http("", 422), Http("", 503, {"Retry-After": "1"})])
def test_after_a_plain_no_the_fallback_is_a_call_like_any_other(desk, no):
    run = desk.run(call("send"), answers={"send": [no]})
    run.until("completed")
    assert run.statuses == ["failed", "succeeded"]


def test_the_model_hears_of_an_edit_through_a_fallback(desk):
    run = desk.run(call("send", amount=500, held=True), answers={"send": [Http("", 422)]})
    run.approve(arguments={"amount": 5}).until("completed")
    assert run.script.ran("by_post") == [{"amount": 5}]
    assert run.script.heard[0]["edited_arguments"] == {"amount": 5}


def test_a_write_waits_for_an_earlier_held_one_and_a_read_does_not(desk):
    turn = [
        call("clear", n=0),
        call("copy"),
        call("clear", n=1),
        call("lookup"),
        call("clear", n=2),
    ]
    run = desk.run(turn)
    run.until("waiting")
    assert run.statuses == ["succeeded", "pending", "approved", "succeeded", "approved"]
    run.approve().until("completed")
    assert [(e.tool, e.arguments) for e in run.script.effects[2:]] == [
        ("copy", {}),
        ("clear", {"n": 1}),
        ("clear", {"n": 2}),
    ]


@pytest.mark.parametrize("ending", ["rejected", "expired", "refused", "unknown"])
def test_it_is_cancelled_if_that_one_does_not_succeed(desk, ending):
    answers = {"copy": [Http("", 400 if ending == "refused" else 504)]}
    run = desk.run([call("copy"), call("clear")], answers=answers)
    (request,) = run.pending()
    if ending == "expired":
        desk.pass_time(days=2).work()
    else:
        desk.decide(request, "reject" if ending == "rejected" else "approve")
    if ending == "unknown":
        run.until("waiting")
        assert run.statuses == ["unknown", "approved"]
        desk.settle(run.calls[0], "failed")
    run.until("completed")
    assert (run.statuses[1], run.script.ran("clear")) == ("cancelled", [])
    assert "waited for copy" in run.script.heard[1]["error"]["message"]


def test_repeating_the_turn_after_a_rejection_does_not_let_it_through(desk):
    run = desk.run(*[[call("copy"), call("clear")]] * 2)
    desk.decide(run.pending()[0], "reject")
    run.until("completed")
    assert run.statuses == ["rejected", "cancelled", "denied", "cancelled"]


def test_a_write_that_a_person_approved_does_not_wait(desk):
    run = desk.run([call("copy"), call("clear", held=True)])
    desk.decide(run.pending()[1])
    run.until("waiting")
    assert run.statuses == ["pending", "succeeded"]


@pytest.mark.parametrize("committed", [False, True])
def test_an_answer_is_recorded_once_when_the_database_is_back(desk, monkeypatch, committed):
    locked, outages = conclusion.locked, [OperationalError("The server is gone.")] * 3

    @contextmanager
    def unsteady(run_id):
        is_recording = run.script.effects and outages
        if is_recording and not committed:
            raise outages.pop()
        with locked(run_id) as row:
            yield row
        if is_recording:
            raise outages.pop()

    run = desk.run(call("copy"), answers={"copy": ["copied"]}).approve()
    monkeypatch.setattr(conclusion, "locked", unsteady)
    monkeypatch.setattr(conclusion.time, "sleep", lambda _: desk.pass_time(60))
    run.until("completed")
    assert (outages, run.script.heard) == ([], ["copied"])
    assert [step["kind"] for step in run.steps][-3:] == ["decision", "result", "turn"]


@pytest.mark.parametrize(("reply", "then"), [("sent", "succeeded"), (Http("", 400), "cancelled")])
def test_a_write_waits_for_one_that_a_halt_holds(desk, reply, then):
    desk.command("halt", "--tool", "by_post")
    run = desk.run([call("by_post"), call("clear")], answers={"by_post": [reply]})
    desk.work()
    assert run.script.effects == []
    desk.command("resume", "--tool", "by_post")
    run.until("completed")
    assert run.statuses[1] == then


def test_spelling_out_a_default_is_still_a_repeat(desk):
    run = desk.run(call("charge", amount=5), call("charge", amount=5, held=False))
    desk.decide(run.pending()[0], "reject")
    assert [request["tool"] for request in run.pending()] == ["charge"]


def test_an_agent_elsewhere_is_asked_before_it_repeats_an_unknown_write(desk):
    script = desk.outside.script()
    script.answers["clear"] = [Http("", 504)]
    body = {"tool": "clear", "context": {"script": script.key}}
    body["run"] = desk.api("POST", "/calls", body, by="agent").json()["run"]
    desk.work().api("POST", "/calls", body, by="agent")
    assert (Run(desk.work(), body["run"]).statuses, len(script.effects)) == (
        ["unknown", "pending"],
        1,
    )
