"""A run keeps its prompt and declarations; policy and executors are read afresh."""

from tests.harness.outside import call


def test_settings_that_change_while_calls_wait(desk):
    removed = desk.run(call("undeclared"))
    stricter = desk.run(call("refund", amount=500))
    moved = desk.run(call("idempotent_write"))
    raised = desk.run(call("ticket"))
    forbidden = desk.run(call("refund", amount=13))
    runs = [removed, stricter, moved, raised, forbidden]
    requests = [run.pending()[0] for run in runs]

    desk.edit_settings('exclude_tools = ["hidden"]', 'exclude_tools = ["undeclared"]')
    desk.edit_settings("args.amount > 1000", "args.amount > 100")
    desk.edit_settings("args.amount == 666", "args.amount == 13")
    desk.edit_settings("/tools/idempotent_write", "/tools/elsewhere")
    desk.edit_settings("auto_confirm = true", 'risk = "L3"')
    desk.apply("You help the support team.", "A new prompt.")
    for request in requests:
        assert desk.decide(request).status_code == 200

    for run in (removed, forbidden):
        run.until("completed")
        assert run.statuses == ["denied"]
    for run in (stricter, moved, raised):
        assert len(run.pending()) == 1
    assert [run.script.effects for run in runs] == [[]] * 5
    before, after = removed.script.requests
    assert (after["messages"][0], after["tools"]) == (before["messages"][0], before["tools"])

    stricter.approve().approve(by="admin").until("completed")
    moved.approve().until("completed")
    assert [effect.tool for effect in stricter.script.effects + moved.script.effects] == [
        "refund",
        "elsewhere",
    ]


def test_a_file_with_a_mistake_leaves_the_old_settings_in_force(desk):
    refused = desk.edit_settings('risk = "L2"', 'risk = "L0"').command("apply")
    assert (refused.returncode, "tools.ticket.risk" in refused.stderr) == (1, True)
    assert desk.run(call("ticket")).pending()[0]["risk"] == "L2"
