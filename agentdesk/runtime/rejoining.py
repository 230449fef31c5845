"""A caller that comes back, in a named session, takes up the call that it had left waiting.

A call whose caller is still there is never taken, since two callers that both mean it need a
request each.
"""

import time
from datetime import datetime, timedelta
from functools import cache

from django.db import transaction
from django.db.models import Q

from agentdesk.runtime import actions, external_runs
from agentdesk.runtime.external import Submission
from approvals import waiters
from traces.actors import Ability, Actor
from traces.expressions import unindexed
from traces.importing import span_runs
from traces.models import Call
from traces.vocabulary import UNCLAIMED, CallStatus

# A caller that hung up as the other arrived may still be seen for this long afterwards.
_AFTERGLOW = timedelta(seconds=0.2)
# A call that the desk runs itself is worth waiting for until it has an outcome.
_JOINABLE = Q(state__in=UNCLAIMED) | Q(state=CallStatus.RUNNING, by_caller=False)


class Unsure(Exception):
    """The call's earlier caller may still be there. Within `waiters.LAPSE` that will be known."""


def abandoned(submission: Submission, arrived_at: datetime, *, actor: Actor) -> Call | None:
    """Find the oldest call that the submission repeats, and for which nobody is waiting."""
    actor.require(Ability.RUN)
    if not (key := submission.join_key(actor)):
        return None
    visible = Call.objects.visible_to(actor)
    same = visible.alias(state=unindexed("status")).filter(_JOINABLE, join_key=key)
    # A restart of the desk cuts off every caller, and those that are alive need time to reconnect.
    may_be_reconnecting = _first_asked() + waiters.LAPSE.total_seconds() > time.monotonic()
    is_unsure = False
    for call in same.select_related("run").order_by("created_at"):
        if external_runs.could_hold(call.run, submission.address, actor):
            if waiters.is_gone(waiter := waiters.of(call)) and not may_be_reconnecting:
                return call
            is_unsure |= waiter.seen_at <= arrived_at + _AFTERGLOW
    if is_unsure:
        raise Unsure
    return None


@transaction.atomic
def take_up(submission: Submission, arrived_at: datetime, *, actor: Actor) -> Call:
    """Of several callers that come back at once, only one gets each abandoned call."""
    span_runs.hold_account(actor)
    if not (call := abandoned(submission, arrived_at, actor=actor)):
        raise Unsure
    actions.require_may_run(actor, call.run.agent)
    waiters.note([call.id])
    return call


@cache
def _first_asked() -> float:
    """A moment by which this process was surely taking requests."""
    return time.monotonic()
