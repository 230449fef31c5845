"""Calls that an agent elsewhere submits and runs itself."""

import pytest

from tests.harness.driver import Run

TABLES = """
[agents.outside]
tools = ["shell", "note"]
max_calls = 3
[tools.shell]
[tools.note]
risk = "L2"
"""


@pytest.fixture
def desk(blank_desk):
    blank_desk.edit_settings('exclude_tools = ["hidden"]', 'exclude_tools = ["shell", "note"]')
    return blank_desk.declare(TABLES).start()


def submit(desk, tool="shell", **more):
    body = {"agent": "outside", "tool": tool, "arguments": {"command": "rm -r build"}} | more
    return desk.api("POST", "/calls", body, by="operator").json()


def report(desk, made, **outcome):
    return desk.api("POST", f"/calls/{made['id']}/result", outcome, by="operator")


def claimed(desk, **decision):
    made = submit(desk)
    Run(desk, made["run"]).approve(**decision)
    return desk.api("POST", f"/calls/{made['id']}/claim", by="operator").json()


def test_max_calls_holds_for_an_agent_that_runs_elsewhere(desk):
    run = Run(desk, submit(desk)["run"])
    later = [submit(desk, run=run.id) for _ in range(4)]
    assert run.statuses == ["pending"] * 3 + ["denied"] * 2
    assert later[-1]["error"]["type"] == "max_calls"


def test_a_caller_can_say_at_once_that_it_has_no_answer_and_answer_later(desk):
    made = claimed(desk)
    assert report(desk, made, no_answer="Timed out.", result=1).status_code == 422
    assert report(desk, made, no_answer="Timed out.").json()["status"] == "unknown"
    assert report(desk, made, result="Paid.").json()["status"] == "succeeded"
    assert report(desk, made, error="No.").status_code == 409


def test_a_claim_carries_the_note_of_an_edit(desk):
    assert claimed(desk)["note"] is None
    assert '{"command":"ls"}' in claimed(desk, arguments={"command": "ls"})["note"]


def test_a_rejection_and_a_grant_hold_for_one_folder(desk):
    run = Run(desk, submit(desk, cwd="/")["run"])
    (request,) = run.pending()
    assert request["cwd"] == "/"
    desk.decide(request, "reject")
    statuses = [submit(desk, run=run.id, cwd=cwd)["status"] for cwd in ("/", "/shop")]
    assert statuses == ["denied", "pending"]

    (request,) = Run(desk, submit(desk, "note", cwd="/shop")["run"]).pending()
    grant = {"digest": request["digest"], "uses": 5, "minutes": 5}
    desk.session("approver").submit(
        f"/approvals/{request['id']}/decide/", decision="grant", **grant
    )
    statuses = [submit(desk, "note", cwd=cwd)["status"] for cwd in ("/", "/shop")]
    assert statuses == ["pending", "approved"]
