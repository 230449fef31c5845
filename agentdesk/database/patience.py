"""How long PostgreSQL may take over one statement before it counts as frozen."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from traces import priority
from traces.priority import Priority

_USUAL_S = 20  # A stalled process may keep a lock for 15 s, and this must outlast that.
_BULK_S = 300
_chosen: ContextVar[float] = ContextVar("patience", default=0)


def seconds() -> float:
    return _chosen.get() or (_BULK_S if priority.current() == Priority.BULK else _USUAL_S)


@contextmanager
def of(seconds: float) -> Iterator[None]:
    before = _chosen.set(seconds)
    try:
        yield
    finally:
        _chosen.reset(before)
