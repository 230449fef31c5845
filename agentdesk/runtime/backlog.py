"""What is under way or queued, and why it has not begun. It is read from the database alone."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Case, Count, Min, Q, QuerySet, Value, When
from django.utils import timezone

from agentdesk.runtime.models import Heartbeat
from approvals import halts
from traces.actors import Actor
from traces.models import Call, Run
from traces.vocabulary import CallStatus, Mode, Pause

_UNDER_WAY, _IN_LINE = "under way", "in line until there is room"
_HALTED, _NO_WORKER = "held by a halt", "waiting, as no worker is running"


@dataclass
class Group:
    """The turns of one agent on one model, or the calls of one agent to one tool."""

    agent: str
    name: str
    under_way: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # This counts the rest, by why they wait.
    due_since: datetime | None = None  # The one that has been ready for longest was ready then.

    @property
    def waiting(self) -> int:
        return sum(self.reasons.values())


def turns(actor: Actor) -> list[Group]:
    open_turns = Run.objects.visible_to(actor).exclude(due_at=None).exclude(mode=Mode.EXTERNAL)
    later = Q(due_at__gt=timezone.now())
    reasons = {
        _UNDER_WAY: Q(leased=True) & later,
        "waiting for the daily cost limit to lift": Q(paused_for=Pause.DAILY_COST) & later,
        "backing off, as the model is busy or away": later,
    }
    return _groups(open_turns, "agent", "model", reasons, tool=False)


def calls(actor: Actor) -> list[Group]:
    later = Q(due_at__gt=timezone.now())
    reasons = {
        _UNDER_WAY: Q(status=CallStatus.RUNNING) & later,
        "waiting for a person to say what happened": Q(status=CallStatus.UNKNOWN),
        "waiting for a person": Q(status=CallStatus.PENDING, due_at=None),
        "behind an earlier write of the same turn": Q(due_at=None),
        "waiting for the caller to come back": (Q(by_caller=True) | Q(run__attended=True)) & later,
        "waiting to be tried again": later,
    }
    return _groups(Call.objects.visible_to(actor).open(), "run__agent", "tool", reasons, tool=True)


def workers() -> int:
    return Heartbeat.objects.filter(until__gt=timezone.now()).count()


def _groups(
    rows: QuerySet[Any], agent: str, name: str, reasons: dict[str, Q], *, tool: bool
) -> list[Group]:
    """A row has the first of the `reasons` that it meets. One that meets none is due."""
    why = Case(*(When(test, Value(reason)) for reason, test in reasons.items()), default=Value(""))
    counted = rows.values_list(agent, name, why).annotate(Count("id"), Min("due_at"))
    groups: dict[tuple[str, str], Group] = {}
    if_due = _IN_LINE if workers() else _NO_WORKER
    for its_agent, its_name, reason, number, earliest in counted:
        group = groups.setdefault((its_agent, its_name), Group(its_agent, its_name))
        if not reason:
            is_halted = halts.covering(its_agent, its_name if tool else "")
            reason, group.due_since = _HALTED if is_halted else if_due, earliest
        if reason == _UNDER_WAY:
            group.under_way = number
        else:
            group.reasons[reason] = number
    return sorted(groups.values(), key=lambda each: (-each.waiting, each.agent, each.name))
