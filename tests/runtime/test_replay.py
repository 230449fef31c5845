"""Replays: two kinds that touch nothing, and one that asks again."""

import json

import pytest

from tests.harness.driver import Run
from tests.harness.outside import call

LOOKUP, DELETE = call("lookup", q=1), call("purge", table="old")


@pytest.fixture
def old(desk):
    """A run whose delete was approved. It must be the same after each test."""
    run = desk.run(LOOKUP, DELETE, "Gone.", answers={"lookup": ["3 rows"], "purge": ["deleted"]})
    run.approve().until("completed")
    before = desk.export(run=run.id)
    run.script.effects.clear()
    run.script.requests.clear()
    yield run
    assert desk.export(run=run.id) == before


def test_a_recorded_replay_calls_nothing_and_asks_nobody(desk, old):
    old.script.answers["purge_check"] = ["must not be asked"] * 2
    new = old.replay("recorded")

    made = new.until("completed")
    assert (made["mode"], made["origin"], made["answer"]) == ("recorded", old.id, "Gone.")
    assert [(c["result"], c["needs"]) for c in new.calls] == [
        ("3 rows", None),
        ("deleted", "1 approver"),
    ]
    assert (old.script.effects, old.script.requests, new.differences) == ([], [], [])
    assert len(old.script.answers["purge_check"]) == 2
    assert desk.list("/approvals", run=new.id) == []
    assert [record["action"] for record in new.audit] == ["run.replayed"]
    assert "would be held" in desk.page(f"{new.path}/")
    assert new.post("messages", {"input": "More."}).status_code == 409


def test_a_dry_replay_asks_the_model_and_answers_from_the_recording(desk, old):
    message = f"Another way. {old.script.key}"
    new = old.replay("dry", DELETE, LOOKUP, "Gone.", system="Be brief.", input=message)

    new.until("completed")
    assert [m["content"] for m in old.script.requests[0]["messages"]] == ["Be brief.", message]
    assert (old.script.heard, old.script.effects) == (["deleted", "3 rows"], [])
    assert desk.list("/approvals", run=new.id) == []
    assert "First difference" in desk.page(f"{new.path}/compare/")


@pytest.mark.parametrize("stray", [call("purge", table="new"), LOOKUP])
def test_the_first_call_without_a_recording_ends_a_dry_replay(old, stray):
    new = old.replay("dry", LOOKUP, call("nonesuch"), stray, "Never said.")
    assert new.until("failed")["stop_reason"] == "diverged"
    assert (new.statuses, old.script.effects) == (["succeeded", "invalid", "cancelled"], [])


def test_a_live_replay_from_a_step_copies_history_and_asks_again(desk, old):
    dialog = desk.page(f"{old.path}/replay/").partition("already been done")[2]
    assert ("purge" in dialog, "lookup" in dialog) == (True, False)
    decision = next(step for step in old.steps if step["kind"] == "decision")
    new = old.replay("live", DELETE, "Gone again.", from_step=decision["id"])

    (request,) = new.pending()
    assert (old.script.heard, old.script.effects) == (["3 rows"], [])
    assert desk.decide(request, digest=decision["digest"]).status_code == 409
    new.approve().until("completed")
    assert [effect.tool for effect in old.script.effects] == ["purge"]
    assert [each["wording_only"] for each in new.differences] == [True, True]


def test_later_messages_are_replayed_too(desk):
    run = desk.run("First.", "Second.")
    run.until("completed")
    run.post("messages", {"input": "And then?"})
    run.until("completed")
    new = run.replay("dry", "First.", "Second.")
    assert (new.until("completed")["answer"], new.differences) == ("Second.", [])


def test_every_kind_of_ending_replays_as_it_was(desk):
    proposed = [call("refund", amount=n) for n in (500, 2, "3", 666, 4500, 9999)]
    run = desk.run([*proposed, call("explode"), call("nonesuch")], call("refund", amount=2))
    edited, rejected, _ = run.pending()
    desk.decide(edited, arguments={"amount": 50})
    desk.decide(rejected, "reject")
    assert run.replay("recorded").differences == []  # while one call still waits
    run.script.replies = [call("refund", amount=2)]
    run.approve().until("completed")
    new = run.replay("recorded")
    assert (new.statuses, new.differences) == (run.statuses, [])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"mode": "dry", "from_step": "run_other-1"}, "no such step"),
        ({"mode": "dry", "model": "mian"}, "Did you mean main?"),
        ({"mode": "live", "system": "x"}, "Only a dry replay"),
        ({"mode": "imported"}, "mode"),
    ],
)
def test_a_replay_that_cannot_be_made_says_why(old, body, words):
    refusal = old.post("replay", body)
    assert (refusal.status_code, words in refusal.text) == (422, True)


def test_an_imported_run_can_be_rehearsed_but_never_run(desk):
    script = desk.outside.script()
    calls = [call("refund", id="a", amount=1), call("theirs", id="b")]
    messages = [
        {"role": "user", "content": f"Pay. {script.key}"},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": name, "content": name} for name in "ab"),
        {"role": "assistant", "content": "Paid."},
    ]
    desk.upload([messages])
    run = Run(desk, desk.search(script.key)[0], script)

    held, refused = (each["after"] for each in run.replay("recorded").differences)
    assert ("held for 1 approver" in held, "unknown_tool" in refused) == (True, True)
    desk.upload([{"messages": messages, "tools": [{"name": "theirs", "parameters": {}}]}])
    declaring = Run(desk, desk.search(script.key)[0], script)
    dry = declaring.replay("dry", calls, "Paid.", model="main")
    dry.until("completed")
    assert (script.heard, script.effects) == (["a", "b"], [])
    assert [each["function"]["name"] for each in script.requests[0]["tools"]] == ["theirs"]
    for inert in (run, dry):
        assert inert.post("replay", {"mode": "live"}).status_code == 409
    assert run.post("messages", {"input": "Again."}).status_code == 409


def test_what_the_model_was_sent_is_what_it_was_sent(desk):
    run = desk.run([LOOKUP, call("nonesuch")], call("refund", amount=1), "Done.")
    run.approve(arguments={"amount": 2}).until("completed")
    turns = [step["id"].rpartition("-")[2] for step in run.steps if step["kind"] == "turn"]
    shown = [json.loads(desk.page(f"{run.path}/steps/{turn}/sent/?download")) for turn in turns]
    assert shown == run.script.requests


def test_a_recorded_replay_judges_edits_and_sees_a_turn_as_the_gate_did(desk):
    edited = desk.run(call("refund", amount=500)).approve(arguments={"amount": 50})
    both = desk.run([call("refund", amount=1), call("refund", amount=2)])
    desk.decide(both.pending()[0], "reject")
    both.approve().until("completed")
    edited.until("completed")
    desk.apply("args.amount == 666", "args.amount == 50 || calls.exists(c, c.status == 'pending')")
    assert edited.replay("recorded").statuses == ["denied"]
    assert both.replay("recorded").statuses == ["rejected", "denied"]
