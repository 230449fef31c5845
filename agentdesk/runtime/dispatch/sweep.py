"""Finding what should be moving. This is why a lost message or a dead worker only delays."""

import time
from collections import Counter
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime.capacity import APPROVED_CALLS, CALLS, TURNS, Places
from agentdesk.runtime.dispatch import tasks
from approvals import actions as approvals
from approvals import halts
from approvals.models import Request
from traces.models import Call, Run

_BATCH = 200
_REPEAT_AFTER_S = 5
_ON_ITS_WAY = timedelta(seconds=0.05)  # What fell due just now has had its own message.


class Sweep:
    def __init__(self, own_queue: str) -> None:
        self._own_queue = own_queue
        self._nudged: dict[object, float] = {}  # This keeps a backlog from being queued twice.

    def __call__(self) -> None:
        now, clock = timezone.now(), time.monotonic()
        pending = Request.objects.pending().select_related("call")
        for request in pending.filter(expires_at__lte=now).order_by("expires_at")[:_BATCH]:
            approvals.expire_if_overdue(request)
        for request in pending.filter(escalates_at__lte=now)[:_BATCH]:
            approvals.escalate_if_due(request)

        self._nudged = {k: at for k, at in self._nudged.items() if clock - at < _REPEAT_AFTER_S}
        self._nudge(halts.free_calls(Call.objects.all()), ["tool"], CALLS, APPROVED_CALLS)
        self._nudge(halts.free_runs(Run.objects.all()), ["agent", "model"], TURNS)

    def _nudge(self, rows: QuerySet[Any], lane: list[str], *places: Places) -> None:
        """Queue the rows that are due, on this worker's own queue, as another may have no room."""
        due = rows.filter(due_at__lte=timezone.now() - _ON_ITS_WAY).order_by("due_at")
        while found := list(due.values_list("id", "due_at", *lane)[:_BATCH]):
            for row in found:
                if row not in self._nudged and not any(p.has_passed_over(row[0]) for p in places):
                    self._nudged[row] = time.monotonic()
                    tasks.nudge(rows.model, row[0], self._own_queue)
            if len(found) < _BATCH:
                return
            # One lane's backlog must not hide what is due in the others.
            ((busiest, _),) = Counter(row[2:] for row in found).most_common(1)
            due = due.exclude(**dict(zip(lane, busiest, strict=True)))
