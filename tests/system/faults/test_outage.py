"""A database or a broker that is away, or frozen, for longer than any time-out."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.basics import eventually
from tests.harness.desk import Desk, Template
from tests.harness.outside import Http, call
from tests.harness.servers import running_servers

AWAY_S = 23  # longer than the desk waits for a connection or an answer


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


@pytest.mark.parametrize(("server", "part"), [("postgres", "database"), ("redis", "broker")])
def test_a_frozen_server_is_reported_and_outlived(tmp_path_factory, outside, server, part):
    with running_servers() as servers, Desk(tmp_path_factory.mktemp("desk")) as desk:
        Template(tmp_path_factory.mktemp("template"), servers).furnish(desk, outside)
        desk.start()
        answer = threading.Event()
        paid = desk.run(call("refund", amount=1), answers={"refund": [Http("paid", after=answer)]})
        paid.approve()
        waiting = desk.run(call("refund", amount=2))
        (request,) = waiting.pending()
        eventually(lambda: paid.script.effects)

        with servers.frozen(server):
            answer.set()
            health, decided = desk.http.get("/healthz"), desk.decide(request)
            assert (health.status_code, health.json()[part]) == (503, False)
            assert decided.status_code == (503 if server == "postgres" else 200)
            if server == "postgres":
                assert "Cannot open the database" in desk.command("halt").stderr
            time.sleep(5)
        eventually(lambda: desk.http.get("/healthz").status_code == 200)
        assert decided.is_success or desk.decide(request).is_success
        for run in (paid, waiting):
            run.completes()
            assert (run.statuses, len(run.script.effects)) == (["succeeded"], 1)
        assert "Traceback" not in desk.output


def test_mcp_clients_are_told_of_a_frozen_database(tmp_path_factory, outside):
    with running_servers() as servers, Desk(tmp_path_factory.mktemp("desk")) as desk:
        Template(tmp_path_factory.mktemp("template"), servers).furnish(desk, outside)
        desk.edit_settings("[server]", "[server]\nhold_s = 4").start()
        with ThreadPoolExecutor() as pool:
            held = pool.submit(desk.mcp, "tools/call", name="refund", arguments={"amount": 5})
            (request,) = eventually(lambda: desk.list("/approvals", status="pending"))
            time.sleep(0.5)
            with servers.frozen("postgres"):
                refused = desk.mcp("tools/list")
                assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
                assert "cannot be reached" in held.result().text
                assert request["call"] in held.result().text
        eventually(lambda: desk.http.get("/healthz").status_code == 200)
        handle = {"handle": request["call"]}
        assert "withdrew" in desk.mcp("tools/call", name="agentdesk_cancel", arguments=handle).text
        assert "Traceback" not in desk.output
