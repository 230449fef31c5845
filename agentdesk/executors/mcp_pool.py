"""The MCP sessions that this process keeps open. This module does not load the slow SDK."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agentdesk.config import McpServer
from agentdesk.executors.outcome import Busy

if TYPE_CHECKING:
    from agentdesk.executors.mcp_sessions import Session

MAX_IN_FLIGHT = 8  # A server that hangs must not take all of a worker's threads.
Key = tuple[str, str]  # A key names a server and a run, or "" for a shared session.
_in_flight = Counter[str]()
_sessions: dict[Key, "Session"] = {}
_lock = threading.Lock()


@contextmanager
def borrow(kind: type["Session"], key: Key, server: McpServer) -> Iterator["Session"]:
    name = key[0]
    with _lock:
        if _in_flight[name] >= MAX_IN_FLIGHT:
            raise Busy
        _in_flight[name] += 1
        session = _sessions.get(key)
        if session is None or session.retired or session.server != server:
            _retire(key)
            session = _sessions[key] = kind(name, server)
        session.users += 1
    try:
        yield session
    finally:
        with _lock:
            session.users, session.used_at = session.users - 1, time.monotonic()
            _in_flight[name] -= 1
            if session.retired and _sessions.get(key) is session:
                _retire(key)
            elif session.retired and not session.users:
                session.close()


def idle() -> dict[Key, float]:
    """Return how many seconds each run's unused session has been idle."""
    with _lock:
        unused = {key: each for key, each in _sessions.items() if key[1] and not each.users}
    return {key: time.monotonic() - each.used_at for key, each in unused.items()}


def close(key: Key) -> None:
    with _lock:
        _retire(key)


def close_all() -> None:
    for key in list(_sessions):
        close(key)


def _retire(key: Key) -> None:
    if session := _sessions.pop(key, None):
        session.retired = True
        if not session.users:
            session.close()
