"""The /calls routes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection

from tests.harness.elsewhere import SETTINGS, act, submit


@pytest.fixture
def blank_desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS)


def test_the_caller_claims_what_was_approved_once_and_reports(blank_desk):
    desk, said = blank_desk.start(), [{"role": "user", "content": "Refund my lamp."}]
    made, run = submit(desk, "refund", arguments={"amount": "500"}, messages=said, context={"c": 1})
    assert (made["status"], made["risk"], act(desk, made, "claim").status_code) == (
        "pending",
        "L3",
        409,
    )
    assert "Refund my lamp." in desk.page(f"/calls/{made['id']}/")
    assert "Latest message" not in desk.page(f"/runs/{run.id}/")
    assert act(desk, made, "result", {"result": 1}).status_code == 409

    run.approve(arguments={"amount": 50})
    desk.command("halt")
    assert "halted" in act(desk, made, "claim").text
    desk.command("resume")
    assert act(desk, made, "claim", by="admin").status_code == 403
    assert act(desk, made, "claim").json()["arguments"] == {"amount": 50}
    assert act(desk, made, "claim").status_code == 409
    ended = act(desk, made, "result", {"result": "paid"}).json()
    assert (ended["status"], ended["result"], ended["reported_by_caller"]) == (
        "succeeded",
        "paid",
        True,
    )
    assert act(desk, made, "result", {"error": "No."}).status_code == 409

    submit(desk, "look", run=run.id, messages=[*said, {"role": "assistant", "content": "Done."}])
    assert [step["text"] for step in run.steps if step.get("text")][1:] == [
        "Refund my lamp.",
        "Done.",
    ]
    assert "As reported by the caller" in desk.page(f"{run.path}/")
    assert "1 L3 execution, 0 exceptions" in desk.command("audit", "reconcile").stdout
    assert run.replay("recorded").statuses[0] == "succeeded"


def test_silence_is_unknown_an_unclaimed_approval_lapses_and_an_idle_run_completes(blank_desk):
    desk = blank_desk.edit_settings("hold_s = 4", "idle_s = 5").start()
    (silent, first), (_, second) = submit(desk, "hasty"), submit(desk, "refund")
    first.approve()
    act(desk, silent, "claim")
    second.approve()
    desk.pass_time(1)
    first.until("waiting")
    assert first.statuses == ["unknown"]
    assert (
        act(desk, silent, "result", {"error": "It failed after all."}).json()["status"] == "failed"
    )
    assert (second.until("completed")["stop_reason"], second.statuses) == ("idle", ["expired"])

    made, _ = submit(desk, "echo", run=second.id, arguments={"value": 7})
    desk.eventually(lambda: desk.get(f"/calls/{made['id']}")["result"])
    assert act(desk, made, "claim").status_code == 409


def test_a_caller_keeps_to_its_own(desk):
    theirs, run = submit(desk, "refund", by="operator")
    assert desk.api("GET", f"/calls/{theirs['id']}", by="agent").status_code == 404
    assert (
        desk.api("POST", "/calls", {"tool": "look", "run": run.id}, by="agent").status_code == 404
    )
    assert (
        desk.api("POST", "/calls", {"tool": "refund", "risk": "L1"}, by="agent").status_code == 422
    )
    assert submit(desk, "hidden")[0]["status"] == "invalid"
    _, own = submit(desk, "refund", by="approver")
    assert desk.decide(own.pending()[0]).status_code == 403

    again = {"by": "agent", "headers": {"Idempotency-Key": "once"}}
    assert len({desk.api("POST", "/calls", {"tool": "look"}, **again).text for _ in "ab"}) == 1


def test_an_agent_cannot_flood_the_inbox(blank_desk):
    desk = blank_desk.edit_settings("hold_s = 4", "max_pending = 3").start()
    codes = [
        desk.api("POST", "/calls", {"tool": "refund"}, by="agent").status_code for _ in range(5)
    ]
    assert (codes, len(desk.list("/runs"))) == ([201, 201, 201, 429, 429], 3)
    # With this header, the clients would send the call again for as long as the inbox stays full.
    assert "Retry-After" not in desk.api("POST", "/calls", {"tool": "refund"}, by="agent").headers
    assert submit(desk, "look")[0]["status"] == "approved"


def test_calls_that_arrive_together_do_not_overfill_the_inbox(blank_desk):
    desk = blank_desk.edit_settings("hold_s = 4", "max_pending = 1").start()
    together = threading.Barrier(8)

    def submit(_):
        together.wait()
        with closing(connection):
            desk.api("POST", "/calls", {"tool": "refund"}, by="agent")

    for _ in range(3):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(submit, range(8)))
        (request,) = desk.list("/approvals", status="pending")
        desk.decide(request, "reject")
