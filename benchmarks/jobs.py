"""The standard job and a long run, in one process with its worker, as DBOS is measured.

It prints one JSON object. `benchmarks.versus` runs it in a scratch home.
"""

import json
import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue

import django

SETTINGS = """
[models.script]
provider = "scripted"
[[models.script.scenes]]
when = "long"
turns = [{ calls = [{ tool = "read" }] }]
[[models.script.scenes]]
when = "wait"
turns = [{ calls = [{ tool = "risky" }] }, { say = "Done." }]
[[models.script.scenes]]
turns = [{ calls = [{ tool = "read" }] }, { calls = [{ tool = "risky" }] }, { say = "Done." }]
[agents.job]
model = "script"
tools = ["*"]
max_steps = 1010
[tools.read]
risk = "L1"
python = "tools:read"
[tools.risky]
risk = "L3"
python = "tools:risky"
"""
TOOLS = """
import random, time

def read():
    return random.randbytes(512).hex()

def risky():
    began = time.time()
    with open("ledger", "a") as ledger:
        print(began, file=ledger)
    return "executed"
"""


def main() -> None:
    django.setup()
    from django.db import connection, transaction
    from django.dispatch import receiver

    from agentdesk.accounts.actions import add_user
    from agentdesk.cli import server
    from agentdesk.runtime import actions, decisions
    from agentdesk.runtime.dispatch import worker
    from agentdesk.runtime.leases import release_connection
    from approvals.models import Request
    from benchmarks.bench import percentiles
    from traces.actors import SHELL, Channel, Role
    from traces.lifecycle.work import happened
    from traces.models import Run
    from traces.search import index
    from traces.vocabulary import Topic

    server.apply_settings()
    person = add_user("bench-approver", Role.APPROVER, actor=SHELL).as_actor(Channel.API)

    # Each run has a probe, like the one in DBOS's driver.
    rested: dict[str, SimpleQueue[str]] = {}

    @receiver(happened)
    def note(run: Run, news: list[tuple[Topic, object]], **_: object) -> None:
        if any(topic in (Topic.RUN_WAITING, Topic.RUN_ENDED) for topic, _ in news):
            transaction.on_commit(lambda: rested.setdefault(run.id, SimpleQueue()).put(run.status))

    def until(run: Run, status: str) -> None:
        assert rested.setdefault(run.id, SimpleQueue()).get() == status

    def job(pause_s: float = 0) -> float:
        run = actions.start_run("job", "Do the job.", {}, actor=person)
        release_connection()
        until(run, "waiting")
        request = Request.objects.select_related("call__run").get(call__run=run)
        time.sleep(pause_s)
        decided = time.time()
        decisions.decide(request, approve=True, digest=request.digest, actor=person)
        release_connection()
        until(run, "completed")
        return decided

    def size() -> int:
        index.catch_up(Run.objects.all())
        with connection.cursor() as cursor:
            if connection.vendor == "sqlite":
                cursor.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                )
            else:
                cursor.execute("SELECT pg_database_size(current_database())")
            return int(cursor.fetchone()[0])

    with worker.running():
        server.tune_python()
        job()
        began = time.perf_counter()
        for _ in range(200):
            job()
        report: dict[str, object] = {"runs_per_s": 200 / (time.perf_counter() - began)}
        decided = [job(0.05 + random.uniform(0, 0.01)) for _ in range(100)]
        started = list(map(float, Path("ledger").read_text().split()))
        assert len(started) == 301
        report["latency_ms"] = percentiles(
            [1000 * (b - a) for a, b in zip(decided, started[201:], strict=True)]
        )

        with ThreadPoolExecutor(32) as pool:
            began = time.perf_counter()
            list(pool.map(job, [0] * 320))
            report["together_per_s"] = 320 / (time.perf_counter() - began)

        before = size()
        run = actions.start_run("job", "A long one.", {}, actor=person)
        until(run, "failed")  # at `max_steps`
        turns = list(
            run.steps.filter(kind="turn").order_by("position").values_list("at", flat=True)
        )
        steps = [(b - a).total_seconds() * 1000 for a, b in pairwise(turns)]
        report["step_ms"] = [statistics.median(steps[n - 9 : n + 10]) for n in (10, 999)]
        report["bytes_per_step"] = (size() - before) / len(turns)
    print(json.dumps(report), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
