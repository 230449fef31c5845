"""Finding what should be moving. This is why a lost message or a dead worker only delays."""

import time

from django.utils import timezone

from agentdesk.runtime import tasks
from approvals import actions as approvals
from approvals import halts
from approvals.models import Request
from traces.models import Call, Run

_BATCH = 200
_REPEAT_AFTER_S = 5


class Sweep:
    def __init__(self) -> None:
        self._nudged: dict[object, float] = {}  # so that a backlog is not queued over and over

    def __call__(self) -> None:
        now, clock = timezone.now(), time.monotonic()
        overdue = Request.objects.pending().filter(expires_at__lte=now).select_related("call")
        for request in overdue.order_by("expires_at")[:_BATCH]:
            approvals.expire_if_overdue(request)
        neglected = Request.objects.pending().filter(escalates_at__lte=now).select_related("call")
        for request in neglected[:_BATCH]:
            approvals.escalate_if_due(request)

        self._nudged = {k: at for k, at in self._nudged.items() if clock - at < _REPEAT_AFTER_S}
        for free in (halts.free_calls(Call.objects.all()), halts.free_runs(Run.objects.all())):
            due = free.filter(due_at__lte=now).order_by("due_at")
            for row in due.values_list("id", "due_at")[:_BATCH]:
                if row not in self._nudged:
                    self._nudged[row] = clock
                    tasks.nudge(free.model, row[0])
