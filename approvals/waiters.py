"""Whether the caller of an external call is still waiting for its answer.

A process that dies says nothing, so a caller counts as waiting only while it keeps being seen.
"""

from collections.abc import Collection
from datetime import timedelta

from django.utils import timezone

from approvals.models import Waiter
from traces.models import Call

SEEN_EVERY = timedelta(seconds=1)
LAPSE = 3 * SEEN_EVERY


def note(waiting: Collection[str], left: Collection[str] = ()) -> None:
    """Note by call id which callers are `waiting` now, and which have just `left`."""
    now = timezone.now()
    # The rows are written in one order, so that two processes cannot deadlock.
    rows = [
        Waiter(call_id=each, seen_at=now, has_left=each not in waiting)
        for each in sorted({*waiting, *left})
    ]
    Waiter.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["call"], update_fields=["seen_at", "has_left"]
    )


def of(call: Call) -> Waiter:
    """The call's waiter. A caller that has never waited was last seen as it made the call."""
    return Waiter.objects.filter(call=call.id).first() or Waiter(seen_at=call.created_at)


def is_gone(waiter: Waiter) -> bool:
    return waiter.has_left or timezone.now() - waiter.seen_at > LAPSE
