"""The figures behind the overview's charts. Each carries the search that finds its runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Case, Count, QuerySet, Sum, Value, When
from django.utils import timezone

from traces.analysis import failures
from traces.models import Call, Run
from traces.models.run import BAD, LOW_REWARD
from traces.search import narrowing, query
from traces.search.query import filter_for
from traces.vocabulary import FailureClass, Mode, RunStatus

REHEARSALS = (Mode.RECORDED, Mode.DRY)  # These are left out, since they repeat other runs.
SAMPLE = 5_000  # Percentiles are taken over this many of the latest calls.
TOP = 8
# Every run is in just one of these. A bad run has failed, whatever its status.
_OUTCOMES = {
    "completed": "status:completed -outcome:bad",
    "failed": "outcome:bad",
    "cancelled": "status:cancelled -outcome:bad",
    "waiting": "status:waiting -outcome:bad",
    "running": "status:running,queued -outcome:bad",
    "other": "status:failed -outcome:bad",
}
# A run that is not bad has its status as its outcome, except for these two.
_OUTCOME_OF = {RunStatus.QUEUED.value: "running", RunStatus.FAILED.value: "other"}


@dataclass(frozen=True)
class Period:
    name: str
    unit: str
    length: timedelta  # This is the shortest that a unit can be.
    units: int

    @property
    def edges(self) -> list[datetime]:
        """Where each unit begins in the reader's zone, and where the last one ends."""
        edges = [self._floor(timezone.localtime())]
        edges.append(self._floor(edges[0] + self.length * 1.2))
        while len(edges) <= self.units:
            edges.insert(0, self._floor(edges[0] - timedelta(seconds=1)))
        return edges

    def _floor(self, moment: datetime) -> datetime:
        lowest = {"microsecond": 0, "second": 0, "minute": 0, "hour": 0, "day": 1}
        finer = list(lowest)[: ["minute", "hour", "day", "month"].index(self.unit) + 2]
        return moment.replace(**{name: lowest[name] for name in finer})  # type: ignore[arg-type]


PERIODS = [
    Period("hour", "minute", timedelta(minutes=1), 60),
    Period("day", "hour", timedelta(hours=1), 24),
    Period("week", "day", timedelta(days=1), 7),
    Period("month", "day", timedelta(days=1), 30),
    Period("year", "month", timedelta(days=28), 12),
]


def choose_period(name: str, runs: QuerySet[Run]) -> Period:
    """Choose the period of that name, or else the shortest that holds the latest runs."""
    latest = list(runs.order_by("-created_at").values_list("created_at", flat=True)[:50])
    fitting = (each for each in PERIODS if each.edges[0] <= min(latest, default=timezone.now()))
    return next((each for each in PERIODS if each.name == name), None) or next(fitting, PERIODS[-1])


@dataclass(frozen=True)
class Amount:
    name: str
    value: float
    query: str
    detail: str = ""
    second: float = 0  # A bar of timings also marks this, their 95th percentile.


@dataclass(frozen=True)
class Column:
    start: datetime
    amounts: list[Amount]


class Statistics:
    def __init__(self, runs: QuerySet[Run], period: Period) -> None:
        self.period, self.edges = period, period.edges
        self.runs = runs.exclude(mode__in=REHEARSALS).filter(
            created_at__gte=self.edges[0], created_at__lt=self.edges[-1], erased_at=None
        )
        self.calls = Call.objects.filter(run__in=self.runs)

    def query(self, filters: str) -> str:
        return f"{filters} {_search_between(self.edges[0], self.edges[-1])}".strip()

    def query_of(self, outcome: str) -> str:
        return self.query(_OUTCOMES[outcome])

    def over_time(self) -> tuple[list[Column], list[Column]]:
        """The columns of two charts: runs by outcome, and tokens.

        Runs are sorted by the very edges that the links name, which holds in any zone on any day.
        """
        column = Case(*(When(created_at__lt=end, then=n) for n, end in enumerate(self.edges[1:])))
        outcome = Case(When(BAD, then=Value("bad")), default="status")
        groups = self.runs.values_list(column, outcome)
        sums: Counter[tuple[int, str]] = Counter()
        for n, status, runs, sent, written in groups.annotate(
            Count("id"), Sum("input_tokens"), Sum("output_tokens")
        ):
            name = "failed" if status == "bad" else _OUTCOME_OF.get(status, status)
            sums.update({(n, name): runs, (n, "input"): sent, (n, "output"): written})
        outcomes, tokens = [], []
        for n, (start, end) in enumerate(pairwise(self.edges)):
            then = _search_between(start, end)
            by_outcome = [
                Amount(name, sums[n, name], f"{q} {then}") for name, q in _OUTCOMES.items()
            ]
            outcomes.append(Column(start, by_outcome))
            tokens.append(Column(start, [Amount(s, sums[n, s], then) for s in ("input", "output")]))
        return outcomes, tokens

    def failures(self) -> list[Amount]:
        """The runs in each of the largest groups."""
        return [
            Amount(
                each.cause.tool or "the run", each.runs, self.query(each.filter), each.cause.said
            )
            for each in sorted(failures.groups(self.runs, TOP), key=lambda each: -each.runs)
        ]

    def classes(self) -> list[Amount]:
        """The runs with a failure of each class, and those that only a score or a person faults."""
        reviewed = self.runs.exclude(verdict_class="").values_list("verdict_class", flat=True)
        tests = {name: filter_for("class", name) for name in reviewed.distinct()}
        tests = {name: q for name, q in tests.items() if name not in list(FailureClass)}
        tests |= {kind.label: f"error:{kind}" for kind in FailureClass}
        tests |= {"low reward": f"reward:<{LOW_REWARD}", "marked bad": "verdict:bad"}
        return [
            Amount(name, number, self.query(q))
            for name, q in tests.items()
            if (number := narrowing.meeting(self.runs, query.parse(q)).count())
        ]

    def latency(self) -> list[Amount]:
        return self.percentiles(_timings(self.calls))

    def percentiles(self, timings: list[tuple[str, float]]) -> list[Amount]:
        """Give each tool's median, and as `second` its 95th percentile. The slowest is first."""
        by_tool = defaultdict(list)
        for tool, milliseconds in sorted(timings):
            by_tool[tool].append(milliseconds)
        amounts = []
        for tool, times in by_tool.items():
            median, slow = _percentiles(times)
            amounts.append(Amount(tool, median, self.query(filter_for("tool", tool)), second=slow))
        return sorted(amounts, key=lambda amount: -amount.second)[:TOP]


def latency(calls: QuerySet[Call]) -> list[float]:
    """The median and the 95th percentile, in milliseconds."""
    times = sorted(milliseconds for _, milliseconds in _timings(calls))
    return _percentiles(times) if times else []


def _timings(calls: QuerySet[Call]) -> list[tuple[str, float]]:
    timed = calls.filter(attempts__gt=0, outcome__duration_ms__isnull=False)
    rows = timed.order_by("-created_at")[:SAMPLE].values_list("tool", "outcome__duration_ms")
    return [(tool, milliseconds or 0) for tool, milliseconds in rows]


def _percentiles(ordered: list[float]) -> list[float]:
    return [ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95)]


def _search_between(start: datetime, end: datetime) -> str:
    """The times have their offsets, so a link finds the same runs for a reader in another zone."""
    after, before = (each.isoformat(timespec="minutes") for each in (start, end))
    return f"after:{after} before:{before} -mode:{','.join(REHEARSALS)}"
