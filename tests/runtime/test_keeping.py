"""Erasure, retention and the stop switch."""

from itertools import count
from unittest import mock

import pytest
from django.db import connection, transaction
from django.test import Client

from tests.harness.outside import Http, call
from traces import erasure
from traces.actors import SHELL


def statuses_with_an_erasure_at_each_query(client, run_id, path):
    """Erases the run before the first query, then before the second, and so on, and rolls back."""
    for moment in count():
        queries = count()

        def interrupt(execute, *arguments, moment=moment, queries=queries):
            if next(queries) == moment:
                erasure._erase(run_id, "by hand", SHELL)
            return execute(*arguments)

        # Routes that can wait give up their connection, which would end the transaction.
        with mock.patch.object(connection, "close"), transaction.atomic():
            with connection.execute_wrapper(interrupt):
                status = client.get(path).status_code
            transaction.set_rollback(True)
        yield status
        if next(queries) <= moment:  # The request was over before that moment came.
            return


def test_a_run_can_be_erased_at_any_moment_of_being_read(desk):
    run = desk.run(call("refund", amount=1), "Done.", answers={"refund": ["long " * 20_000]})
    run.approve().until("completed")
    made = run.calls[0]["id"]
    paths = [
        *(f"/api/v1{run.path}{part}" for part in ("", "/steps", "/calls")),
        *(f"/api/v1/calls/{made}", f"{run.path}/", f"/audit/receipts/{run.id}/{made}/"),
    ]
    client = Client(
        headers={"host": "localhost", "authorization": f"Bearer {desk.tokens['admin']}"}
    )
    client.cookies["sessionid"] = desk.cookies["admin"]
    for path in paths:
        *interrupted, undisturbed = statuses_with_an_erasure_at_each_query(client, run.id, path)
        assert interrupted
        assert (set(interrupted) - {200, 404}, undisturbed) == (set(), 200), path


def test_old_runs_are_erased_but_never_one_with_an_unsettled_call(desk):
    doubtful = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    doubtful.until("waiting")
    doubtful.post("cancel")
    waiting, old = desk.run(call("refund", amount=1)), desk.run()
    assert old.until("completed")["erased_at"] is None
    assert "outcome is unknown" in desk.command("erase", old.id, doubtful.id).stderr

    desk.apply("[server]", "[audit]\nerase_after_days = 0.25\n[server]")
    assert desk.pass_time(hours=5).upkeep().get(old.path)["erased_at"] is None
    assert desk.pass_time(hours=2).upkeep().get(old.path)["erased_at"]
    assert old.audit[-1]["actor"] == "system"
    assert (doubtful.statuses, len(waiting.pending())) == (["unknown"], 1)


@pytest.mark.parametrize("scope", [["--tool", "refund"], ["--agent", "support"], []])
def test_a_halt_holds_approved_calls_until_it_is_lifted(desk, scope):
    run = desk.run(call("refund", amount=1))
    run.pending()
    assert desk.command("halt", *scope, "--reason", "Bank outage").returncode == 0
    run.approve()
    read = desk.run(call("lookup"))

    assert (
        desk.work().pass_time(minutes=5).work().get(f"/calls/{run.calls[0]['id']}")["status"]
        == "approved"
    )
    assert read.until("completed") if "--tool" in scope else read.script.requests == []
    assert "Bank outage" in desk.page("/runs/", by="viewer")
    assert run.script.effects == []
    assert desk.command("resume", *scope).returncode == 0
    run.until("completed")
    assert len(run.script.effects) == 1
