"""Runs that move from a desk on SQLite to one on PostgreSQL."""

import json
import uuid

from tests.harness.driver import Run
from tests.harness.outside import call


def test_an_export_gives_the_same_runs_on_another_desk_and_nothing_in_them_is_open(shared_desks):
    here, there = shared_desks("sqlite"), shared_desks("postgres")
    word, awkward = f"w{uuid.uuid4().hex}", {"\ud800": ["\0", 2**70, float("inf")], "a": 1.0}
    done = here.run(
        [call("refund", amount="5"), call("lookup")], answers={"lookup": [awkward]}, input=word
    )
    done.approve(arguments={"amount": 4}, reason="Less.").until("completed")
    done.post("review", {"verdict": "good"})
    waiting = here.run(call("refund", amount=1), input=word)
    waiting.pending()

    exported = here.export(q=word)
    assert "2 already here" in here.upload(exported)
    assert "imported 2 runs with 3 calls." in there.upload(exported)
    for run in (done, waiting):
        copy = Run(there, run.id)
        assert (copy.steps, copy.calls) == (run.steps, run.calls)
        assert there.get(run.path)["mode"] == "imported"
        assert [record["action"] for record in copy.audit] == ["run.imported"]
        assert there.list("/approvals", run=run.id) == []
        assert "data-decides" not in there.page(f"/calls/{copy.calls[0]['id']}/")
    assert there.search(f"{word} verdict:good") == [done.id]

    for first, second in zip(exported.splitlines(), there.export(q=word).splitlines(), strict=True):
        marks = dict.fromkeys(["mode", "source", "started_by", "ended_at"])
        assert json.loads(first) | marks == json.loads(second) | marks
    assert "before and after the edit" in here.upload(exported.replace('"before"', '"other"'))
    assert here.list("/audit", action="runs.exported")[0]["record"]["runs"] == [waiting.id, done.id]
