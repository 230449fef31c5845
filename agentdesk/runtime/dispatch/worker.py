"""A Celery worker with its sweep, as threads of the current process."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from celery.worker import state
from django.db import DatabaseError, OperationalError, connection, transaction
from django.db.models import Q
from django.utils import timezone

from agentdesk.celery import app
from agentdesk.executors import mcp_pool
from agentdesk.runtime import capacity, leases
from agentdesk.runtime.dispatch.sweep import Sweep
from agentdesk.runtime.gate import execution
from agentdesk.runtime.models import Heartbeat
from agentdesk.runtime.outbox import Courier
from agentdesk.runtime.upkeep import Upkeep
from traces import priority
from traces.priority import Priority
from traces.search import index
from traces.text import count

logger = logging.getLogger(__name__)

# Sixteen threads are left over, to look at rows for which there is no place.
_THREADS = 3 * (capacity.PLACES + capacity.SPARE_PLACES) + 16
_GRACE_S = 10
_BEAT_EVERY_S = 10
_SWEEP_EVERY_S = 0.5
_RENEW_EVERY_S = 0.25
_INDEX_EVERY_S = _UPKEEP_EVERY_S = 2


@contextmanager
def running(*chores: Callable[[], None]) -> Iterator[None]:
    """On the way out, this waits for the work in hand. The caller then ends the process.

    `chores` are further jobs, which are done as often as the sweep.
    """
    name = leases.WORKER
    worker = app.WorkController(
        queues=[app.conf.task_default_queue, name],
        pool="threads",
        concurrency=_THREADS,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    stopping, stopped = threading.Event(), threading.Event()
    (consumer := threading.Thread(target=worker.start, name="celery", daemon=True)).start()
    # Each job has its own thread outside the task pool, so that no backlog can hold it up.
    frequent: list[Callable[[], None]] = [Sweep(name), Courier(), *chores]
    for chore in frequent:
        _repeat(chore, _SWEEP_EVERY_S, until=stopping)
    _repeat(index.keep_up, _INDEX_EVERY_S, Priority.BULK, until=stopping)
    _repeat(Upkeep(), _UPKEEP_EVERY_S, Priority.BULK, until=stopping)
    _repeat(execution.close_idle, _UPKEEP_EVERY_S, until=stopping)
    _beat(name)
    _repeat(lambda: _beat(name) if consumer.is_alive() else None, _BEAT_EVERY_S, until=stopping)
    _repeat(leases.renew_all, _RENEW_EVERY_S, Priority.GATE, until=stopped)
    try:
        yield
    finally:
        stopping.set()
        capacity.closed.set()
        state.should_stop = 0  # Celery has no public way to stop a worker in another thread.
        with suppress(KeyboardInterrupt):  # A second signal ends the wait.
            _let_finish()
        stopped.set()
        mcp_pool.close_all()
        with suppress(DatabaseError):
            Heartbeat.objects.filter(pk=name).delete()


def _let_finish() -> None:
    """A claimed call gets its whole time-out. A turn gets less, since it can be taken again."""
    grace = timedelta(seconds=_GRACE_S)
    until = timezone.now() + grace
    if running := leases.deadlines():
        last = max(running).isoformat(timespec="seconds")
        logger.warning(
            "Waiting for %s to end, at the latest by %s", count(len(running), "call"), last
        )
    while any((capacity.TURNS, capacity.CALLS, capacity.APPROVED_CALLS)):
        deadlines = (deadline + grace for deadline in leases.deadlines())
        if timezone.now() > max([until, *deadlines]):
            return
        time.sleep(0.05)


def _beat(name: str) -> None:
    now = timezone.now()
    with transaction.atomic():
        Heartbeat.objects.filter(Q(pk=name) | Q(until__lt=now)).delete()
        Heartbeat.objects.create(worker=name, until=now + timedelta(seconds=3 * _BEAT_EVERY_S))


def _repeat(
    job: Callable[[], None],
    every_s: float,
    rank: Priority = Priority.USUAL,
    *,
    until: threading.Event,
) -> None:
    def repeat() -> None:
        while not until.is_set():
            try:
                with priority.of(rank):
                    job()
                leases.release_connection()
            except OperationalError as error:
                logger.warning("A periodic job could not use the database: %s", error)
                connection.close()
            except Exception:
                logger.exception("A periodic job failed, and will be tried again")
                connection.close()
            until.wait(every_s)

    threading.Thread(target=repeat, daemon=True).start()
