"""What the benchmarks share: a scratch desk, a real server, and timing its pages."""

import argparse
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx2

from agentdesk.cli import startup

MANAGE = Path(__file__).parents[1] / "manage.py"


@contextmanager
def scratch_desk(description: str, noun: str) -> Iterator[int]:
    """Opens a desk in this process, and gives the size that was asked for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(f"--{noun}", dest="size", type=int, default=1_000_000)
    parser.add_argument("--postgres", metavar="URL", help="a database to fill; else SQLite")
    parser.add_argument("--home", help="keep the desk here, to measure it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(options.home or folder)
        home.mkdir(exist_ok=True)
        (home / "agentdesk.toml").touch()
        os.environ.update(
            AGENTDESK_HOME=str(home),
            DATABASE_URL=options.postgres or "",
            REDIS_URL="",
        )
        startup.load_django()
        startup.migrate()
        yield options.size


def percentiles(values: Sequence[float]) -> list[float]:
    """The median and the 95th."""
    return [sorted(values)[math.ceil(len(values) * share) - 1] for share in (0.5, 0.95)]


def time_pages(groups: dict[str, Sequence[str]]) -> None:
    """Fetch each address from a real server, one at a time, and print a table in Markdown."""
    from django.db import connection, reset_queries
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from agentdesk.accounts.models import User

    inside = Client(headers={"host": "localhost"})
    admin = User.objects.get_or_create(username="admin", role="admin")[0]
    inside.force_login(admin, "django.contrib.auth.backends.ModelBackend")
    cookies = {"sessionid": inside.cookies["sessionid"].value}
    print("| Page | Requests | p50 ms | p95 ms | Queries |\n|---|---|---|---|---|")
    with _server() as address, httpx2.Client(base_url=address, cookies=cookies, timeout=120) as web:
        for name, paths in groups.items():
            web.get(paths[0]).raise_for_status()  # compiles the templates
            times, queries = [], set()
            for path in paths:
                began = time.perf_counter()
                web.get(path).raise_for_status()
                times.append((time.perf_counter() - began) * 1000)
            for path in dict.fromkeys(paths):
                reset_queries()  # A full log would count none.
                with CaptureQueriesContext(connection) as captured:
                    inside.get(path)
                queries.add(len(captured))
            counted = " to ".join(map(str, sorted({min(queries), max(queries)})))
            p50, p95 = percentiles(times)
            print(f"| {name} | {len(times)} | {p50:.0f} | {p95:.0f} | {counted} |", flush=True)


@contextmanager
def _server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, str(MANAGE), "serve", "--port", str(port)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as server:
        try:
            assert server.stdout and server.stdout.readline(), "the server did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
