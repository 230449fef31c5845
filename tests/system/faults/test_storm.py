"""L3 calls under a seeded storm of faults, judged by the ledger that the tool itself keeps.

A short round is played by default. `make faults` plays 1,000 calls and 100 faults on each database.
"""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from itertools import cycle, islice

import httpx2
import psutil
import redis

from tests.harness.basics import PATIENCE_S, eventually, free_port
from tests.harness.desk import Desk, Template
from tests.harness.outside import Http
from tests.harness.servers import running_servers
from tests.system.faults.tripwires import PLACES

CALLS, FAULTS = int(os.environ.get("STORM_CALLS", "40")), int(os.environ.get("STORM_FAULTS", "0"))
SEED = int(os.environ.get("STORM_SEED", "1"))
LEASE_S = 2
SETTINGS = f"""
[server]
lease_s = {LEASE_S}
[models.m]
provider = "scripted"
[[models.m.scenes]]
when = '(?P<n>.+)'
turns = [{{ calls = [{{ tool = "pay", arguments.n = "$n" }}] }}, {{ say = "Done." }}]
[agents.payer]
model = "m"
tools = ["pay"]
[tools.pay]
url = "$outside/ledger"
"""


class Storm:
    def __init__(self, desk, servers):
        self.desk, self.servers, self.dice = desk, servers, random.Random(SEED)
        self.ports = [desk.port] if desk.embedded else [desk.port, free_port()]
        commands = [("serve", "--port", port) for port in self.ports] + [("worker",)] * (
            0 if desk.embedded else 3
        )
        self.processes = [[command, desk.spawn(*command)] for command in commands]
        self.ledger, self.unapproved, self.sent, self.acknowledged, self.steps = (
            [],
            [],
            set(),
            {},
            {},
        )
        self.started, self.faults, self.calm = [], Counter(), threading.Event()

    def pay(self, path, headers, text):
        made = headers["AgentDesk-Call"]
        self.unapproved += [] if made in self.sent else [made]
        self.ledger.append((made, text))
        return Http()

    def api(self, method, path, body=None, by="operator", key="", **query):
        """As a careful client does: again and again, until there is an answer."""
        headers = {"Authorization": f"Bearer {self.desk.tokens[by]}", "Idempotency-Key": key}

        def attempt():
            url = f"http://127.0.0.1:{random.choice(self.ports)}/api/v1{path}"
            with suppress(httpx2.TransportError):
                response = self.desk.http.request(
                    method, url, json=body, params=query, headers=headers, timeout=10
                )
                return response.status_code < 500 and response

        return eventually(attempt, path)

    def work(self):
        """Start runs, approve most and reject some, and note all that the desk acknowledges."""
        while len(self.started) < CALLS or not self.calm.is_set():
            number = str(len(self.started))
            run = self.api("POST", "/runs", {"agent": "payer", "input": number}, key=number).json()
            self.started.append(run["id"])
            self.decide()
            earlier = self.started[-5:][0]  # which has probably ended by now
            self.steps[earlier] = self.api("GET", f"/runs/{earlier}/steps").json()["items"]
            time.sleep(0.05)

    def decide(self):
        for request in self.api("GET", "/approvals", status="pending").json()["items"]:
            decision = "reject" if int(request["arguments"]["n"]) % 10 == 9 else "approve"
            self.steps[request["run"]] = self.api("GET", f"/runs/{request['run']}/steps").json()[
                "items"
            ]
            self.sent |= {request["call"]} if decision == "approve" else set()
            body = {"decision": decision, "digest": request["digest"]}
            if self.api(
                "POST", f"/approvals/{request['id']}/decision", body, by="approver"
            ).is_success:
                self.acknowledged[request["call"]] = decision

    def rage(self):
        kinds = [*PLACES, "freeze", "full disk", "stop signal"]
        kinds += [] if self.desk.embedded else ["freeze redis", "freeze postgres"]
        kinds += [] if self.desk.embedded else ["flush redis", "restart redis", "restart postgres"]
        self.dice.shuffle(kinds)
        for kind in islice(cycle(kinds), FAULTS or len(kinds)):
            before = len(self.ledger)
            eventually(lambda before=before: self.revive() or len(self.ledger) > before, "progress")
            self.strike(kind)
            self.faults[kind] += 1
        self.revive()

    def strike(self, kind):
        if kind in PLACES:
            (self.desk.home / kind).touch()
            (killed,) = eventually(
                lambda: self.revive() or list(self.desk.home.glob("killed.*")), f"a death at {kind}"
            )
            pid = int(killed.suffix[1:])  # the next fault must not strike it as it dies
            eventually(lambda: self.revive() or all(p.pid != pid for _, p in self.processes))
            killed.unlink()
        elif kind == "freeze":
            (self.desk.home / f"{self.dice.choice(['claim', 'tool'])}.freeze").touch()
            (frozen,) = eventually(lambda: self.revive() or list(self.desk.home.glob("frozen.*")))
            time.sleep(LEASE_S + 1)  # it holds a lease, or is about to
            os.kill(int(frozen.suffix[1:]), signal.SIGCONT)
            frozen.unlink()
        elif kind.startswith("freeze "):
            with self.servers.frozen(kind.removeprefix("freeze ")):
                time.sleep(LEASE_S + 3)
        elif kind == "stop signal":
            self.api("GET", "/runs")
            (process := self.dice.choice(self.processes)[1]).terminate()
            process.wait(PATIENCE_S)
        elif kind == "full disk":
            self.fill_disk()
        elif kind == "flush redis":
            with redis.from_url(self.desk.variables["REDIS_URL"]) as broker:
                broker.flushall()
        else:  # neither gets to shut down cleanly
            name = kind.removeprefix("restart ")
            self.servers.stop(name, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
            self.servers.start(name)

    def fill_disk(self):
        """By a limit on the size of files, until a write has failed."""
        before = len(self.desk.output)

        def writers():
            if self.desk.embedded:
                return [self.processes[0][1].pid]
            return [
                p.pid for p in psutil.Process(self.servers.processes["postgres"].pid).children()
            ]

        self.revive()
        self.api("GET", "/runs")  # a server listens before it has finished starting
        if self.desk.embedded:  # whose own log cannot be written then either
            self.limit_files(*writers(), 0)
            body = {"agent": "payer", "input": "0"}
            assert self.desk.api("POST", "/runs", body, by="operator").status_code == 503
        else:
            for pid in (limited := writers()):
                self.limit_files(pid, 0)
            eventually(  # PostgreSQL either refuses a statement, or replaces all its processes
                lambda: "database" in self.desk.output[before:] or not {*limited} & {*writers()},
                "a write to fail",
            )
        for pid in writers():
            self.limit_files(pid, "unlimited")

    def limit_files(self, pid, limit):
        """As their owner, since even root may lack the right to do it to another's process."""
        with suppress(psutil.NoSuchProcess):
            ids = {
                "user": psutil.Process(pid).uids().real,
                "group": psutil.Process(pid).gids().real,
            }
            subprocess.run(
                ["prlimit", f"--pid={pid}", f"--fsize={limit}:"], capture_output=True, **ids
            )

    def revive(self):
        for entry in self.processes:
            if entry[1].poll() is not None:
                entry[1] = self.desk.spawn(*entry[0])

    def at_rest(self):
        self.revive()
        self.decide()
        busy = self.api("GET", "/runs", q="status:queued,running").json()["items"]
        return not busy and not self.api("GET", "/approvals", status="pending").json()["items"]


def test_nothing_runs_unapproved_or_twice_and_nothing_is_lost(database, outside, tmp_path_factory):
    with ExitStack() as stack:
        servers = stack.enter_context(running_servers()) if database == "postgres" else None
        desk = stack.enter_context(Desk(tmp_path_factory.mktemp("storm")))
        Template(tmp_path_factory.mktemp("template"), servers).furnish(desk, outside, SETTINGS)
        desk.secrets = {"FAULTS": str(desk.home)}
        storm = Storm(desk, servers)
        outside.handlers["/ledger"] = storm.pay
        with ThreadPoolExecutor() as pool:
            working = pool.submit(storm.work)
            try:
                storm.rage()
            finally:
                storm.calm.set()
            while not wait([working], 0.2).done:
                storm.revive()
            working.result()
        eventually(storm.at_rest, "every run to rest")

        ran = Counter(made for made, _ in storm.ledger)
        assert storm.unapproved == []
        assert set(ran.values()) == set(Counter(text for _, text in storm.ledger).values()) == {1}
        assert len(desk.list("/runs")) == len(set(storm.started))
        endings = Counter(judge(desk, storm, run, ran) for run in storm.started)
        verified = desk.command("audit", "reconcile")  # which verifies the chain first
        assert verified.returncode == 0, verified.stdout + verified.stderr
        assert endings["succeeded"] >= len(storm.started) * 0.6
        weathered = (
            f"{endings.total() - endings['never proposed']} L3 calls, {storm.faults.total()} faults"
        )
        print(f"\n{database}: {weathered}: {dict(endings)}")


def judge(desk, storm, run_id, ran):
    run, steps = desk.get(f"/runs/{run_id}"), desk.list(f"/runs/{run_id}/steps")
    seen = storm.steps.get(run_id, [])
    assert steps[: len(seen)] == seen
    if not (calls := desk.list(f"/runs/{run_id}/calls")):
        assert run["stop_reason"] == "worker_lost"
        return "never proposed"
    (made,) = calls
    decisions = [step["decision"] for step in steps if step["kind"] == "decision"]
    assert made["id"] not in storm.acknowledged or decisions == [storm.acknowledged[made["id"]]]
    assert (
        made["status"]
        in {"approve": ("succeeded", "unknown", "failed"), "reject": ("rejected",)}[decisions[0]]
    )
    assert made["status"] != "failed" or "its deadline had passed" in made["error"]["message"]
    ending = run["stop_reason"] or run["status"]
    assert ending in (["waiting"] if made["status"] == "unknown" else ["answered", "worker_lost"])
    assert made["status"] == "unknown" or (made["status"] == "succeeded") == (made["id"] in ran)
    return made["status"]
