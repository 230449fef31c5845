"""Everyone who wrote to a run has asked for its calls, and a person's values are never mended."""

import pytest

from tests.harness.outside import call


def test_an_operator_writes_only_to_their_own_runs(desk):
    run = desk.run("Hello.", context={"customer": "c-1"})
    run.until("completed")
    assert run.post("messages", {"input": "Refund it."}, by="second-operator").status_code == 403
    page = desk.session("second-operator").submit(f"{run.path}/message/", input="Refund it.")
    assert page.status_code == 403
    assert run.post("replay", {"mode": "live"}, by="second-operator").status_code == 403
    for writer in ("operator", "approver", "admin"):
        assert run.post("messages", {"input": "Go on."}, by=writer).is_success
        run.until("completed")


def test_the_token_that_wrote_a_message_cannot_decide_or_settle(desk):
    run = desk.run("Hello.", call("wire"))
    run.until("completed")
    run.post("messages", {"input": "Wire it."}, by="approver")
    (request,) = run.pending()
    assert desk.decide(request).status_code == 403
    desk.decide(request, by="admin")
    run.until("waiting")
    assert desk.settle(run.calls[0], "succeeded").status_code == 403
    started = next(each["record"] for each in run.audit if each["action"] == "call.started")
    assert len(started["requesters"]) == 2


@pytest.mark.parametrize(
    "typed", [{"amount": "50"}, {"amount": 5, "method": "CARD"}, {"amount": 5, "ledger_id": "7"}]
)
def test_an_edit_is_never_repaired(desk, typed):
    (request,) = desk.run(call("refund", amount=500)).pending()
    refusal = desk.decide(request, arguments=typed)
    assert refusal.status_code == 422
    assert refusal.json()["error"]["message"].startswith(f"{list(typed)[-1]}: ")


def test_an_edit_is_never_filled_in(desk):
    run = desk.run(call("refund", amount=500)).approve(arguments={"amount": 5})
    run.until("completed")
    assert run.script.ran() == [{"amount": 5}]


def test_whoever_wrote_a_message_that_a_replay_repeats_has_asked_too(desk):
    origin = desk.run(call("refund", amount=1), "Done.")
    origin.approve(by="admin").until("completed")
    replay = origin.replay("live", call("refund", amount=2), "Done.", "Done.", call("wire"))
    replay.pending()
    origin.post("messages", {"input": "Wire it."}, by="approver")
    origin.until("completed")
    (request,) = replay.approve(by="admin").pending()
    assert (request["tool"], desk.decide(request).status_code) == ("wire", 403)
