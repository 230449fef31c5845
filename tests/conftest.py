"""Each test that takes a `desk` has one of its own, in-process. `system/` has real ones instead.

The database is SQLite, in a file; with TEST_DATABASE=postgres it is PostgreSQL.
"""

import gc
import os
import shutil
from contextlib import ExitStack
from functools import cache
from unittest import mock

import hypothesis
import pytest
from django.db import connection
from django.test import override_settings

from agentdesk import state
from tests.harness import accounts
from tests.harness.databases import PostgresDatabases, SqliteFiles
from tests.harness.driver import SECRETS, STANDARD_HOME
from tests.harness.inprocess import InProcessDesk
from tests.harness.outside import Outside
from tests.harness.servers import running_servers
from traces.audit import processes

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# Importing the application has named its own settings, and xdist's workers would inherit those.
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"


@pytest.fixture(scope="session")
def outside():
    with Outside() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def servers():
    """Call it to get them: they start only if a test needs them."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(running_servers()))


def pytest_collection_modifyitems(config, items):
    """On PostgreSQL, only the tests that have an in-process desk have more to show."""
    if connection.vendor == "postgresql":
        without = [item for item in items if "blank_desk" not in item.fixturenames]
        config.hook.pytest_deselected(items=without)
        items[:] = [item for item in items if item not in without]


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection scans all the libraries that the tests import.


@pytest.fixture(scope="session")
def django_db_setup():
    """Every way in which pytest-django offers a database starts here."""
    pytest.fail(
        "Take the `desk` or `blank_desk` fixture in place of `django_db`, `db` or "
        "`transactional_db`. tests/harness/databases.py says why.",
        pytrace=False,
    )


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One folder for all in-process desks in turn, so that tools' processes can stay warm."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def template(servers, tmp_path_factory, django_db_blocker):
    """The databases to copy from, and the tokens and cookies of the accounts in them."""
    folder = tmp_path_factory.mktemp("template")
    on_sqlite = connection.vendor == "sqlite"
    databases = SqliteFiles(folder) if on_sqlite else PostgresDatabases(servers())
    with (
        mock.patch.dict(os.environ, AGENTDESK_HOME=str(folder)),
        override_settings(STATE_DIR=folder),
        django_db_blocker.unblock(),
        databases.template(),
    ):
        return databases, *accounts.add_all()


@pytest.fixture
def blank_desk(template, home, outside, settings, monkeypatch, django_db_blocker, caplog):
    """A desk with accounts and the standard files, whose settings `start()` puts in force.

    Whatever the test did, it must end with an intact chain and no exception in the log.
    """
    databases, tokens, cookies = template
    shutil.rmtree(home)
    shutil.copytree(STANDARD_HOME, home)
    monkeypatch.chdir(home)
    for name, value in (SECRETS | {"AGENTDESK_HOME": str(home)}).items():
        monkeypatch.setenv(name, value)
    state.create()
    settings.STATE_DIR, settings.SIGNING_KEY_FILE = state.folder(), state.signing_key_file()
    with (
        django_db_blocker.unblock(),
        databases.copy(state.folder()) as variables,
        InProcessDesk(home) as desk,
    ):
        desk.outside, desk.tokens, desk.cookies = outside, dict(tokens), dict(cookies)
        desk.variables = variables
        desk.settings_file.write_text(
            desk.settings_file.read_text().replace("$outside", outside.url)
        )
        yield desk
        assert [record for record in caplog.get_records("call") if record.exc_info] == []
        assert outside.complaints == []
        if not desk.may_be_broken:
            monkeypatch.setattr(processes, "CORES", 1)  # A short log is not worth two processes.
            assert desk.command("audit", "verify").returncode == 0


@pytest.fixture
def desk(blank_desk):
    return blank_desk.start()
