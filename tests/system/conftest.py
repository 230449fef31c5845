"""Desks as real processes. A test runs embedded on SQLite, and on PostgreSQL with Redis."""

from contextlib import ExitStack, contextmanager

import pytest

from tests.harness.desk import Desk, Template


@pytest.fixture(scope="session")
def open_desk(servers, tmp_path_factory, outside):
    """Whatever a test did, its desk must end with an intact chain and nothing odd in its log."""
    templates = {}

    @contextmanager
    def opened(database, settings=None):
        if database not in templates:
            running = servers() if database == "postgres" else None
            templates[database] = Template(tmp_path_factory.mktemp("template"), running)
        with Desk(tmp_path_factory.mktemp("desk")) as desk:
            templates[database].furnish(desk, outside, settings)
            yield desk
            assert "Traceback" not in desk.output, desk.output
            assert outside.complaints == []
            assert desk.may_be_broken or desk.command("audit", "verify").returncode == 0

    return opened


@pytest.fixture(scope="session")
def shared_desks(open_desk):
    desks = {}
    with ExitStack() as stack:

        def shared(database):
            if database not in desks:
                desks[database] = stack.enter_context(open_desk(database)).start()
            return desks[database]

        yield shared


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture
def desk(shared_desks, database):
    """A running desk, shared with other tests. Leave its settings and processes alone."""
    return shared_desks(database)


@pytest.fixture
def own_desk(open_desk, database):
    """A desk for one test, not yet started."""
    with open_desk(database) as desk:
        yield desk
