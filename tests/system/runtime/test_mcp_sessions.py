"""A run's MCP session lives in one worker, and its calls find it there."""

import json
import sys

from tests.harness.basics import ROOT, eventually
from tests.harness.outside import call

SERVER = ROOT / "tests/executors/cases/stateful_server.py"


def test_with_two_workers_every_call_of_a_run_reaches_its_session(open_desk):
    with open_desk("postgres") as desk:
        command = json.dumps([sys.executable, str(SERVER)])
        desk.declare(f'[mcp.db]\ncommand = {command}\n[tools.db__select]\nrisk = "L1"').start()
        desk.spawn("worker")
        eventually(lambda: desk.sql("SELECT count(*) FROM runtime_heartbeat") == [(2,)])
        selects = [call("db__select", {f"key{n}": n}) for n in range(4)]
        run = desk.run(selects, [call("db__drop", n=n) for n in range(6)])
        run.approve().until("completed")
        assert run.statuses == ["succeeded"] * 10
        assert len({heard["pid"] for heard in run.script.heard}) == 1
