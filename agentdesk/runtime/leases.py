"""Telling the other workers that this one is still alive while it waits for the outside.

A lease is a row's `due_at`, pushed forward for as long as the wait lasts. When a worker dies or
freezes, the time passes, the row falls due, and the sweep hands it to another.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

from agentdesk.runtime.in_force import Settings
from traces.fields import new_id
from traces.models import Call, Run


@dataclass(eq=False)
class _Lease:
    model: type[Run] | type[Call]
    fence: dict[str, object]
    renewed: float


WORKER = new_id("worker")  # this process, and the name of its own queue
_held: set[_Lease] = set()


def lapse_time(settings: Settings) -> datetime:
    return timezone.now() + timedelta(seconds=settings.config.server.lease_s)


def backoff_s(failures: int) -> float:
    return min(2.0 ** (failures - 1), 60)


@contextmanager
def holding(model: type[Run] | type[Call], **fence: object) -> Iterator[None]:
    """Renew the lease during the block, for as long as its row still has those values."""
    _held.add(lease := _Lease(model, fence, time.monotonic()))
    try:
        yield
    finally:
        _held.remove(lease)


def renew_all(settings: Settings) -> None:
    for lease in list(_held):
        if time.monotonic() - lease.renewed > settings.config.server.lease_s / 4:
            lease.model.objects.filter(**lease.fence).update(due_at=lapse_time(settings))
            lease.renewed = time.monotonic()


def is_held(row: Run | Call) -> bool:
    """Whether this very process is working on it."""
    return any(lease.fence["pk"] == row.pk for lease in list(_held))


def any_held() -> bool:
    return bool(_held)


def release_connection() -> None:
    """Call before a wait. A pooled connection goes back; SQLite's costs nothing to keep."""
    if connection.vendor != "sqlite":
        connection.close()
