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
from agentdesk.runtime import capacity, drafts, leases
from agentdesk.runtime.dispatch.sweep import Sweep
from agentdesk.runtime.gate import execution
from agentdesk.runtime.models import Heartbeat
from agentdesk.runtime.outbox import Courier
from agentdesk.runtime.telemetry import variables
from agentdesk.runtime.upkeep import Upkeep
from traces import priority
from traces.importing import span_steps
from traces.priority import Priority
from traces.search import index
from traces.text import count

logger = logging.getLogger(__name__)

# Sixteen threads are left over, to look at rows for which there is no place.
_THREADS = 3 * (capacity.PLACES + capacity.SPARE_PLACES) + 16
_GRACE_S = 10
_LAST_SPANS_S = 2
_BEAT_EVERY_S = 10
_SWEEP_EVERY_S = 0.5
_RENEW_EVERY_S = 0.25
_DRAFTS_EVERY_S = 0.1
_INDEX_EVERY_S = _UPKEEP_EVERY_S = 2


@contextmanager
def running(*chores: Callable[[], None]) -> Iterator[None]:
    """Run a worker during the block, and on the way out wait for the work in hand.

    The caller then ends the process. `chores` are further jobs, done as often as the sweep.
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
    sender = _send_spans(until=stopped) if variables.wants_spans() else None
    (consumer := threading.Thread(target=worker.start, name="celery", daemon=True)).start()
    # Each job has its own thread outside the task pool, so that no backlog can hold it up.
    frequent: list[Callable[[], None]] = [Sweep(name), Courier(), *chores]
    for chore in frequent:
        _repeat(chore, _SWEEP_EVERY_S, until=stopping)
    _repeat(span_steps.keep_up, _SWEEP_EVERY_S, Priority.BULK, until=stopping)
    _repeat(index.keep_up, _INDEX_EVERY_S, Priority.BULK, until=stopping)
    _repeat(Upkeep(), _UPKEEP_EVERY_S, Priority.BULK, until=stopping)
    _repeat(execution.close_idle, _UPKEEP_EVERY_S, until=stopping)
    _beat(name)
    _repeat(lambda: _beat(name) if consumer.is_alive() else None, _BEAT_EVERY_S, until=stopping)
    _repeat(leases.renew_all, _RENEW_EVERY_S, Priority.GATE, until=stopped)
    _repeat(drafts.save_all, _DRAFTS_EVERY_S, until=stopped)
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
        if sender:
            with suppress(KeyboardInterrupt):
                sender.join(_LAST_SPANS_S)
        with suppress(DatabaseError):
            Heartbeat.objects.filter(pk=name).delete()


def _let_finish() -> None:
    """Wait out each claimed call's time-out. A turn gets less, since it can be taken again."""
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


def _send_spans(*, until: threading.Event) -> threading.Thread | None:
    from agentdesk.runtime.telemetry.feed import Feed  # Only a desk that sends loads the SDK.

    try:
        feed = Feed()
    except ValueError as error:
        logger.warning("No spans are sent, as an OTEL_ variable is not valid: %s", error)
        return None
    return _repeat(feed, _SWEEP_EVERY_S, Priority.BULK, until=until, once_more=True)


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
    once_more: bool = False,
) -> threading.Thread:
    def repeat() -> None:
        while not until.is_set():
            _do(job, rank)
            until.wait(every_s)
        if once_more:
            _do(job, rank)

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    return thread


def _do(job: Callable[[], None], rank: Priority) -> None:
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
