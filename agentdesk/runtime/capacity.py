"""How a worker shares its threads, so that no agent, model, tool or run can take them all.

Turns, calls and approved calls each have places of their own. Within those, each lane may take up
to twice as many as are still free. So a busy lane gets 32 of 48, and two get 19 each. A lane that
has none gets a spare place. What finds no place stays due, and is called up in its turn.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from agentdesk.runtime import leases
from traces.lifecycle.work import became_due
from traces.models import Call, Run

PLACES, SPARE_PLACES, CALLS_PER_RUN = 48, 16, 16
closed = threading.Event()  # The worker is stopping, and begins nothing more.


class Places:
    """The places for one kind of work. A lane is one agent on one model, or one tool."""

    def __init__(self, of: type[Run] | type[Call]) -> None:
        self._of, self._lock = of, threading.Lock()
        self._holders: dict[int, list[str]] = {}  # A thread's id maps to its lane, run and task.
        self._taken = Counter[str]()  # This says how many places each lane, run and task has.
        # Each lane has the rows that found no place, with when they fell due and their runs.
        self._passed_over: dict[str, dict[str, tuple[datetime, str]]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self._holders)

    def take(self, lane: str, run_id: str, row: Run | Call | None = None) -> bool:
        """Give this thread a place, unless it has one. Without room, `row` is called up later."""
        thread, lane = threading.get_ident(), f"lane {lane}"
        task = f"{row.pk} due {row.due_at}" if row else f"thread {thread}"
        with self._lock:
            if thread in self._holders or self._taken[task]:  # A message may come twice.
                return thread in self._holders
            if self._has_room(lane, run_id):
                self._holders[thread] = [lane, run_id, task]
                self._taken.update(self._holders[thread])
                self._passed_over[lane].pop(row.pk if row else "", None)
            elif row and row.due_at:
                self._passed_over[lane][row.pk] = (row.due_at, run_id)
            return thread in self._holders

    def has_passed_over(self, row_id: str) -> bool:
        with self._lock:
            return any(row_id in rows for rows in self._passed_over.values())

    def give_back(self) -> None:
        """Free this thread's place, if it has one, and queue the oldest row of each lane."""
        with self._lock:
            self._taken -= Counter(self._holders.pop(threading.get_ident(), ()))
            called = [row for lane in self._passed_over if (row := self._next_in(lane))]
        for row_id in called:
            became_due.send(self._of, id=row_id, queue=leases.WORKER)

    def _next_in(self, lane: str) -> str | None:
        rows = self._passed_over[lane] if self._has_room(lane, "") else {}
        ready = (row for row, (_, run_id) in rows.items() if self._taken[run_id] < CALLS_PER_RUN)
        found = min(ready, key=rows.__getitem__, default=None)
        rows.pop(found or "", None)
        return found

    def _has_room(self, lane: str, run_id: str) -> bool:
        free, has = PLACES - len(self._holders), self._taken[lane]
        is_fair = has < 2 * free if has else free + SPARE_PLACES > 0
        return is_fair and self._taken[run_id] < CALLS_PER_RUN and not closed.is_set()


TURNS, CALLS, APPROVED_CALLS = Places(Run), Places(Call), Places(Call)


def take_for_turn(run: Run) -> bool:
    return TURNS.take(f"{run.agent} {run.model}", run.id, run)


def take_for_call(call: Call) -> bool:
    return (APPROVED_CALLS if call.needs else CALLS).take(call.tool, call.run_id, call)


@contextmanager
def given_back_after(*places: Places) -> Iterator[None]:
    try:
        yield
    finally:
        for each in places:
            each.give_back()
