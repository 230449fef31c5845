"""The top of a run's page: what was asked, what ran, what did not, and what went wrong."""

from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Count, Min, Q, QuerySet

from traces.models import Call, Run, Step
from traces.prepared import Prepared
from traces.vocabulary import ESCALATION, NEVER_RAN, FailureClass, RunStatus, StepKind

_CALLS_SHOWN, _REPLAYS_SHOWN = 12, 10
_RISKIEST_FIRST = ("-risk", "number")
_CLASSED = [error for kind in FailureClass for error in kind.errors]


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


class _Selection:
    """Some of the calls that a run made itself, as opposed to those that a replay has copied."""

    def __init__(self, which: Q) -> None:
        def calls(run: str, inherited: int) -> QuerySet[Call]:
            copied = Step.objects.filter(run=run, position__lte=inherited)
            return Call.objects.filter(which, run=run).exclude(turn__in=copied)

        def riskiest(run: str, inherited: int) -> QuerySet[Call]:
            # Their ids first, since thousands of whole rows are slow to sort.
            ids = calls(run, inherited).order_by(*_RISKIEST_FIRST)[:_CALLS_SHOWN]
            return Call.objects.filter(pk__in=ids).order_by(*_RISKIEST_FIRST)

        self._riskiest = Prepared(riskiest)
        self._counted = Prepared(
            lambda run, inherited: calls(run, inherited).values_list("run").annotate(n=Count("*"))
        )

    def of(self, run: Run) -> Calls:
        _, count = self._counted.first(run.id, run.inherited) or (run.id, 0)
        return Calls(self._riskiest(run.id, run.inherited), max(0, count - _CALLS_SHOWN))


def _ledger(ran: Q) -> tuple[_Selection, _Selection]:
    return _Selection(ran), _Selection(~ran & Q(ended_at__isnull=False) & ~Q(tool=ESCALATION))


_REAL, _RECORDED = _ledger(Q(attempts__gt=0)), _ledger(~Q(status__in=NEVER_RAN))
_messages = Step.objects.filter(kind=StepKind.MESSAGE)
_first_message = Prepared(lambda run: _messages.filter(run=run).order_by("position")[:1])
_last_message = Prepared(lambda run: _messages.filter(run=run).order_by("-position")[:1])
_own_errors = Step.objects.filter(kind=StepKind.ERROR, call=None)
_last_error = Prepared(lambda run: _own_errors.filter(run=run).order_by("-position")[:1])
_errors = Prepared(
    lambda run: (
        Call.objects.filter(run=run, error_type__in=_CLASSED, outcome__isnull=False)
        .values_list("error_type")
        .annotate(Count("id"), Min("outcome__position"))
    )
)
_replays = Prepared(
    lambda run: Run.objects.filter(origin=run).order_by("-created_at")[:_REPLAYS_SHOWN]
)


def summarize(run: Run) -> Summary:
    first = _first_message.first(run.id)
    last = _last_message.first(run.id) if run.round > 1 else None  # each message begins a round
    stopped = _last_error.first(run.id) if run.status == RunStatus.FAILED else None
    ran, refused = _REAL if run.is_real else _RECORDED
    return Summary(
        input=first,
        last_message=last if last != first else None,
        stopped=stopped,
        ran=ran.of(run),
        refused=refused.of(run),
        failures=_failures(run, stopped),
        replays=_replays(run.id),
    )


def _failures(run: Run, stopped: Step | None) -> list[Failures]:
    found = _errors(run.id) + ([(run.stop_reason, 1, stopped.position)] if stopped else [])
    classes = [
        Failures(kind, sum(n for _, n, _ in rows), min(position for _, _, position in rows))
        for kind in FailureClass
        if (rows := [row for row in found if row[0] in kind.errors])
    ]
    return sorted(classes, key=lambda each: each.position)
