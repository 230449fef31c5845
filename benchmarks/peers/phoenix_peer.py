# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "arize-phoenix==20.26.1",
#   # As in Phoenix's own `container` extra; it fails on import with OpenTelemetry 1.46.
#   "opentelemetry-sdk==1.45.0",
#   "opentelemetry-proto==1.45.0",
#   "opentelemetry-exporter-otlp==1.45.0",
#   "opentelemetry-instrumentation==0.66b0",
#   "psutil==7.2.2",
# ]
# ///
"""Time Arize Phoenix (default SQLite store): start-up, memory, ingest, search.

    uv run phoenix_peer.py [--spans 10000]

Prints one JSON object. Linux only; needs `unshare` and `ip`. Phoenix's gRPC
listener binds [::] whatever PHOENIX_HOST says, so the launcher below leaves it
unstarted (only OTLP/HTTP is measured), and the whole script runs in a network
namespace of its own that holds nothing but loopback.
"""

import argparse
import base64
import contextlib
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from importlib.metadata import version
from pathlib import Path

import psutil
from spans import NEEDLE, batches

PORT = 25461
BASE = f"http://127.0.0.1:{PORT}"
PROJECT = base64.b64encode(b"Project:1").decode()  # the default project
SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": str(PORT),
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}
LAUNCHER = """
from phoenix.server.grpc_server import GrpcServer
async def stay_off(self): pass
GrpcServer.__aenter__ = stay_off
from phoenix.server.main import main
main()
"""
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def isolate():
    """Re-run this script in a loopback-only network namespace."""
    if "PEER_ISOLATED" not in os.environ:
        flags = ["--net"] if os.geteuid() == 0 else ["--net", "--map-root-user"]
        os.execvpe(
            "unshare",
            ["unshare", *flags, sys.executable, *sys.argv],
            os.environ | {"PEER_ISOLATED": "1"},
        )
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to start Phoenix: this namespace has interfaces besides loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def request(path, body=None, content_type="application/json"):
    with HTTP.open(
        urllib.request.Request(BASE + path, body, {"Content-Type": content_type}), timeout=120
    ) as reply:
        return reply.read()


def project(fields):
    query = f'{{ node(id: "{PROJECT}") {{ ... on Project {{ {fields} }} }} }}'
    reply = json.loads(request("/graphql", json.dumps({"query": query}).encode()))
    assert not reply.get("errors"), reply
    return reply["data"]["node"]


def cpu(process):
    return sum(process.cpu_times()[:4])


def rss_mb(process):
    return round(sum(p.memory_info().rss for p in [process, *process.children(True)]) / 1e6)


@contextlib.contextmanager
def phoenix(folder):
    """Yield the server process and its time to the first 200 on `/`."""
    env = {"PATH": os.environ["PATH"], "HOME": folder, "PHOENIX_WORKING_DIR": folder} | SETTINGS
    log, began = Path(folder, "server.log"), time.perf_counter()
    with log.open("w") as out:
        server = psutil.Popen(
            [sys.executable, "-c", LAUNCHER, "serve"], env=env, cwd=folder, stdout=out, stderr=out
        )
    try:
        while True:
            assert server.poll() is None and time.perf_counter() - began < 180, log.read_text()
            with contextlib.suppress(OSError):
                request("/")
                break
            time.sleep(0.05)
        took = {"wall_s": round(time.perf_counter() - began, 2), "cpu_s": round(cpu(server), 2)}
        sockets = [
            c.laddr for c in psutil.net_connections("inet") if c.status in ("LISTEN", "NONE")
        ]
        assert all(address.ip == "127.0.0.1" for address in sockets), sockets
        yield server, took | {"listeners": [f"{a.ip}:{a.port}" for a in sockets]}
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            server.terminate()
        try:
            server.wait(20)
        except psutil.TimeoutExpired:
            server.kill()
            server.wait()


def ingest(server, bodies, total):
    began, used, refused = time.perf_counter(), cpu(server), 0
    for body in bodies:
        while True:
            try:
                request("/v1/traces", body, "application/x-protobuf")
                break
            except urllib.error.HTTPError as error:
                if error.code not in (429, 503):
                    raise
                refused += 1  # the queue is full: wait, as an OTLP client would
                time.sleep(1)
    accepted = time.perf_counter() - began
    visible = count = project("recordCount")["recordCount"]
    while count < total:
        assert time.perf_counter() - began < 900, f"only {count} spans became queryable"
        time.sleep(2)  # rarely, so that polling does not slow the inserts
        count = project("recordCount")["recordCount"]
    wall = time.perf_counter() - began
    return {
        "spans": total,
        "all_accepted_s": round(accepted, 2),
        "queryable_when_all_accepted": visible,
        "all_queryable_s": round(wall, 2),
        "spans_per_s": round(total / wall),
        "server_cpu_s": round(cpu(server) - used, 2),
        "refused_batches": refused,
        "rss_mb_after": rss_mb(server),
    }


def search(server, text, repeats=20):
    """The first 50 matching spans, newest first, through the GraphQL API the UI uses."""
    condition = json.dumps(f"'{text}' in input.value or '{text}' in output.value" if text else "")
    fields = f"spans(first: 50, sort: {{col: startTime, dir: desc}}, filterCondition: {condition}) {{ edges {{ node {{ id name }} }} }}"
    times, used = [], cpu(server)
    for _ in range(repeats):
        began = time.perf_counter()
        hits = len(project(fields)["spans"]["edges"])
        times.append(time.perf_counter() - began)
    times.sort()
    return {
        "hits": hits,
        "n": repeats,
        "server_cpu_ms": round(1000 * (cpu(server) - used) / repeats),
    } | {f"p{p}_ms": round(1000 * times[math.ceil(repeats * p / 100) - 1], 1) for p in (50, 95)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--spans", type=int, default=10_000, help="a multiple of 100")
    args = parser.parse_args()
    isolate()
    report = {"versions": {"arize-phoenix": version("arize-phoenix")}}
    bodies, common = batches(args.spans)
    with tempfile.TemporaryDirectory() as folder:
        with phoenix(folder) as (server, report["first_start_empty_db"]):
            time.sleep(5)
            report["idle_rss_mb"] = rss_mb(server)
            report["ingest"] = ingest(server, bodies, args.spans)
            terms = {"rare": NEEDLE, "absent": "zqabsent0000", "common": common, "no_filter": ""}
            report["search"] = {name: search(server, text) for name, text in terms.items()}
            assert report["search"]["rare"]["hits"] == 10
        report["db_bytes"] = sum(p.stat().st_size for p in Path(folder).glob("phoenix.db*"))
        with phoenix(folder) as (_, report["restart"]):
            pass
    print(json.dumps(report | {"load_average": round(os.getloadavg()[0], 2)}, indent=1))


if __name__ == "__main__":
    main()
