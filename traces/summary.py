"""The top of a run's page: what was asked, what ran, what did not, and what went wrong."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Case, Q, QuerySet, Value, When

from traces.models import RISKIEST_FIRST, Call, Run, Step
from traces.prepared import Ids, Prepared
from traces.vocabulary import ESCALATION, NEVER_RAN, FailureClass, RunStatus, StepKind

_CALLS_SHOWN, _REPLAYS_SHOWN = 12, 10
_Line = tuple[str, str | None, str, int | None]  # a call's id, section, error type and outcome


class Calls(NamedTuple):
    shown: list[Call]  # the riskiest
    more: int


class Failures(NamedTuple):
    kind: FailureClass
    number: int
    position: int  # of the first


@dataclass(frozen=True)
class Summary:
    input: Step | None
    last_message: Step | None
    stopped: Step | None  # the error that ended the run
    ran: Calls
    refused: Calls
    failures: list[Failures]  # the earliest first
    replays: list[Run]


def _tally(ran: Q) -> Prepared[_Line]:
    """A run can have thousands of calls, so they are gone through once, and only in part."""

    def lines(run: str, inherited: int) -> QuerySet[Call, _Line]:
        copied = Step.objects.filter(run=run, position__lte=inherited)
        section = Case(
            When(turn__in=copied, then=None),
            When(ran, then=Value("ran")),
            When(Q(ended_at__isnull=False) & ~Q(tool=ESCALATION), then=Value("refused")),
        )
        calls = Call.objects.filter(run=run).order_by(*RISKIEST_FIRST)
        return calls.values_list("id", section, "error_type", "outcome")

    return Prepared(lines)


_REAL, _RECORDED = _tally(Q(attempts__gt=0)), _tally(~Q(status__in=NEVER_RAN))
_calls = Prepared(lambda ids: Call.objects.filter(pk__in=Ids(ids)).order_by(*RISKIEST_FIRST))
_ended_at_step = Prepared(
    lambda ids: Call.objects.filter(pk__in=Ids(ids)).values_list("error_type", "outcome__position")
)
_messages = Step.objects.filter(kind=StepKind.MESSAGE)
_first_message = Prepared(lambda run: _messages.filter(run=run).order_by("position")[:1])
_last_message = Prepared(lambda run: _messages.filter(run=run).order_by("-position")[:1])
_own_errors = Step.objects.filter(kind=StepKind.ERROR, call=None)
_last_error = Prepared(lambda run: _own_errors.filter(run=run).order_by("-position")[:1])
_replays = Prepared(
    lambda run: Run.objects.filter(origin=run).order_by("-created_at")[:_REPLAYS_SHOWN]
)


def summarize(run: Run) -> Summary:
    first = _first_message.first(run.id)
    last = _last_message.first(run.id) if run.round > 1 else None  # each message begins a round
    stopped = _last_error.first(run.id) if run.status == RunStatus.FAILED else None
    lines = (_REAL if run.is_real else _RECORDED)(run.id, run.inherited)
    ran, refused = _sections(lines)
    return Summary(
        input=first,
        last_message=last if last != first else None,
        stopped=stopped,
        ran=ran,
        refused=refused,
        failures=_failures(run, lines, stopped),
        replays=_replays(run.id),
    )


def _sections(lines: list[_Line]) -> list[Calls]:
    sections = [[id for id, of, _, _ in lines if of == name] for name in ("ran", "refused")]
    shown = _calls([id for ids in sections for id in ids[:_CALLS_SHOWN]])
    return [
        Calls([c for c in shown if c.id in ids[:_CALLS_SHOWN]], max(0, len(ids) - _CALLS_SHOWN))
        for ids in sections
    ]


def _failures(run: Run, lines: list[_Line], stopped: Step | None) -> list[Failures]:
    failed = defaultdict(list)
    for id, _, error, outcome in lines:
        if error and outcome:
            failed[error].append((outcome, id))
    earliest = _ended_at_step([min(calls)[1] for calls in failed.values()])
    found = [(error, len(failed[error]), position) for error, position in earliest]
    found += [(run.stop_reason, 1, stopped.position)] if stopped else []
    classes = [
        Failures(kind, sum(n for _, n, _ in rows), min(position for _, _, position in rows))
        for kind in FailureClass
        if (rows := [row for row in found if row[0] in kind.errors])
    ]
    return sorted(classes, key=lambda each: each.position)
