"""Replays as regression tests, on a desk that has never seen the runs."""

import pytest

from tests.harness.desk import Desk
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


def test_exported_runs_are_regression_tests_on_a_new_home(shared_desks, tmp_path):
    desk = shared_desks("sqlite")
    run = desk.run(call("refund", amount=500), "Paid.").approve()
    run.until("completed")
    with Desk(tmp_path) as ci:
        for name in ("agentdesk.toml", "tools.py"):
            (tmp_path / name).write_bytes((desk.home / name).read_bytes())
        (file := tmp_path / "runs.jsonl").write_text(desk.command("export", run.id).stdout)

        assert ci.command("replay", file).returncode == 0
        for options, status in [([], 1), (["--ignore-wording"], 0)]:
            run.script.replies = [call("refund", amount=500), "It is paid."]
            assert ci.command("replay", file, "--mode", "dry", *options).returncode == status
        ci.apply("args.amount > 1000", "args.amount > 100")
        stricter = ci.command("replay", file)
        assert stricter.returncode == 1
        assert '+ refund {"amount":500,"method":"card"}: held for 2 approvers' in stricter.stdout
    assert len(run.script.effects) == 1
