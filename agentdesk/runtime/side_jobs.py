"""What a worker does beside runs and calls: asking advisers, playing trials, importing uploads.

Each job is a row that falls due at `due_at`. Taking it counts an attempt and pushes that time
forward as a lease. Every later write is fenced by the attempt, so a worker that froze does no harm.
"""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Protocol, cast

from django.db import DatabaseError, connection
from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime import in_force, leases
from traces import priority
from traces.priority import Priority

logger = logging.getLogger(__name__)
_LONGEST_WAIT_S = 60


class Job(Protocol):
    pk: Any
    attempts: Any
    due_at: Any


def fenced(seen: Job) -> QuerySet[Any]:
    """The stored row, unless it has ended or was taken over since `seen` was leased."""
    rows: QuerySet[Any] = cast(Any, type(seen)).objects
    return rows.filter(pk=seen.pk, attempts=seen.attempts, due_at__isnull=False)


def lease(job: Job) -> bool:
    """Take a job that is due. Returns False if another worker was quicker."""
    untaken = fenced(job).filter(due_at=job.due_at)
    job.attempts, job.due_at = job.attempts + 1, leases.lapse_time(in_force.current())
    return bool(untaken.update(attempts=job.attempts, due_at=job.due_at))


def renew(job: Job) -> None:
    """Extend a lease that is half spent, unless the job has been put off meanwhile."""
    now, lapses = timezone.now(), leases.lapse_time(in_force.current())
    if job.due_at - now < (lapses - now) / 2:
        fenced(job).filter(due_at=job.due_at).update(due_at=lapses)
        job.due_at = lapses


def next_attempt_at(job: Job, retry_after_s: float) -> datetime:
    wait_s = min(max(leases.backoff_s(job.attempts), retry_after_s), _LONGEST_WAIT_S)
    return timezone.now() + timedelta(seconds=wait_s)


def thread_for(what: str, work: Callable[[], None]) -> threading.Thread:
    """If the work fails, its lease lapses, and the job is taken up again."""

    def guarded() -> None:
        try:
            with priority.of(Priority.BULK):
                work()
        except DatabaseError as error:
            logger.warning("%s could not use the database, and will be retried: %s", what, error)
        except Exception:
            logger.exception("%s failed", what)
        finally:
            connection.close()

    return threading.Thread(target=guarded, daemon=True)
