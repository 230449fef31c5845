"""Telling the other workers that this one is still alive while it waits for the outside.

A lease is a row's `due_at`, pushed forward for as long as the wait lasts. When a worker dies or
freezes, the time passes, the row falls due, and the sweep hands it to another.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime import in_force
from agentdesk.runtime.in_force import Settings
from traces.fields import new_id
from traces.models import Call, Run
from traces.vocabulary import CallStatus


@dataclass(eq=False)
class _Lease:
    row: Run | Call
    renewed: float


WORKER = new_id("worker")  # This names the process, and also its own queue.
_held: set[_Lease] = set()


def lapse_time(settings: Settings) -> datetime:
    return timezone.now() + timedelta(seconds=settings.config.server.lease_s)


def backoff_s(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 6), 60)


def fenced(row: Run | Call) -> QuerySet[Any]:
    """The stored row, for as long as the lease that was taken with `row` is the current one."""
    if isinstance(row, Run):
        return Run.objects.filter(pk=row.pk, leased=True, epoch=row.epoch)
    return Call.objects.filter(pk=row.pk, status=CallStatus.RUNNING, attempts=row.attempts)


@contextmanager
def holding(row: Run | Call) -> Iterator[None]:
    """Have the lease renewed during the block."""
    _held.add(lease := _Lease(row, time.monotonic()))
    try:
        yield
    finally:
        _held.remove(lease)


def renew_all() -> None:
    if not _held:
        return
    settings = in_force.current()
    for lease in list(_held):
        if time.monotonic() - lease.renewed > settings.config.server.lease_s / 4:
            fenced(lease.row).update(due_at=lapse_time(settings))
            lease.renewed = time.monotonic()


def is_held(row: Run | Call) -> bool:
    """Whether this very process is working on the row."""
    return any(lease.row == row for lease in list(_held))


def deadlines() -> list[datetime]:
    """When the calls that this process is running will be stopped."""
    calls = (lease.row for lease in list(_held) if isinstance(lease.row, Call))
    return [call.deadline for call in calls if call.deadline]


def release_connection() -> None:
    """Call this before a wait. A pooled connection goes back; SQLite's costs nothing to keep."""
    if connection.vendor != "sqlite":
        connection.close()
