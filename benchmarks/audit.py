"""Verifying, exporting and reading an audit log of a million records."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from benchmarks import bench

_FILLED_IN = ("v", "seq", "at", "actor", "action", "run", "agent", "tool", "risk", "content")
SETTINGS = """
[models.m]
provider = "scripted"
[[models.m.scenes]]
turns = [{ calls = [{ tool = "read" }] }, { calls = [{ tool = "pay" }] }, { say = "Paid." }]
[agents.a]
model = "m"
tools = ["*"]
[tools.read]
risk = "L1"
python = "os:getcwd"
parameters = { type = "object" }
[tools.pay]
python = "os:getcwd"
parameters = { type = "object" }
"""


def fill(records: int) -> None:
    """Run the standard job once, for real. Then copy its rows, and seal each copy afresh."""
    from django.db import transaction

    from agentdesk.cli import server
    from traces.audit import log
    from traces.models import AuditHead

    Path(os.environ["AGENTDESK_HOME"], "agentdesk.toml").write_text(SETTINGS)
    server.apply_settings()
    job = _Job()
    while AuditHead.objects.get().seq < records:
        with transaction.atomic(), log.batch() as append:
            job.copy(200, append)


class _Job:
    def __init__(self) -> None:
        from agentdesk.accounts.actions import add_user
        from agentdesk.runtime import actions, decisions, loop
        from approvals.models import Request
        from traces.actors import SHELL, Channel, Role
        from traces.models import AuditRecord

        people = [add_user(f"approver-{n}", Role.APPROVER, actor=SHELL) for n in range(10)]
        self.actors = [person.as_actor(Channel.WEB) for person in people]
        self.run = run = actions.start_run("a", "Pay.", {}, actor=self.actors[0])
        for _ in range(3):
            loop.advance(run.id)
            for request in Request.objects.pending():
                decisions.decide(request, approve=True, digest=request.digest, actor=self.actors[1])
            for call in run.calls.open():
                loop.execute(call.id)
        self.records = [
            each.fields for each in AuditRecord.objects.filter(run=run.id).order_by("seq")
        ]

    def copy(self, times: int, append: Callable[..., None]) -> None:
        from traces.actors import SYSTEM
        from traces.audit import log
        from traces.audit.events import Event
        from traces.fields import new_id
        from traces.models import Call, Run, Step
        from traces.replay import archive

        recording = archive.load_one(self.run.id)
        pairs = [
            (
                Run(id=new_id("run"), started_by_id=self.actors[0].id),
                replace(recording, calls=[replace(call, id="") for call in recording.calls]),
            )
            for _ in range(times)
        ]
        archive.store(pairs)
        Run.objects.filter(pk__in=[run.id for run, _ in pairs]).update(indexed=len(recording.steps))
        numbers = {call.id: number for number, call in enumerate(recording.calls)}
        for run, copied in pairs:
            for record in self.records:
                facts = {k: v for k, v in record.items() if k not in _FILLED_IN}
                if "call" in record:
                    made = copied.calls[numbers[record["call"]]]
                    facts["call"] = Call(id=made.id, tool=made.tool, risk=made.risk)
                if "arguments" in record:
                    facts["arguments"] = log.seal_arguments(run, facts["call"], made.arguments)
                if position := record.get("step"):
                    facts["step"] = Step(
                        run=run, position=position, body=copied.steps[position - 1].body
                    )
                actor = (
                    random.choice(self.actors)
                    if record["action"] == Event.CALL_APPROVED
                    else self.actors[0]
                )
                append(
                    Event(record["action"]),
                    actor=actor if "id" in record["actor"] else SYSTEM,
                    run=run,
                    **facts,
                )


def timed(name: str, *arguments: str, stdout: IO[bytes] | int = subprocess.DEVNULL) -> None:
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, str(bench.MANAGE), "audit", *arguments], stdout=stdout
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{name} failed"
    print(
        f"| {name} | {time.perf_counter() - began:.0f} | {usage.ru_maxrss / 1024:.0f} |", flush=True
    )


def main() -> None:
    with bench.scratch_desk(__doc__, "records") as records:
        from django.db import connection

        from traces.models import AuditRecord

        if not AuditRecord.objects.exists():
            fill(records)
            if connection.vendor == "postgresql":  # as autovacuum would have by now
                connection.cursor().execute("VACUUM ANALYZE")
        print(f"{connection.vendor}: {AuditRecord.objects.count():,} records\n")
        print("| Command | Seconds | Peak MB |\n|---|---|---|")
        timed("Verify the log and the content that it seals", "verify")
        with tempfile.NamedTemporaryFile() as file:
            timed("Export", "export", stdout=file)
            timed("Verify the export", "verify", "--file", file.name)
        today = time.strftime("%Y-%m-%d")
        filters = [
            *("actor=approver-3", "action=call.approved", "tool=pay&risk=L3", "agent=a"),
            *(
                f"since={today}&risk=L3",
                "actor=approver-3&tool=pay",
                "tool=pay&action=call.rejected",
            ),
            *("until=2020-01-01", "actor=nobody&risk=L3", "risk=L2&agent=a"),
        ]
        print()
        bench.time_pages(
            {
                "Audit log": ["/audit/"] * 60,
                "Audit log, filtered": [f"/audit/?{each}" for each in filters] * 6,
                "Executions": ["/audit/executions/"] * 60,
                "Executions, filtered": [f"/audit/executions/?{each}" for each in filters] * 6,
            }
        )


if __name__ == "__main__":
    main()
