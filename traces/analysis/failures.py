"""Failures in groups, by their causes; and what is more common in bad runs than in good ones."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Count, Max, Q, QuerySet

from traces.causes import Cause
from traces.models import Call, Run, Step
from traces.models.call import INFERRED
from traces.models.run import BAD, GOOD, HAS_CAUSE
from traces.search import failure_ids
from traces.steps import Decision
from traces.vocabulary import ErrorType, FailureClass, StepKind

BARS, _EXAMPLES, _REASONS = 14, 3, 5
_FEWEST_RUNS, _SMALLEST_GAP = 3, 0.05


class Example(NamedTuple):
    run: Run
    step: Step


class Reason(NamedTuple):
    text: str
    is_end_users: bool  # An end user's word says what they want, and is no review.


@dataclass
class Group:
    cause: Cause
    key: str
    id: str  # Readers get this in place of the key.
    runs: int
    calls: int  # The failure of a run itself has none.
    inferred: int  # This many of the calls succeeded, with a result that plainly is an error.
    among: QuerySet[Run]  # These are the runs that were searched for failures.

    @property
    def filter(self) -> str:
        return f"failure:{self.id}"

    @property
    def kind(self) -> FailureClass | None:
        return FailureClass.of(self.cause.type)

    @cached_property
    def times(self) -> list[datetime]:
        if self.calls:
            return sorted(self._calls.values_list("outcome__at", flat=True))
        return sorted(filter(None, self._runs.values_list("ended_at", flat=True)))

    def trend(self, start: datetime, end: datetime) -> list[int]:
        """How often it was seen in each of some equal stretches between the two times."""
        length = (end - start).total_seconds() or 1
        places = (int(BARS * (at - start).total_seconds() / length) for at in self.times)
        counts = Counter(min(place, BARS - 1) for place in places)
        return [counts[place] for place in range(BARS)]

    @property
    def examples(self) -> list[Example]:
        """The latest runs that have it, each with the first step at which it happened."""
        failing = Q(kind=StepKind.ERROR, call=None)
        runs = self.among.filter(pk__in=self._calls.values("run")) if self.calls else self._runs
        found = []
        for run in runs.order_by("-created_at", "-id")[:_EXAMPLES]:
            own = Q(pk__in=run.calls.filter(failure=self.key).values("outcome"))
            steps = run.steps.filter(own if self.calls else failing).order_by("position")
            if step := steps.first() if self.calls else steps.last():
                found.append(Example(run, step))
        return found

    @property
    def reasons(self) -> list[tuple[Reason, int]]:
        """What people most often said as they rejected these calls."""
        if self.cause.type != ErrorType.REJECTED:
            return []
        steps = Step.objects.filter(call__in=self._calls, kind=StepKind.DECISION).order_by("-id")
        said = (step.holding(Decision) for step in steps[:1_000])
        given = (Reason(d.reason or "", bool(d.end_user)) for d in said if d.decision == "reject")
        return Counter(given).most_common(_REASONS)

    @property
    def _calls(self) -> QuerySet[Call]:
        return Call.objects.filter(failure=self.key, run__in=self.among)

    @property
    def _runs(self) -> QuerySet[Run]:
        return self.among.filter(failure=self.key)


def groups(runs: QuerySet[Run], most: int) -> list[Group]:
    """The commonest first. A cause is not stored, but is read again from one of its steps."""
    calls = Call.objects.filter(HAS_CAUSE, run__in=runs).values_list("failure")
    of_calls = calls.annotate(
        runs=Count("run", distinct=True), calls=Count("id"), inferred=Count("id", filter=INFERRED)
    ).annotate(step=Max("outcome"))
    counted = list(of_calls.order_by("-calls", "failure")[:most])
    of_runs = runs.filter(HAS_CAUSE).values_list("failure").annotate(n=Count("id"), one=Max("id"))
    for key, number, run_id in of_runs.order_by("-n", "failure")[:most]:
        errors = Step.objects.filter(run=run_id, kind=StepKind.ERROR, call=None)
        last = errors.order_by("position").values_list("id", flat=True).last()
        counted.append((key, number, 0, 0, last))
    steps = Step.objects.select_related("call").in_bulk([row[-1] for row in counted])
    found = [
        Group(cause, key, failure_ids.of(key, step), number, made, inferred, runs)
        for key, number, made, inferred, step_id in counted
        if (step := steps.get(step_id))
        and (cause := Cause.of(step.call.tool if step.call else "", step.ending))
    ]
    return sorted(found, key=lambda each: (-max(each.calls, each.runs), -each.runs))[:most]


class Difference(NamedTuple):
    what: str | Group  # This is a tool's name, or a group of failures.
    bad: int
    good: int


class Contrast:
    """The tools and failures that go with bad runs, though they need not be what causes them."""

    def __init__(self, runs: QuerySet[Run]) -> None:
        self._bad, self._good = runs.filter(BAD), runs.filter(GOOD)
        self.bad, self.good = self._bad.count(), self._good.count()

    def differences(self, found: list[Group], most: int) -> list[Difference]:
        if not (self.bad and self.good):
            return []
        of_calls = {group.key: group for group in found if group.calls}
        rows = []
        for column in ("tool", "failure"):
            bad, good = (_runs_with(column, runs) for runs in (self._bad, self._good))
            named = {key: key for key in bad} if column == "tool" else of_calls
            rows += [Difference(what, bad[key], good[key]) for key, what in named.items()]
        telling = [r for r in rows if r.bad >= _FEWEST_RUNS and self._gap(r) >= _SMALLEST_GAP]
        return sorted(telling, key=self._gap, reverse=True)[:most]

    def _gap(self, row: Difference) -> float:
        return row.bad / self.bad - row.good / self.good


def _runs_with(column: str, runs: QuerySet[Run]) -> Counter[str]:
    calls = Call.objects.filter(run__in=runs).values_list(column)
    return Counter(dict(calls.annotate(Count("run", distinct=True))))
