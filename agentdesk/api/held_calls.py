"""The calls whose callers hold a request open in this process.

One thread notes them all in the database, so the cost is one write a second however many wait.
"""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue

from django.db import DatabaseError, connection

from agentdesk.api import lanes
from approvals import waiters

logger = logging.getLogger(__name__)
# A view that waits puts the call's id under this key of `request.META`, if its caller is asking.
CALL = "agentdesk.held_call"
# A view that cannot yet tell whether a caller is still there puts a pause under this key. Its
# answer is then thrown away, and it is asked again after that many seconds.
AGAIN = "agentdesk.again"
_held: dict[object, str] = {}
_hung_up: SimpleQueue[str] = SimpleQueue()
_has_news = threading.Event()


@contextmanager
def holding(call_id: str | None) -> Iterator[None]:
    """The call's caller is waiting throughout the block, which is cancelled if it hangs up."""
    hold = object()
    if call_id:
        _start_noting()
        _held[hold] = call_id
    try:
        yield
    except asyncio.CancelledError:
        if _held.pop(hold, None) and call_id:
            _hung_up.put(call_id)
            _has_news.set()
        raise
    finally:
        _held.pop(hold, None)


@cache
def _start_noting() -> None:
    threading.Thread(target=_keep_noting, name="held calls", daemon=True).start()


def _keep_noting() -> None:
    while True:
        _has_news.wait(waiters.SEEN_EVERY.total_seconds())
        _has_news.clear()
        if _held or not _hung_up.empty():
            lanes.GATE.work_on(_note)


def _note() -> None:
    left = [_hung_up.get() for _ in range(_hung_up.qsize())]
    try:
        waiters.note(set(_held.copy().values()), left)
    except DatabaseError as error:
        logger.warning("Could not note which callers are waiting: %s", error)
        connection.close()
