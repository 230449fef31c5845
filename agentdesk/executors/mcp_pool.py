"""The MCP sessions that this process keeps open. It loads no SDK, so a worker can always ask."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from agentdesk.config import McpServer
from agentdesk.executors.outcome import Busy

MAX_IN_FLIGHT = 8  # so that a server which hangs cannot take all of a worker's threads
Key = tuple[str, str]  # a server's name, and the run whose session it is, or "" for all


class Pooled:
    def __init__(self, name: str, server: McpServer) -> None:
        self.id, self.name, self.server = uuid.uuid4().hex, name, server
        self.users, self.used_at = 0, time.monotonic()
        self.retired = False  # It takes no more calls, and is closed once its last has ended.

    def close(self) -> None:
        raise NotImplementedError


Session = TypeVar("Session", bound=Pooled)
_in_flight = Counter[str]()
_sessions: dict[Key, Pooled] = {}
_lock = threading.Lock()


@contextmanager
def borrow(kind: type[Session], key: Key, server: McpServer) -> Iterator[Session]:
    name = key[0]
    with _lock:
        if _in_flight[name] >= MAX_IN_FLIGHT:
            raise Busy
        _in_flight[name] += 1
        session = _sessions.get(key)
        if not isinstance(session, kind) or session.retired or session.server != server:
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
    """For each run's session that no call is using, the seconds since one did."""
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
