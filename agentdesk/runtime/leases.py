"""Telling the other workers that this one is still alive while it waits for the outside.

A lease is a row's `due_at`, pushed forward for as long as the wait lasts. When a worker dies or
freezes, the time passes, the row falls due, and the sweep hands it to another.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime.in_force import Settings
from traces.models import Call, Run

_held: dict[object, QuerySet[Run] | QuerySet[Call]] = {}


def lapse_time(settings: Settings) -> datetime:
    return timezone.now() + timedelta(seconds=settings.config.server.lease_s)


def backoff_s(failures: int) -> float:
    return min(2.0 ** (failures - 1), 60)


@contextmanager
def holding(fenced_row: QuerySet[Run] | QuerySet[Call]) -> Iterator[None]:
    """Renew the lease during the block, for as long as the query still matches its row."""
    _held[key := object()] = fenced_row
    try:
        yield
    finally:
        del _held[key]


def renew_all(settings: Settings) -> None:
    lapse = lapse_time(settings)
    aging = lapse - timedelta(seconds=settings.config.server.lease_s / 4)
    for row in list(_held.values()):
        if row.filter(due_at__lt=aging).exists():
            row.update(due_at=lapse)


def any_held() -> bool:
    return bool(_held)


def release_connection() -> None:
    """Call before a wait. A pooled connection goes back; SQLite's costs nothing to keep."""
    if connection.vendor != "sqlite":
        connection.close()
