"""Finding what should be moving. This is why a lost message or a dead worker only delays."""

import time
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime import slots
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
        self._nudge(halts.free_calls(Call.objects.all()), _BATCH, None)
        # Any worker takes a call, but one with no room for a turn would drop a run's message.
        self._nudge(halts.free_runs(Run.objects.all()), slots.free(), self._own_queue)

    def _nudge(self, rows: QuerySet[Run] | QuerySet[Call], room: int, queue: str | None) -> None:
        due = rows.filter(due_at__lte=timezone.now() - _ON_ITS_WAY).order_by("due_at")
        found = due.values_list("id", "due_at")[:_BATCH]
        for row in [row for row in found if row not in self._nudged][:room]:
            self._nudged[row] = time.monotonic()
            tasks.nudge(rows.model, row[0], queue)
