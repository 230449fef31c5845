"""The Celery tasks. A message only says "look at this row"; the row says what there is to do."""

import logging
import random
import threading
import time
from datetime import timedelta
from queue import Full, Queue
from types import SimpleNamespace
from typing import Any

from celery.signals import task_postrun
from celery.worker import state
from django.dispatch import receiver
from django.utils import timezone

from agentdesk import logs
from agentdesk.celery import app
from agentdesk.runtime import leases, loop
from agentdesk.runtime.gate import execution
from approvals import halts
from traces.lifecycle import became_due
from traces.models import Call, Run
from traces.prepared import Prepared

logger = logging.getLogger(__name__)

MODEL_TURNS = 32  # at once, in one worker. Its other threads stay free for calls
_turns: Queue[None] = Queue(MODEL_TURNS)  # a semaphore that tells its count
_passed_over = Prepared(
    lambda since: (
        halts.free_runs(Run.objects.filter(due_at__lte=since))
        .order_by("due_at")
        .values_list("id", flat=True)[: 4 * MODEL_TURNS]
    )
)


_task = threading.local()
_broker = SimpleNamespace(rests_until=0.0)


def free_turns() -> int:
    return MODEL_TURNS - _turns.qsize()


def _look_at(kind: type[Run | Call], id: str) -> None:
    """The first thing that this makes due is done next, without a trip through the broker."""
    _task.next = [(kind, id)]
    while _task.next and state.should_stop is None:
        kind, id = _task.next.pop()
        with logs.about(**{kind.__name__.lower(): id}):
            (_take_turn if kind is Run else execution.execute)(id)
    del _task.next  # anything that is left, the sweep finds


def _take_turn(run_id: str) -> None:
    """With no room for another turn, the run is left to the next thread that finishes one."""
    try:
        _turns.put_nowait(None)
    except Full:
        return
    try:
        loop.advance(run_id)
    finally:
        _turns.get()
    if waiting := _passed_over(timezone.now() - timedelta(seconds=0.1)):
        nudge(Run, random.choice(waiting))


def _advance(run_id: str) -> None:
    _look_at(Run, run_id)


def _execute(call_id: str) -> None:
    _look_at(Call, call_id)


advance = app.task(_advance, name="agentdesk.advance")
execute = app.task(_execute, name="agentdesk.execute")


@receiver(became_due)
def nudge(sender: type[Run | Call], id: str, queue: str | None = None, **_: Any) -> None:
    if queue is None and getattr(_task, "next", None) == []:
        _task.next.append((sender, id))
        return
    if time.monotonic() < _broker.rests_until:  # or each message would wait out its own time-out
        return
    try:
        (advance if sender is Run else execute).apply_async((id,), queue=queue)
    except Exception as error:  # the change is committed, and must not be reported as failed
        _broker.rests_until = time.monotonic() + 2
        logger.warning("Could not queue %s, which the sweep will pick up: %s", id, error)


task_postrun.connect(lambda **_: leases.release_connection(), weak=False)
