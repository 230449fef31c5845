"""Runs that were waiting under release 1 go on, and nothing runs twice or unapproved."""

from tests.harness.elsewhere import act
from tests.harness.outside import call


def finishes(run):
    """Gives what reached its HTTP tools."""
    assert run.completes()["answer"] == "Done."
    return run.script.ran()


def test_a_half_met_quorum_needs_only_its_second_approval(desk, runs):
    run = runs.half_met
    assert desk.decide(run.pending()[0]).status_code == 409  # This approver counts already.
    assert finishes(run.approve(by="admin")) == [{"amount": 2000, "method": "card"}]
    (started,) = desk.list("/audit", run=run.id, action="call.started")
    assert started["record"]["approvers"] == ["approver", "admin"]


def test_a_worker_goes_on_before_the_settings_are_applied_again(blank_desk, runs):
    runs.previewed.script.answers["purge_preview"] = ["5 rows"]
    assert finishes(runs.previewed.approve()) == [{"table": "old"}]


def test_an_unknown_call_is_settled_and_not_repeated(desk, runs):
    assert desk.settle(runs.unknown.calls[0], "succeeded", "It arrived.").status_code == 200
    assert finishes(runs.unknown) == []
    assert "It arrived." in str(runs.unknown.script.heard)


def test_a_default_that_was_shown_is_part_of_what_runs(desk, runs):
    assert finishes(runs.default_filled_in.approve()) == [{"amount": 5, "method": "card"}]


def test_a_python_call_runs_on_one_approval(desk, runs):
    finishes(run := runs.python_tool.approve())
    assert (run.script.heard, run.calls[0]["attempts"]) == (["Paid 4 EUR."], 1)


def test_a_python_call_whose_code_has_changed_is_asked_again(blank_desk, runs):
    run, module = runs.python_tool.approve(), blank_desk.home / "shop.py"
    module.write_text(module.read_text().replace("Paid", "Sent"))
    blank_desk.start()
    assert (len(run.pending()), run.calls[0]["attempts"]) == (1, 0)
    finishes(run.approve())
    assert run.script.heard == ["Sent 4 EUR."]


def test_an_mcp_call_runs_and_its_tool_is_not_taken_for_changed(desk, runs):
    finishes(runs.mcp_tool.approve())
    assert runs.mcp_tool.script.heard == ["Noted."]


def test_an_undeclared_argument_is_no_longer_sent_on(desk, runs):
    run = runs.undeclared_argument.approve()
    assert (finishes(run), run.statuses) == ([], ["denied"])
    assert "destination" in run.script.heard[0]["error"]["message"]


def test_the_token_that_wrote_a_follow_up_cannot_approve(desk, runs):
    run = runs.followed_up
    assert desk.decide(run.pending()[0], by="finance-approver").status_code == 403
    assert finishes(run.approve()) == [{"amount": 7, "method": "card"}]


def test_a_request_for_help_is_answered(desk, runs):
    (request,) = runs.needs_help.pending()
    desk.api("POST", f"/approvals/{request['id']}/help", {"guidance": "Use the cache."})
    finishes(runs.needs_help)
    assert "Use the cache." in str(runs.needs_help.script.heard)


def test_an_approved_call_stays_halted_until_the_halt_is_lifted(desk, runs):
    desk.work()
    assert runs.halted.statuses == ["approved"]
    assert desk.command("resume", "--tool", "ship").returncode == 0
    assert finishes(runs.halted) == [{"parcel": 8}]


def test_a_grant_still_covers_its_calls_and_no_others(desk):
    run = desk.run(call("ticket", queue="billing"), call("ticket", queue="legal"))
    assert (len(run.pending()), run.script.ran()) == (1, [{"queue": "billing"}])


def test_an_agent_elsewhere_claims_its_call_and_reports(desk, runs):
    made = runs.external.approve().calls[1]
    assert act(desk, made, "claim", by="operator").json()["arguments"] == {"to": "production"}
    assert act(desk, made, "result", {"result": "Deployed."}, by="operator").status_code == 200
    assert runs.external.statuses == ["succeeded", "succeeded"]


def test_a_finished_run_takes_a_follow_up_with_its_whole_history(desk, runs):
    run = runs.recovered
    assert run.post("messages", {"input": "Thanks."}).status_code == 200
    assert finishes(run) == []
    roles = [message["role"] for message in run.script.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_after_a_long_pause_requests_expire_and_their_runs_go_on(desk, runs):
    desk.pass_time(days=400)
    for run in (runs.half_met, runs.python_tool, runs.mcp_tool, runs.followed_up):
        assert (finishes(run), run.statuses) == ([], ["expired"])
    assert runs.unknown.statuses == ["unknown"]
