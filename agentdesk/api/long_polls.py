"""Long polls and streams. One thread watches the database for all, so none holds a connection."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from django.db import DatabaseError, connection
from django.db.models import F, TextField
from django.db.models.expressions import Combinable
from django.db.models.functions import Concat, Length

from agentdesk.runtime import leases
from traces.lifecycle.work import committed
from traces.models import Call, Run

logger = logging.getLogger(__name__)
# A view puts the arguments of `changed` under this key of `request.META`. Its answer is then thrown
# away, and it is asked once more after the wait. A stream does the same to wait between two chunks.
WAIT = "agentdesk.wait"
Watched = type[Run] | type[Call]
# A wait watches one of these signs of its row. The second changes with all that a stream tells.
STATUS = F("status")
PROGRESS = Concat("step_count", "status", "paused_for", Length("draft"), output_field=TextField())


class _Watch(NamedTuple):
    model: Watched
    sign: Combinable
    id: str
    seen: str
    wake: Callable[[], object]


_watches: dict[object, _Watch] = {}
closed = threading.Event()  # The server is stopping, and holds no request any longer.


async def changed(
    model: Watched, id: str, seen: str, seconds: float, sign: Combinable = STATUS
) -> None:
    """Wait until the row's `sign` is no longer as it was `seen`, or for at most `seconds`."""
    if closed.is_set():
        return
    _start_watching()
    event = asyncio.Event()
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, event.set)
    _watches[event] = _Watch(model, sign, id, seen, wake)
    committed.set()
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), seconds)
    finally:
        del _watches[event]


def close() -> None:
    """End every wait, so that each client gets its answer before the server stops."""
    closed.set()
    for watch in list(_watches.values()):
        watch.wake()


@cache
def _start_watching() -> None:
    threading.Thread(target=_watch, name="watcher", daemon=True).start()


def _watch() -> None:
    while True:
        committed.wait(0.02 if _watches else None)  # Other processes' commits must be polled for.
        committed.clear()
        if not (watches := list(_watches.values())):
            continue
        try:
            _wake_changed(watches)
            leases.release_connection()
        except DatabaseError as error:
            logger.warning("Could not look for changes: %s", error)
            connection.close()
            time.sleep(1)
        # Many watches make each look costly, so look less.
        time.sleep(0.002 + len(watches) / 2_000)


def _wake_changed(watches: list[_Watch]) -> None:
    for model, sign in {(watch.model, watch.sign) for watch in watches}:
        alike = [watch for watch in watches if watch.model is model and watch.sign is sign]
        rows = model.objects.filter(pk__in={watch.id for watch in alike})
        now = dict(rows.values_list("id", sign))
        for watch in alike:
            if now.get(watch.id) != watch.seen:
                watch.wake()
