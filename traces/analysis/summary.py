"""The top of a run's page: what was asked, what ran, what did not, and what went wrong."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, QuerySet

from traces.models import Call, Run, Step
from traces.prepared import Ids, Prepared
from traces.vocabulary import HELP_TOOL, NEVER_RAN, FailureClass, RunStatus, StepKind

_CALLS_SHOWN, _REPLAYS_SHOWN = 12, 10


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


class _Tally(NamedTuple):
    """Of a run's calls that have one level of risk and one type of error, or none."""

    risk: str
    error: str
    ran: int
    refused: int
    ended: int
    first_outcome: int | None


class _Ledger:
    """The calls that a run made itself, as opposed to those that a replay has copied.

    There can be thousands, so the database goes through them, and only once.
    """

    def __init__(self, ran: Q) -> None:
        refused = ~ran & Q(ended_at__isnull=False) & ~Q(tool=HELP_TOOL)

        def own(which: Q, run: str, inherited: int) -> Q:
            return which & ~Q(turn__in=Step.objects.filter(run=run, position__lte=inherited))

        def tally(run: str, inherited: int) -> QuerySet[Call, Any]:
            groups = Call.objects.filter(run=run).values_list("risk", "error_type")
            return groups.annotate(
                ran=Count("run", filter=own(ran, run, inherited)),
                refused=Count("run", filter=own(refused, run, inherited)),
                ended=Count("outcome"),
                first_outcome=Min("outcome"),
            )

        def first(which: Q, run: str, inherited: int, risk: str) -> QuerySet[Call]:
            calls = Call.objects.filter(own(which, run, inherited), run=run, risk=risk)
            return calls.order_by("number")[:_CALLS_SHOWN]

        self.tally = Prepared(tally)
        self.ran, self.refused = (Prepared(partial(first, which)) for which in (ran, refused))


_REAL, _RECORDED = _Ledger(Q(attempts__gt=0)), _Ledger(~Q(status__in=NEVER_RAN))
_positions = Prepared(
    lambda ids: Step.objects.filter(pk__in=Ids(ids, "bigint")).values_list("id", "position")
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
    ledger = _REAL if run.is_real else _RECORDED
    tallies = [_Tally(*row) for row in ledger.tally(run.id, run.inherited)]
    return Summary(
        input=first,
        last_message=last if last != first else None,
        stopped=stopped,
        ran=_riskiest(run, ledger.ran, [(each.risk, each.ran) for each in tallies]),
        refused=_riskiest(run, ledger.refused, [(each.risk, each.refused) for each in tallies]),
        failures=_failures(run, tallies, stopped),
        replays=_replays(run.id),
    )


def _riskiest(run: Run, first_of_level: Prepared[Call], counts: list[tuple[str, int]]) -> Calls:
    levels = sorted({risk for risk, count in counts if count}, reverse=True)
    calls = (call for risk in levels for call in first_of_level(run.id, run.inherited, risk))
    more = sum(count for _, count in counts) - _CALLS_SHOWN
    return Calls(list(islice(calls, _CALLS_SHOWN)), max(0, more))


def _failures(run: Run, tallies: list[_Tally], stopped: Step | None) -> list[Failures]:
    positions = dict(_positions([each.first_outcome for each in tallies]))
    found = [
        (each.error, each.ended, positions[each.first_outcome])
        for each in tallies
        if each.first_outcome in positions
    ]
    found += [(run.stop_reason, 1, stopped.position)] if stopped else []
    classes = [
        Failures(kind, sum(n for _, n, _ in rows), min(position for _, _, position in rows))
        for kind in FailureClass
        if (rows := [row for row in found if row[0] in kind.errors])
    ]
    return sorted(classes, key=lambda each: each.position)
