"""Here, `desk` is the one that release 1 filled, a minute after it was stopped for the upgrade."""

import json
import os
import shutil
import socket
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import psycopg
import pytest
import time_machine
from django.db import connection
from django.test import override_settings

from agentdesk import state
from agentdesk.cli import startup
from tests.harness.databases import PostgresDatabases, SqliteFiles
from tests.harness.driver import Run
from tests.harness.outside import Script

FIXTURE = Path(__file__).parent / "release1"


@pytest.fixture(scope="session")
def release():
    """What `fill.py` kept, for the database under test."""
    folder = FIXTURE / connection.vendor
    facts = json.loads((folder / "facts.json").read_text())
    upgraded_at = datetime.fromisoformat(facts["stopped_at"]) + timedelta(minutes=1)
    return SimpleNamespace(folder=folder, upgraded_at=upgraded_at, **facts)


@pytest.fixture(scope="session")
def template(release, servers, tmp_path_factory, django_db_blocker):
    """The dump, migrated as any command of today's does it."""
    folder, dump = tmp_path_factory.mktemp("upgraded"), (release.folder / "dump.sql").read_text()
    on_sqlite = connection.vendor == "sqlite"
    databases = SqliteFiles(folder) if on_sqlite else PostgresDatabases(servers())
    with (
        mock.patch.dict(os.environ, AGENTDESK_HOME=str(folder)),
        override_settings(STATE_DIR=folder),
        time_machine.travel(release.upgraded_at),
        django_db_blocker.unblock(),
        databases.template(),
    ):
        if on_sqlite:
            with closing(sqlite3.connect(connection.settings_dict["NAME"])) as restoring:
                restoring.executescript(dump)
        else:
            with psycopg.connect(**connection.get_connection_params()) as restoring:
                restoring.execute(dump)
        startup.migrate()
    return databases, release.tokens, release.cookies


@pytest.fixture(autouse=True)
def _on_the_day_of_the_upgrade(release):
    with time_machine.travel(release.upgraded_at + timedelta(seconds=30)):
        yield


@pytest.fixture
def blank_desk(blank_desk, release, outside, settings, monkeypatch):
    """It has the old home and keys, and the settings that release 1 had put in force."""
    shutil.copytree(FIXTURE / "home", blank_desk.home, dirs_exist_ok=True)
    blank_desk.replace_settings(
        blank_desk.settings_file.read_text().replace("$outside", release.outside)
    )
    for name in ("secret_key", "signing_key.pem"):
        shutil.copy(release.folder / name, state.folder())
    settings.SECRET_KEY = state.secret_key()
    # Every test has the same run ids, so none may find the conversations that another one cached.
    monkeypatch.setattr("traces.history._remembered", {})

    # Approvals name the tools' old address, so that address must lead to today's loopback server.
    moved = {("127.0.0.1", urlsplit(release.outside).port): outside.server_address}
    connect = socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: connect(self, moved.get(to, to)))
    return blank_desk


@pytest.fixture
def runs(blank_desk, release, outside):
    """By their names in `history.py`. Their models and tools have new scripts."""
    found = {name: Run(blank_desk, run_id) for name, run_id in release.runs.items()}
    for run in found.values():
        key = blank_desk.get(run.path)["context"].get("script")
        run.script = outside.scripts[key] = Script([])
    return SimpleNamespace(**found)
