# /// script
# requires-python = ">=3.11"
# dependencies = ["dbos==3.9.0", "sqlalchemy==2.1.10", "psycopg[binary]==3.3.11"]
# ///
"""Time a scripted approval agent on DBOS Transact.

    uv run dbos_peer.py [--postgres URL]

Prints one JSON object. The standard job is: read tool, risky tool (pauses with
set_event + recv), approval through DBOSClient.send, final answer. A "step" is
one model turn plus one tool call (two DBOS steps). CPU seconds are this
process's only. With --postgres, scratch databases are created on that server
and dropped afterwards.
"""

import argparse
import contextlib
import json
import math
import os
import random
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from dbos import DBOS, DBOSClient, SetWorkflowID

STANDARD = ["read", "risky"]
FAST_POLL = 0.01  # DBOS's default is 1 s; PostgreSQL uses LISTEN/NOTIFY instead

# Probes for the harness. The agent's own state is all in the DBOS database.
paused = defaultdict(threading.Event)
tool_began = {}


@DBOS.step()
def model(messages, plan):
    turn = len(messages) // 2
    if turn == len(plan):
        return {"role": "assistant", "content": "final: " + messages[-1]["content"][:8]}
    return {
        "role": "assistant",
        "call": {"name": plan[turn], "args": {"n": turn}, "id": f"call{turn}"},
    }


@DBOS.step()
def read_tool():
    return random.randbytes(512).hex()


@DBOS.step()
def risky_tool(ledger, run):
    tool_began[run] = time.perf_counter()
    with Path(ledger).open("a") as file:
        file.write(run + "\n")
    return "executed"


@DBOS.workflow()
def agent(plan, ledger, topic, patience):
    run, messages = DBOS.workflow_id, [{"role": "user", "content": "do the job"}]
    while call := (reply := model(messages, plan)).get("call"):
        if call["name"] == "read":
            result = read_tool()
        else:
            DBOS.set_event("pending", call)
            paused[run].set()
            approved = DBOS.recv(topic or call["id"], timeout_seconds=patience) == "approve"
            result = risky_tool(ledger, run) if approved else "rejected"
        messages += [reply, {"role": "tool", "content": result}]
    return reply["content"]


class Store:
    """A scratch system database and the risky tool's ledger file."""

    def __init__(self, folder, server):
        self.name = "peer_" + uuid.uuid4().hex
        self.folder, self.server = Path(folder), server
        self.url = (
            urlsplit(server)._replace(path="/" + self.name).geturl()
            if server
            else f"sqlite:///{folder}/db.sqlite"
        )
        self.ledger = self.folder / "ledger.txt"
        self.ledger.touch()

    def admin(self, sql):
        with psycopg.connect(self.server, autocommit=True) as conn:
            cursor = conn.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None


@contextlib.contextmanager
def scratch(server):
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder, server)
        if server:
            store.admin(f"create database {store.name}")
        try:
            yield store
        finally:
            if server:
                store.admin(f"drop database {store.name} with (force)")


@contextlib.contextmanager
def worker(store, poll=None):
    """Launch DBOS in this process; yield a client such as a web process would hold."""
    config = {
        "name": "peer",
        "system_database_url": store.url,
        "application_version": "1",
        "log_level": "ERROR",
        "enable_otlp": False,
    }
    if poll:
        config["notification_listener_polling_interval_sec"] = poll
    DBOS(config=config)
    DBOS.launch()
    client = DBOSClient(system_database_url=store.url)
    try:
        yield client
    finally:
        client.destroy()
        DBOS.destroy()


def start(store, plan=STANDARD, topic=None, patience=600, run=None):
    """Start a run and return its handle once it asks for approval."""
    run = run or uuid.uuid4().hex
    asked = paused[run]
    with SetWorkflowID(run):
        handle = DBOS.start_workflow(agent, plan, str(store.ledger), topic, patience)
    assert "risky" not in plan or asked.wait(60)
    return handle


def finish(client, handle):
    """Approve a standard job; return seconds from approval to tool start."""
    approved = time.perf_counter()
    client.send(handle.workflow_id, "approve", "call1")
    assert handle.get_result() == "final: executed"
    return tool_began[handle.workflow_id] - approved


@contextlib.contextmanager
def timed():
    took, wall, cpu = {}, time.perf_counter(), time.process_time()
    yield took
    took.update(
        wall_s=round(time.perf_counter() - wall, 4), cpu_s=round(time.process_time() - cpu, 4)
    )


def percentiles(seconds):
    ranked = sorted(seconds)
    return {"n": len(ranked)} | {
        f"p{p}_ms": round(1000 * ranked[math.ceil(len(ranked) * p / 100) - 1], 2) for p in (50, 95)
    }


def latency(store, client, samples, spread):
    """Approve runs that are already waiting, at a random phase of the poll."""
    waits = []
    for _ in range(samples):
        handle = start(store)
        time.sleep(0.05 + random.uniform(0, spread))
        waits.append(finish(client, handle))
    return percentiles(waits)


def speed(args):
    report = {}
    poll = None if args.postgres else FAST_POLL
    with scratch(args.postgres) as store, worker(store, poll) as client:
        finish(client, start(store))  # warm-up
        with timed() as took:
            for _ in range(args.runs):
                finish(client, start(store))
        assert len(store.ledger.read_text().split()) == args.runs + 1
        report["one_at_a_time"] = took | {
            "runs": args.runs,
            "poll_s": poll,
            "runs_per_s": round(args.runs / took["wall_s"], 1),
        }
        report["approve_to_tool"] = latency(store, client, 100, FAST_POLL) | {"poll_s": poll}
        with ThreadPoolExecutor(32) as pool, timed() as took:
            list(pool.map(lambda _: finish(client, start(store)), range(args.runs * 8 // 5)))
        report["together"] = {"runs_per_s": round(args.runs * 8 // 5 / took["wall_s"], 1)}
    return report


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--postgres", metavar="URL", help="a scratch server (default: SQLite)")
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    report = {
        "versions": {"dbos": version("dbos")},
        "store": "postgres" if args.postgres else "sqlite",
    }
    print(
        json.dumps(report | speed(args) | {"load_average": round(os.getloadavg()[0], 2)}, indent=1)
    )


if __name__ == "__main__":
    main()
