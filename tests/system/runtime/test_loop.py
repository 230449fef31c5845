"""The loop, while models and tools are still at work."""

import threading

from tests.harness.basics import eventually
from tests.harness.outside import Http, call, completion


def test_parallel_calls_overlap_and_are_reported_in_order(desk):
    release = threading.Event()
    answers = {"lookup": [Http("slow", after=release)], "retried_read": ["quick"]}
    run = desk.run([call("lookup"), call("retried_read")], answers=answers)

    eventually(lambda: run.statuses == ["running", "succeeded"])
    assert len(run.script.requests) == 1
    release.set()
    run.until("completed")
    assert run.script.heard == ["slow", "quick"]


def test_cancelling_ends_waiting_calls_and_lets_running_ones_finish(desk):
    release = threading.Event()
    answers = {"lookup": [Http("late", after=release)]}
    run = desk.run([call("lookup"), call("refund", amount=1)], answers=answers)
    eventually(lambda: run.script.effects)
    (request,) = desk.list("/approvals", run=run.id)

    assert run.post("cancel").json()["status"] == "cancelled"
    assert desk.decide(request).status_code == 409
    release.set()
    eventually(lambda: run.statuses == ["succeeded", "cancelled"])
    assert run.until("cancelled")["stop_reason"] == "cancelled"
    assert len(run.script.requests) == 1
    assert run.post("messages", {"input": "Hello?"}).status_code == 200
    assert run.until("completed") and len(run.script.heard) == 2


def test_a_reply_that_arrives_after_a_cancel_is_dropped(desk):
    release = threading.Event()
    run = desk.run(Http(completion(call("lookup")), after=release))
    eventually(lambda: run.script.requests)
    run.post("cancel")
    release.set()

    desk.run(call("lookup"), call("lookup")).until("completed")  # time for the reply to land
    assert [step["kind"] for step in run.steps] == ["message", "notice"]
    assert run.script.effects == []
