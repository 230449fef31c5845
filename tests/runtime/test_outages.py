"""A model that is away makes its runs wait together, and a run that failed there can go on."""

import pytest

from agentdesk.runtime import actions
from tests.harness.outside import Http, call

DOWN, NO_KEY = Http({"error": "Down."}, 503), Http({"error": "No such key."}, 401)
ELSEWHERE = """
[models.spare]
provider = "openai-chat"
model = "spare"
base_url = "$outside/v1"
[agents.spare]
model = "spare"
"""


@pytest.fixture
def desk(blank_desk):
    return (
        blank_desk.edit_settings("retries = 1\n\n[agents", "\n[agents").declare(ELSEWHERE).start()
    )


def requests(*runs):
    return sum(len(run.script.requests) for run in runs)


def test_a_run_outlasts_an_outage_that_began_after_its_write(desk):
    run = desk.run(call("refund", amount=1), *[DOWN] * 12, "Refunded.").approve()
    assert run.until("completed")["answer"] == "Refunded."
    waits = [step["retry_in_s"] for step in run.steps if step["kind"] == "error"]
    assert (waits[:8], len(run.script.effects)) == ([1, 2, 4, 8, 16, 32, 60, 60], 1)


def test_retry_after_holds_back_every_run_of_that_model_and_no_other(desk):
    first = desk.run(Http({"error": "Slow down."}, 429, {"Retry-After": "900"}), "One.")
    desk.work()
    later, other = [desk.run("Two.") for _ in range(3)], desk.run("Three.", agent="spare")
    desk.work().pass_time(890).work()
    assert (requests(first, *later), desk.get(other.path)["status"]) == (1, "completed")
    assert desk.get(later[0].path)["paused_for"] == "outage"
    assert "answered HTTP 429 just now" in later[0].steps[1]["text"]
    assert "is busy or out of reach" in desk.page(f"{first.path}/")
    assert "paused for its model" in desk.page("/runs/")

    desk.pass_time(11).work()
    assert {desk.get(run.path)["status"] for run in (first, *later)} == {"completed"}


def test_during_an_outage_many_runs_ask_no_more_often_than_one(desk):
    runs = [desk.run(*[DOWN] * 20) for _ in range(8)]
    for _ in range(40):
        desk.work().pass_time(1)
    assert 4 <= requests(*runs) <= 6  # at 0, 1, 3, 7, 15 and 31 seconds


def test_a_run_whose_own_request_always_fails_does_not_hold_back_the_others(desk):
    desk.run(*[Http({"error": "Bad template."}, 500)] * 99)
    for _ in range(8):
        desk.work().pass_time(61)
    desk.work()
    healthy = [desk.run("Done.") for _ in range(3)]
    desk.work().pass_time(61).work()
    assert {desk.get(run.path)["status"] for run in healthy} == {"completed"}


def test_every_run_gives_up_after_an_hour_and_no_sooner(desk):
    runs = [desk.run(*[DOWN] * 20) for _ in range(2)]
    for _ in range(7):
        desk.work().pass_time(minutes=8)
    assert not any(desk.work().get(run.path)["ended_at"] for run in runs)
    desk.pass_time(minutes=5).work()
    for run in runs:
        assert desk.get(run.path)["stop_reason"] == "model_error"
        assert "gave up after 1 h" in run.steps[-1]["error"]["message"]


def test_a_paused_run_can_be_stopped(desk):
    run = desk.run(DOWN)
    desk.work()
    stopped = run.post("cancel").json()
    assert (stopped["status"], stopped["paused_for"]) == ("cancelled", None)
    desk.pass_time(5).work()
    assert requests(run) == 1


def test_an_empty_account_is_no_outage(desk):
    run = desk.run(Http({"error": {"code": "insufficient_quota"}}, 429))
    assert (run.until("failed")["stop_reason"], requests(run)) == ("model_error", 1)


@pytest.mark.parametrize("faults", [[NO_KEY], [Http("garbage")] * 3])
def test_a_retry_goes_on_from_where_the_run_stopped(desk, faults):
    run = desk.run(call("refund", amount=1), *faults, faults[0], "Refunded.").approve()
    run.until("failed")
    assert run.post("retry", by="viewer").status_code == 403
    retried = run.post("retry", headers={"Idempotency-Key": "once"})
    assert (retried.json()["status"], retried.json()["stop_reason"]) == ("queued", None)
    assert run.post("retry").status_code == 409
    if run.until()["status"] == "failed":
        run.post("retry")
    assert (run.until("completed")["answer"], len(run.script.effects)) == ("Refunded.", 1)
    assert "operator retried a failed run of support" in [each["summary"] for each in run.audit]


def test_a_run_that_failed_at_the_model_takes_a_message(desk):
    run = desk.run(NO_KEY, "Here.")
    run.until("failed")
    assert run.post("messages", {"input": "Are you back?"}).status_code == 200
    assert run.until("completed")["answer"] == "Here."


def test_a_spent_budget_is_not_retried(desk):
    run = desk.run(*[call("lookup", n=n) for n in range(9)])
    run.until("failed")
    assert "failed (max_steps)" in run.post("retry").json()["error"]["message"]


def test_a_whole_search_is_retried_as_far_as_one_may(desk, monkeypatch):
    mine = [desk.run(NO_KEY, input="Parcel.") for _ in range(3)]
    theirs, unfound = desk.run(NO_KEY, input="Parcel.", by="admin"), desk.run(NO_KEY)
    desk.run("Fine.", input="Parcel.")
    monkeypatch.setattr(actions, "MAX_RETRIED", 2)
    answers = [desk.work().api("POST", "/runs/retry", {"q": "parcel"}, by="operator") for _ in "12"]
    assert [each.json() for each in answers] == [
        {"runs": 2, "not_allowed": 1, "has_more": True},
        {"runs": 1, "not_allowed": 1, "has_more": False},
    ]
    statuses = [run.until()["status"] for run in (*mine, theirs, unfound)]
    assert statuses == ["completed"] * 3 + ["failed"] * 2
