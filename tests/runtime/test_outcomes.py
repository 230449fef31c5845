"""Time-outs, retries, and never guessing whether a write took effect."""

import threading

import pytest

from tests.harness.basics import is_alive
from tests.harness.outside import Http, call


def unknown(desk, tool="refund"):
    run = desk.run(call(tool, amount=1), answers={tool: [Http(status=None)]}).approve()
    run.until("waiting")
    return run


def test_a_read_that_times_out_fails_and_the_model_hears(desk):
    never = Http(after=threading.Event())
    run = desk.run(call("impatient_read"), answers={"impatient_read": [never]})
    run.until("completed")
    assert run.statuses == ["failed"]
    assert run.script.heard[0]["error"]["type"] == "timeout"


@pytest.mark.parametrize(
    "silence",
    [
        Http(after=threading.Event()),
        Http(status=None),
        *(Http("", status) for status in (302, 303, 307, 500, 502, 503, 504, 524)),
    ],
)
def test_a_write_without_an_answer_is_unknown_and_never_repeated(desk, silence):
    run = desk.run(call("impatient_write"), answers={"impatient_write": [silence]}).approve()

    run.until("waiting")
    assert run.statuses == ["unknown"]
    assert len(run.script.effects) == len(run.script.requests) == 1
    assert run.calls[0]["id"] in desk.page("/approvals/")
    assert run.post("messages", {"input": "Go on.", "interrupt": True}).status_code == 409
    desk.settle(run.calls[0], "failed")


@pytest.mark.parametrize(("status", "kind"), [(400, "tool_error"), (503, "unreachable")])
def test_a_write_that_says_no_or_never_began_has_failed_once(desk, status, kind):
    refusal = Http("No funds", status, {"Retry-After": "5"})
    run = desk.run(call("refund", amount=1), answers={"refund": [refusal]}).approve()
    run.until("completed")
    assert run.calls[0]["error"] == {"type": kind, "message": f"HTTP {status}: No funds"}
    assert len(run.script.effects) == 1


def test_a_redirect_is_not_followed_and_its_location_is_kept(desk):
    moved = Http("", 303, {"Location": "/tools/hidden/7"})
    run = desk.run(call("refund", amount=1), answers={"refund": [moved]}).approve()
    run.until("waiting")
    assert "/tools/hidden/7" in run.calls[0]["error"]["message"]
    assert len(run.script.effects) == 1


def test_a_runaway_python_tool_is_killed_with_its_children(desk, tmp_path):
    marker = tmp_path / "marker"
    run = desk.run(call("runaway", marker=str(marker))).approve()

    run.until("waiting")
    assert (run.statuses, run.calls[0]["error"]["type"]) == (["unknown"], "timeout")
    tool, child = map(int, marker.read_text().split())  # one line: it took effect once
    desk.eventually(lambda: not is_alive(tool) and not is_alive(child))
    desk.settle(run.calls[0], "succeeded")


def test_reads_and_idempotent_writes_are_retried_with_the_same_key(desk):
    answers = {"retried_read": [Http("", 503), "read"], "idempotent_write": [Http("", 504), "set"]}
    run = desk.run([call("retried_read"), call("idempotent_write")], answers=answers).approve()

    run.until("completed")
    assert run.script.heard == ["read", "set"]
    keys = [effect.headers["Idempotency-Key"] for effect in run.script.effects]
    assert keys == [made["id"] for made in run.calls for _ in range(2)]
    assert [step["kind"] for step in run.steps].count("error") == 2


@pytest.mark.parametrize("status", [503, 409])
def test_a_refused_retry_does_not_dispel_the_doubt_of_the_attempt_before(desk, status):
    answers = {"idempotent_write": [Http("", 504), Http("", status)]}
    run = desk.run(call("idempotent_write"), answers=answers).approve()
    run.until("waiting")
    assert (run.statuses, len(run.script.effects)) == (["unknown"], 2)


@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
def test_a_person_settles_an_unknown_call_once(desk, outcome):
    run = unknown(desk)
    (made,) = run.calls
    assert desk.settle(made, outcome, " ").status_code == 422
    assert desk.settle(made, outcome, by="second-operator").status_code == 403

    assert desk.settle(made, outcome, "The bank says so.").json()["status"] == outcome
    assert desk.settle(made, outcome).status_code == 409
    run.until("completed")
    assert "The bank says so." in str(run.script.heard)
    assert len(run.script.effects) == 1
    assert ("approver", "call.settled") in [(r["actor"], r["action"]) for r in run.audit]


def test_a_retry_is_refused_while_the_first_attempt_may_be_running(desk):
    run = unknown(desk)
    refusal = desk.settle(run.calls[0], "retry")
    assert refusal.status_code == 409
    assert "may still be running" in refusal.text
    assert run.statuses == ["unknown"]


def test_a_retry_is_a_new_call_that_needs_its_own_approval(desk):
    run = unknown(desk, "impatient_write")
    desk.eventually(lambda: desk.settle(run.calls[0], "retry").status_code == 200)

    first, second = run.calls
    assert (first["status"], second["status"]) == ("unknown", "pending")
    assert second["follows"] == first["id"]
    assert len(run.script.effects) == 1
    assert desk.settle(first, "succeeded").status_code == 409
    run.approve().until("completed")
    assert len(run.script.effects) == 2
    assert run.script.heard == [{"ok": True}]


def test_an_unknown_call_outlives_its_cancelled_run(desk):
    run = unknown(desk)
    run.post("cancel")
    assert run.statuses == ["unknown"]
    assert desk.settle(run.calls[0], "retry").status_code == 409
    assert desk.settle(run.calls[0], "succeeded").status_code == 200
    run.until("cancelled")


def test_the_model_hears_of_the_first_attempt_when_the_second_is_rejected(desk):
    run = unknown(desk, "impatient_write")
    desk.eventually(lambda: desk.settle(run.calls[0], "retry").status_code == 200)
    desk.decide(run.pending()[0], "reject")
    run.until("completed")
    assert "may have taken effect" in run.script.heard[0]["error"]["message"]


def test_a_python_write_whose_own_request_times_out_is_unknown(desk):
    run = desk.run(call("wire")).approve()
    run.until("waiting")
    assert run.statuses == ["unknown"]


def test_a_changed_preview_after_an_unanswered_attempt_is_no_reason_to_ask_again(desk):
    answers = {"purge_preview": ["3 rows", "3 rows", "0 rows"], "purge": [Http("", 504)]}
    run = desk.run(call("purge"), answers=answers).approve()
    run.until("waiting")
    assert (run.statuses, len(run.script.effects)) == (["unknown"], 1)
