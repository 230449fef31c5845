"""An answer in hand outlasts a database that is away for longer than any time-out."""

import threading
import time

from tests.harness.basics import eventually
from tests.harness.desk import Desk, Template
from tests.harness.outside import Http, call
from tests.harness.servers import running_servers

AWAY_S = 23  # longer than the pool waits for a connection


def test_answers_that_come_during_an_outage_are_recorded_after_it(tmp_path_factory, outside):
    with running_servers() as servers, Desk(tmp_path_factory.mktemp("desk")) as desk:
        Template(tmp_path_factory.mktemp("template"), servers).furnish(desk, outside)
        desk.edit_settings("lease_s = 30", "lease_s = 2").start()
        answer = threading.Event()
        runs = [
            desk.run(
                call("refund", amount=n), answers={"refund": [Http(f"paid {n}", after=answer)]}
            )
            for n in range(1, 21)
        ]
        for run in runs:
            run.approve()
        eventually(lambda: all(run.script.effects for run in runs))
        servers.stop("postgres")
        answer.set()
        time.sleep(AWAY_S)
        servers.start("postgres")
        eventually(lambda: desk.http.get("/healthz").status_code == 200)

        for n, run in enumerate(runs, 1):
            run.completes()
            assert (run.script.heard, len(run.script.effects)) == ([f"paid {n}"], 1)
            assert "call.unknown" not in [record["action"] for record in run.audit]
        assert desk.command("audit", "verify").returncode == 0
