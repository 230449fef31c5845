"""The desk beside DBOS, LangGraph and Phoenix, in one run. It prints a table in Markdown.

It measures the embedded desk, and then a desk on a PostgreSQL and a Redis that it starts itself.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks import jobs, loads
from benchmarks.bench import MANAGE, percentiles
from benchmarks.peers import spans
from tests.harness.basics import eventually
from tests.harness.desk import Desk, Template, environment
from tests.harness.outside import Http, Outside, completion
from tests.harness.servers import Servers, running_servers

SPANS = WAITING = 10_000
SLOW_MODEL = """
[models.slow]
provider = "openai-chat"
model = "m"
base_url = "$outside/slow"
[agents.slow]
model = "slow"
"""
QUEUE = """
import sys, django
django.setup()
from django.db import transaction
from agentdesk.runtime import actions
from agentdesk.runtime import loop
from agentdesk.runtime.dispatch import tasks
from traces.lifecycle.work import became_due
from traces.actors import SHELL
became_due.disconnect(tasks.nudge)
agent, number, turns = sys.argv[1], *map(int, sys.argv[2:])
with transaction.atomic():
    for _ in range(number):
        run = actions.start_run(agent, "wait", {}, actor=SHELL)
        for _ in range(turns):
            loop.advance(run.id)
"""


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def peer(name: str, *arguments: str) -> Any:
    script = Path(__file__).with_name("peers") / f"{name}_peer.py"
    uv = [
        Path(sys.executable).with_name("uv"),
        "run",
        "--quiet",
        "--no-project",
        "--compile-bytecode",
    ]
    return json.loads(subprocess.check_output([*uv, script, *arguments]))


@contextmanager
def scratch(servers: Servers | None, outside: Outside) -> Iterator[Desk]:
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        Desk(Path(one)) as desk,
    ):
        Template(Path(other), servers).furnish(desk, outside, jobs.SETTINGS + SLOW_MODEL)
        (desk.home / "tools.py").write_text(jobs.TOOLS)
        desk.program = [sys.executable, MANAGE]
        desk.command("apply")
        yield desk


def inside(desk: Desk, *arguments: str) -> str:
    variables = {"DJANGO_SETTINGS_MODULE": "agentdesk.settings", "PYTHONPATH": str(MANAGE.parent)}
    env = environment(desk.home, **desk.variables, **variables)
    return subprocess.check_output([sys.executable, *arguments], cwd=desk.home, env=env, text=True)


def timed(desk: Desk, path: str) -> list[float]:
    desk.page(path)
    times = []
    for _ in range(40):
        began = time.perf_counter()
        desk.page(path)
        times.append(1000 * (time.perf_counter() - began))
    return percentiles(times)


def dbos(desk: Desk, *more: str) -> Any:
    server = [] if desk.embedded else ["--postgres", desk.variables["DATABASE_URL"]]
    return peer("dbos", *server, *more)


def standard_job(desk: Desk) -> None:
    theirs, ours = dbos(desk), json.loads(inside(desk, "-m", "benchmarks.jobs"))
    rate, waits = theirs["one_at_a_time"]["runs_per_s"], theirs["approve_to_tool"]
    wanted = "≥ 1.4x" if desk.embedded else "≥ 0.8x"
    row("Standard job, runs/s", f"{ours['runs_per_s']:.1f}", f"DBOS {rate}", wanted)
    together = theirs["together"]["runs_per_s"]
    row("32 jobs at once, runs/s", f"{ours['together_per_s']:.1f}", f"DBOS {together}", "")
    if desk.embedded:
        graph = peer("langgraph")
        for name, own, key in (("One", "runs", "one_at_a_time"), ("32", "together", "together")):
            other = f"LangGraph {graph[key]['runs_per_s']}"
            row(f"{name} at a time, runs/s", f"{ours[f'{own}_per_s']:.1f}", other, "")
    latency = "{:.1f} / {:.1f}".format
    row(
        "Decision to tool start, p50 / p95 ms",
        latency(*ours["latency_ms"]),
        f"DBOS {latency(waits['p50_ms'], waits['p95_ms'])}",
        "" if desk.embedded else "≤ 1.3x",
    )
    early, late = ours["step_ms"]
    row(
        "A step at 1,000, against one at 10",
        f"{late / early:.2f}x ({late:.1f}, {early:.1f} ms)",
        "",
        "≤ 1.5x",
    )
    row(
        "Disk for a step with a 1 KB result",
        f"{ours['bytes_per_step'] / 1000:.1f} KB",
        "",
        "≤ 5 KB",
    )


def over_http(desk: Desk) -> None:
    """The desk runs as its own processes, with an HTTP tool. DBOS stays a library in one."""
    theirs = dbos(desk, "--runs", "1")["approve_to_tool"]
    desk.declare(loads.SETTINGS).start()
    ours = percentiles([ms for _ in range(5) for ms in loads.measure(desk, loads.idle)[0]])
    peers = f"DBOS {theirs['p50_ms']:.1f} / {theirs['p95_ms']:.1f}"
    row("The same over HTTP, p50 / p95 ms", "{:.1f} / {:.1f}".format(*ours), peers, "≤ 1.5x")


def has_no_run(desk: Desk, condition: str) -> bool:
    return not desk.sql(f"SELECT 1 FROM traces_run WHERE {condition} LIMIT 1")


def traces(desk: Desk) -> None:
    theirs = peer("phoenix")
    desk.start()
    time.sleep(5)
    server = psutil.Process(desk.web.pid)
    memory = sum(each.memory_info().rss for each in (server, *server.children(True))) / 1e6
    row("Idle memory, MB", round(memory), f"Phoenix {theirs['idle_rss_mb']}", "≤ ⅓")

    (bodies, _), began = spans.batches(SPANS), time.perf_counter()
    for body in bodies:
        desk.api(
            "POST", "/v1/traces", body, headers={"Content-Type": "application/x-protobuf"}
        ).raise_for_status()
    lacking = "spans_read < span_count OR indexed < step_count OR spans_indexed < span_count"
    for until, is_reached, target in (
        ("searchable", lambda: len(desk.search(spans.NEEDLE)) == 10, "≥ 10x"),
        ("also read and indexed", partial(has_no_run, desk, lacking), ""),
    ):
        eventually(is_reached)
        rate, peers = SPANS / (time.perf_counter() - began), theirs["ingest"]["spans_per_s"]
        row(f"OTLP spans/s until {until}", round(rate), f"Phoenix {peers}", target)
    rare = theirs["search"]["rare"]
    row(
        "Rare-word search, p50 / p95 ms",
        "{:.0f} / {:.0f}".format(*timed(desk, f"/runs/?q={spans.NEEDLE}")),
        f"Phoenix {rare['p50_ms']:.0f} / {rare['p95_ms']:.0f}",
        "≥ 10x faster",
    )

    desk.kill()
    began = time.perf_counter()
    desk.start().http.get("/login/").raise_for_status()
    row(
        "Restart to first page, s",
        f"{time.perf_counter() - began:.1f}",
        f"Phoenix {theirs['restart']['wall_s']}",
        "≤ ¼",
    )


def waiting_runs(desk: Desk) -> None:
    server = psutil.Process(desk.start().web.pid)
    time.sleep(2)
    threads = server.num_threads()
    desk.kill()
    inside(desk, "-c", QUEUE, "job", str(WAITING), "1")
    server = psutil.Process(desk.start().web.pid)
    eventually(partial(has_no_run, desk, "indexed < step_count"))
    assert desk.sql("SELECT count(*) FROM traces_run WHERE status = 'waiting'") == [(WAITING,)]
    busy = server.cpu_percent(20)
    added, (_, inbox_ms) = server.num_threads() - threads, timed(desk, "/approvals/")
    found = f"{added}; {busy:.1f}%; {inbox_ms:.0f} ms"
    row("10,000 waiting runs: added threads; idle CPU; inbox p95", found, "", "0; < 2%; ≤ 100 ms")


def workers(desk: Desk) -> None:
    answered = []

    def slowly(*_: object) -> Http:
        time.sleep(1)
        answered.append(time.perf_counter())
        return Http(completion("Done."))

    desk.outside.handlers["/slow/chat/completions"], rates = slowly, []
    for number in (1, 4):
        answered.clear()
        inside(desk, "-c", QUEUE, "slow", str(32 * number * 25), "0")
        for _ in range(number):
            desk.spawn("worker")
        while desk.sql("SELECT 1 FROM traces_run WHERE ended_at IS NULL LIMIT 1"):
            time.sleep(1)
        first, last = (len(answered) * share // 10 for share in (4, 9))  # once all have started
        rates.append((last - first) / (answered[last] - answered[first]))
        desk.kill()
    row(
        "A 1 s model, 1 → 4 workers",
        "{:.2f}x ({:.0f} → {:.0f} runs/s)".format(rates[1] / rates[0], *rates),
        "",
        "≥ 3.5x",
    )


def under_load(desk: Desk) -> None:
    print("\n| Under this | Decision to tool start | Halt | Also |\n|---|---|---|---|")
    loads.report(desk, row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="such as sqlite, postgres or postgres.workers")
    only = parser.parse_args().only
    parts = {
        "sqlite": [standard_job, over_http, traces, waiting_runs, under_load],
        "postgres": [standard_job, over_http, workers, under_load],
    }
    with running_servers() as servers, Outside() as outside:
        for database, listed in parts.items():
            print(f"\n| On {database} | AgentDesk | Peer | Target |\n|---|---|---|---|")
            for part in (p for p in listed if f"{database}.{p.__name__}".startswith(only)):
                with scratch(servers if database == "postgres" else None, outside) as desk:
                    part(desk)


if __name__ == "__main__":
    main()
