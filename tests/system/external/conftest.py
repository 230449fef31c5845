"""A desk for agents that run elsewhere."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentdesk.client import Desk
from tests.harness.basics import eventually
from tests.harness.elsewhere import SETTINGS


@pytest.fixture
def own_desk(open_desk, database):
    with open_desk(database, SETTINGS) as desk:
        yield desk


@pytest.fixture(scope="package")
def desk(open_desk):
    with open_desk("sqlite", SETTINGS) as desk:
        yield desk.start()


@pytest.fixture
def client(desk):
    return Desk(desk.url, desk.tokens["agent"])


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.fixture
def next_request(desk):
    """Call it for the first request since the test began that it has not given yet."""
    seen = {request["id"] for request in desk.list("/approvals")}

    def look():
        new = [r for r in desk.list("/approvals", status="pending") if r["id"] not in seen]
        return new and (seen.add(new[-1]["id"]) or new[-1])

    return lambda: eventually(look, "a request")
