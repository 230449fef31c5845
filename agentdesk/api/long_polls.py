"""Long polls. One thread watches the database for all of them, so that none holds a connection."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from django.db import DatabaseError, connection

from agentdesk.runtime import leases
from traces.lifecycle.work import committed
from traces.models import Call, Run

logger = logging.getLogger(__name__)
# A view puts the arguments of `changed` under this key of `request.META`. Its answer is then thrown
# away, and it is asked once more after the wait.
WAIT = "agentdesk.wait"
Watched = type[Run] | type[Call]
_watches: dict[object, tuple[Watched, str, str, Callable[[], object]]] = {}
closed = threading.Event()  # The server is stopping, and holds no request any longer.


async def changed(model: Watched, id: str, status: str, seconds: float) -> None:
    """Wait until the row no longer has this status, or for at most `seconds`."""
    if closed.is_set():
        return
    _start_watching()
    event = asyncio.Event()
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, event.set)
    _watches[event] = (model, id, status, wake)
    committed.set()
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), seconds)
    finally:
        del _watches[event]


def close() -> None:
    """End every wait, so that each client gets its answer before the server stops."""
    closed.set()
    for *_, wake in list(_watches.values()):
        wake()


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
            for model in {watch[0] for watch in watches}:
                rows = model.objects.filter(pk__in=[id for of, id, *_ in watches if of is model])
                statuses = dict(rows.values_list("id", "status"))
                for of, id, status, wake in watches:
                    if of is model and statuses.get(id) != status:
                        wake()
            leases.release_connection()
        except DatabaseError as error:
            logger.warning("Could not look for changes: %s", error)
            connection.close()
            time.sleep(1)
        # Many watches make each look costly, so look less.
        time.sleep(0.002 + len(watches) / 2_000)
