"""A tool's sandbox answers in dry replays where the recording cannot, and nowhere else."""

import pytest

from tests.harness.driver import Run
from tests.harness.outside import Http, call

LOOKUP = call("lookup", q=1)
FAKES = """
def pay(amount, context):
    if amount == 13:
        raise ValueError("No such account.")
    return {"paid": amount, "for": context["customer"]}
"""


@pytest.fixture
def desk(blank_desk):
    for tool, sandbox in [
        ("lookup", f"{blank_desk.outside.url}/tools/fake"),
        ("refund", "fakes:pay"),
    ]:
        blank_desk.edit_settings(f"[tools.{tool}]\n", f'[tools.{tool}]\nsandbox = "{sandbox}"\n')
    blank_desk.declare("", fakes=FAKES).start()
    return blank_desk


@pytest.fixture
def old(desk):
    answers = {"lookup": ["3 rows"], "fake": ["made up"]}
    run = desk.run(LOOKUP, "Found.", answers=answers, context={"customer": "ann"})
    run.until("completed")
    assert [effect.tool for effect in run.script.effects] == ["lookup"]
    run.script.effects.clear()
    return run


def marks(run):
    return [each["sandbox"] for each in run.calls]


def test_it_answers_only_what_the_recording_cannot_and_is_marked(desk, old):
    new = old.replay("dry", LOOKUP, [call("lookup", q=2), call("refund", amount=5)], "Paid.")

    assert new.until("completed")["answer"] == "Paid."
    assert old.script.heard == ["3 rows", "made up", {"paid": 5, "for": "ann"}]
    (effect,) = old.script.effects
    assert (effect.tool, effect.arguments, "X-Service" in effect.headers) == (
        "fake",
        {"q": 2},
        False,
    )
    assert marks(new) == [False, True, True]
    assert [s.get("sandbox") for s in new.steps if s["kind"] == "result"] == [None, True, True]
    ended = [each["record"] for each in new.audit if each["action"] == "call.ended"]
    assert [each.get("sandbox") for each in ended] == [None, True, True]
    assert (new.calls[2]["needs"], desk.list("/approvals", run=new.id)) == ("1 approver", [])
    assert desk.page(f"{new.path}/").count("The tool's sandbox gave this.") == 2
    assert "succeeded in its sandbox" in desk.page(f"{new.path}/compare/")
    assert desk.command("audit", "verify").returncode == 0


def test_the_mark_survives_replays_forks_and_exports(desk, old):
    other = call("lookup", q=2)
    new = old.replay("dry", other, "Found.")
    new.until("completed")
    again = new.replay("dry", other, "Found.")
    again.until("completed")
    fork = new.replay("dry", from_step="4")
    fork.until("completed")
    desk.upload(desk.export(run=new.id).replace(new.id, "run_elsewhere"))
    imported = Run(desk, desk.search("mode:imported")[0])

    assert [marks(each) for each in (again, fork, new.replay("recorded"), imported)] == [[True]] * 4
    assert len(old.script.effects) == 1


def test_live_and_recorded_replays_never_ask_it(desk, old):
    live = old.replay("live", call("lookup", q=2), call("refund", amount=5))
    live.pending()
    assert live.replay("recorded").statuses == ["succeeded", "cancelled"]
    assert ([effect.tool for effect in old.script.effects], marks(live)) == (
        ["lookup"],
        [False] * 2,
    )


def test_it_gets_nothing_that_the_schema_or_a_rule_refuses(old):
    refused = [call("refund", amount=666), call("refund", amount=9999)]
    new = old.replay("dry", [*refused, call("refund", amount=13)], "No.")
    new.until("completed")
    assert (new.statuses, marks(new)) == (["denied", "invalid", "failed"], [False, False, True])
    assert "No such account." in old.script.heard[2]["error"]["message"]


def test_it_does_not_overrule_a_person_who_rejected_the_same_call(desk):
    refund = call("refund", amount=5)
    run = desk.run(refund, "Sorry.", context={"customer": "ann"}).approve(decision="reject")
    run.until("completed")
    new = run.replay("dry", refund, refund, "Sorry.")
    new.until("completed")
    assert [each["error"]["type"] for each in new.calls] == ["rejected", "already_rejected"]


@pytest.mark.parametrize("silence", [Http(status=None), Http("", 502)])
def test_one_that_gives_no_answer_ends_the_replay_and_the_tool_still_does_not_run(old, silence):
    old.script.answers["fake"] = [silence]
    new = old.replay("dry", call("lookup", q=2))
    assert (new.until("failed")["stop_reason"], marks(new)) == ("diverged", [False])
    assert "Its sandbox did not answer." in new.steps[-1]["error"]["message"]
    assert [effect.tool for effect in old.script.effects] == ["fake"]


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        ("$outside/tools/own/", "the same as the tool own"),
        ("$outside/tools/lookup", "the same as the tool lookup"),
        ("tools:wire", "the same as the tool wire"),
        ("tools:may_refund", "the same as the check of refund"),
        ("tools:nonesuch", "cannot load tools:nonesuch"),
        ("tools:pay", "needs amount"),
        ("$outside/fake/{order}", "is no required parameter"),
    ],
)
def test_one_that_is_real_or_cannot_work_is_a_mistake(blank_desk, sandbox, words):
    blank_desk.declare(f'[tools.own]\nurl = "$outside/tools/own"\nsandbox = "{sandbox}"')
    checked = blank_desk.command("check")
    assert (checked.returncode, words in checked.stdout + checked.stderr) == (1, True)
