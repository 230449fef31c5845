"""Who goes first when threads want the same thing. Deciding, halting and claiming do."""

import threading
import time
from bisect import insort
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum


class Priority(Enum):
    """Each value is how many seconds of later arrivals may overtake it, so that nobody starves."""

    GATE = 0.0
    USUAL = 2.0
    BULK = 3.0


_current = ContextVar("priority", default=Priority.USUAL)


def current() -> Priority:
    return _current.get()


@contextmanager
def of(priority: Priority) -> Iterator[None]:
    before = _current.set(priority)
    try:
        yield
    finally:
        _current.reset(before)


@dataclass(order=True)
class _Ticket:
    due: float
    priority: Priority = field(compare=False)
    admitted: threading.Event = field(compare=False, default_factory=threading.Event)


class Line:
    """A semaphore that is fair within each priority. Its `reserved` places are for the gate."""

    def __init__(self, places: int, reserved: int = 0) -> None:
        self._free, self._reserved = places, reserved
        self._waiting: list[_Ticket] = []
        self._lock = threading.Lock()

    def enter(self, patience_s: float) -> bool:
        """Returns False if no place came in time. Otherwise the caller must `leave`."""
        ticket = _Ticket(time.monotonic() + current().value, current())
        with self._lock:
            insort(self._waiting, ticket)
            self._admit()
        if not ticket.admitted.wait(patience_s):
            with self._lock:
                self._waiting = [each for each in self._waiting if each is not ticket]
        return ticket.admitted.is_set()

    def leave(self) -> None:
        with self._lock:
            self._free += 1
            self._admit()

    def _admit(self) -> None:
        for ticket in self._waiting if self._free else ():
            if self._free > (0 if ticket.priority == Priority.GATE else self._reserved):
                self._free -= 1
                ticket.admitted.set()
        self._waiting = [each for each in self._waiting if not each.admitted.is_set()]
