"""The sample desk's folder, with the database that its tools act on."""

import json
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from agentdesk.settings_file import reader

DATABASE = "shop.sqlite3"
_DESK = Path(__file__).parent / "desk"
_TICKETS = "tickets (id INTEGER PRIMARY KEY, title TEXT, priority TEXT, details TEXT)"
_COLUMNS = "id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, created_at TEXT"
_STATUSES = {
    "orders": ["paid", "shipped", "refunded"],
    "sessions": ["active", "expired"],
    "events": ["sent", "failed"],
}
# This rule applies only while the history is made, so that a request expires at once.
_SHORT_FUSE = """
[[rules]]
name = "short-fuse"
tools = ["add_index"]
when = "args.column == 'status'"
expires_s = 0.5
"""


def furnish(folder: Path, model: str | None) -> None:
    shutil.copy(_DESK / "tools.py", folder)
    shutil.copy(_DESK / "runbook.md", folder)
    (folder / reader.FILE_NAME).write_text(_settings(model) + _SHORT_FUSE)
    dice, now = random.Random(0), datetime.now(UTC)
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        database.execute(f"CREATE TABLE {_TICKETS}")
        database.execute("CREATE TABLE refunds (order_number TEXT, amount INTEGER, card TEXT)")
        for table, statuses in _STATUSES.items():
            database.execute(f"CREATE TABLE {table} ({_COLUMNS})")
            ages = (timedelta(days=dice.uniform(0, 400)) for _ in range(20_000))
            rows = [
                (dice.randrange(5000), dice.choice(statuses), f"{now - age:%Y-%m-%d %H:%M:%S}")
                for age in ages
            ]
            database.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", rows)


def open_to_visitors(folder: Path, model: str | None) -> None:
    settings = _settings(model)
    if model:
        settings = settings.replace('model = "scripted"', 'model = "real"', 1)
    (folder / reader.FILE_NAME).write_text(settings)


def _settings(model: str | None) -> str:
    settings = (_DESK / reader.FILE_NAME).read_text().replace("$ticket_service", _ticket_service())
    settings += (_DESK / "script.toml").read_text()
    if model:
        name, _, url = model.partition("@")
        keys = {"provider": "openai-chat", "model": name, "base_url": url}
        settings += "\n[models.real]\n"
        settings += "".join(f"{key} = {json.dumps(text)}\n" for key, text in keys.items() if text)
    return settings


@cache
def _ticket_service() -> str:
    """Start a real service that is always unavailable, and return its address."""

    class Unavailable(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response_only(503)
            self.send_header("Retry-After", "1")  # With this header, a 503 means that nothing ran.
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Unavailable)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
