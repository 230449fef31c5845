"""Room for model turns. A worker takes only so many at once, so that calls always find a thread."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from approvals import halts
from traces.lifecycle.work import became_due
from traces.models import Run

MODEL_TURNS = 32
_ON_ITS_WAY = timedelta(seconds=0.1)  # A run that fell due this recently has its own message.
_takers: set[int] = set()  # These threads each have a slot.
_lock = threading.Lock()
_crowded = threading.Event()  # Runs may have been passed over for lack of room.
closed = threading.Event()  # The worker is stopping, and begins no more turns.


def free() -> int:
    return 0 if closed.is_set() else MODEL_TURNS - len(_takers)


def take() -> bool:
    """Give this thread a slot, unless it has one. Returns False if there is no room."""
    with _lock:
        if free():
            _takers.add(threading.get_ident())
        if not free():
            _crowded.set()
        return threading.get_ident() in _takers


@contextmanager
def given_back_after() -> Iterator[None]:
    try:
        yield
    finally:
        _takers.discard(threading.get_ident())


def call_up_next() -> None:
    """Queue one of the runs that were passed over, if any were."""
    if _crowded.is_set():
        due = halts.free_runs(Run.objects.filter(due_at__lte=timezone.now() - _ON_ITS_WAY))
        if waiting := due.order_by("due_at").values_list("id", flat=True)[: 4 * MODEL_TURNS]:
            became_due.send(Run, id=random.choice(list(waiting)))  # Other threads choose too.
        else:
            _crowded.clear()
