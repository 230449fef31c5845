"""Finding what should be moving. This is why a lost message or a dead worker only delays."""

import time
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agentdesk.runtime.dispatch import tasks
from approvals import actions as approvals
from approvals import halts
from approvals.models import Request
from traces.models import Call, Run
from traces.prepared import Prepared

_BATCH = 200
_REPEAT_AFTER_S = 5
_ON_ITS_WAY = timedelta(seconds=0.05)  # what fell due just now has had its own message
_pending = Request.objects.pending().select_related("call")
_overdue = Prepared(
    lambda now: _pending.filter(expires_at__lte=now).order_by("expires_at")[:_BATCH]
)
_neglected = Prepared(lambda now: _pending.filter(escalates_at__lte=now)[:_BATCH])


def _due_among(rows: QuerySet[Run] | QuerySet[Call]) -> Prepared[tuple[str, object]]:
    return Prepared(
        lambda now: (
            rows.filter(due_at__lte=now).order_by("due_at").values_list("id", "due_at")[:_BATCH]
        )
    )


_DUE: dict[type[Run] | type[Call], Prepared[tuple[str, object]]] = {
    Call: _due_among(halts.free_calls(Call.objects.all())),
    Run: _due_among(halts.free_runs(Run.objects.all())),
}


class Sweep:
    def __init__(self, queue: str) -> None:
        self._queue = queue  # this worker's own
        self._nudged: dict[object, float] = {}  # so that a backlog is not queued over and over

    def __call__(self) -> None:
        now, clock = timezone.now(), time.monotonic()
        for request in _overdue(now):
            approvals.expire_if_overdue(request)
        for request in _neglected(now):
            approvals.escalate_if_due(request)

        self._nudged = {k: at for k, at in self._nudged.items() if clock - at < _REPEAT_AFTER_S}
        for model, due in _DUE.items():
            # Any worker takes a call, but one with no room for a turn drops a run's message.
            room, queue = (tasks.free_turns(), self._queue) if model is Run else (_BATCH, None)
            for row in [row for row in due(now - _ON_ITS_WAY) if row not in self._nudged][:room]:
                self._nudged[row] = clock
                tasks.nudge(model, row[0], queue)
