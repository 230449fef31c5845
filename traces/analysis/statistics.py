"""The figures behind the overview's charts. Each carries the search that finds its runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Count, QuerySet, Sum
from django.db.models.functions import Trunc
from django.utils import timezone

from traces.models import Call, Run
from traces.text import count
from traces.vocabulary import FailureClass, Mode, RunStatus

REHEARSALS = (Mode.RECORDED, Mode.DRY)  # These are left out, since they repeat other runs.
SAMPLE = 5_000  # Percentiles are taken over this many of the latest calls.
TOP = 8
_OUTCOMES = {
    "completed": [RunStatus.COMPLETED],
    "failed": [RunStatus.FAILED],
    "cancelled": [RunStatus.CANCELLED],
    "waiting": [RunStatus.WAITING],
    "running": [RunStatus.RUNNING, RunStatus.QUEUED],
}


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
    second: float = 0


@dataclass(frozen=True)
class Column:
    start: datetime
    amounts: list[Amount]


class Statistics:
    def __init__(self, runs: QuerySet[Run], period: Period) -> None:
        self.period, self.edges = period, period.edges
        self.runs = runs.exclude(mode__in=REHEARSALS).filter(
            created_at__gte=self.edges[0], erased_at=None
        )
        self.calls = Call.objects.filter(run__in=self.runs)

    def query(self, filters: str) -> str:
        return f"{filters} {_search_between(self.edges[0])}"

    def over_time(self) -> tuple[list[Column], list[Column]]:
        """The columns of two charts: runs by outcome, and tokens."""
        sums: Counter[tuple[datetime, str]] = Counter()
        groups = self.runs.values_list(Trunc("created_at", self.period.unit), "status")
        totals = groups.annotate(Count("id"), Sum("input_tokens"), Sum("output_tokens"))
        for start, status, runs, sent, written in totals:
            sums.update({(start, status): runs, (start, "input"): sent, (start, "output"): written})
        outcomes, tokens = [], []
        for start, end in pairwise(self.edges):
            then = _search_between(start, end)
            by_outcome = [
                Amount(name, sum(sums[start, s] for s in among), f"status:{','.join(among)} {then}")
                for name, among in _OUTCOMES.items()
            ]
            by_side = [Amount(side, sums[start, side], then) for side in ("input", "output")]
            outcomes.append(Column(start, by_outcome))
            tokens.append(Column(start, by_side))
        return outcomes, tokens

    def failures(self) -> list[Amount]:
        counts = Counter[tuple[FailureClass, str]]()
        failed = self.calls.exclude(error_type="").values_list("error_type", "tool")
        stopped = self.runs.filter(status=RunStatus.FAILED).values_list("stop_reason")
        reviewed = self.runs.exclude(verdict_class="").values_list("verdict_class")
        for error, tool, number in failed.annotate(Count("id")):
            if kind := FailureClass.of(error):
                counts[kind, tool] += number
        amounts = [
            Amount(tool, number, self.query(f'error:{kind} tool:"{tool}"'), kind.label)
            for (kind, tool), number in counts.items()
        ]
        amounts += [
            Amount(reason.replace("_", " "), number, self.query(f"error:{reason}"), kind.label)
            for reason, number in stopped.annotate(Count("id"))
            if (kind := FailureClass.of(reason))
        ]
        amounts += [
            Amount("by reviewers", n, self.query(f"verdict:bad error:{k}"), FailureClass(k).label)
            for k, n in reviewed.annotate(Count("id"))
        ]
        return sorted(amounts, key=lambda amount: (-amount.value, amount.detail, amount.name))

    def classes(self, failures: list[Amount]) -> list[Amount]:
        totals = {k: sum(a.value for a in failures if a.detail == k.label) for k in FailureClass}
        return [Amount(k.label, n, self.query(f"error:{k}")) for k, n in totals.items() if n]

    def latency(self) -> list[Amount]:
        return self.percentiles(_timings(self.calls), "call")

    def percentiles(self, timings: list[tuple[str, float]], noun: str) -> list[Amount]:
        """Give each tool's median, and as `second` its 95th percentile. The slowest is first."""
        by_tool = defaultdict(list)
        for tool, milliseconds in sorted(timings):
            by_tool[tool].append(milliseconds)
        amounts = []
        for tool, times in by_tool.items():
            median, slow = _percentiles(times)
            query = self.query(f'tool:"{tool}"')
            amounts.append(Amount(tool, median, query, count(len(times), noun), slow))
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


def _search_between(start: datetime, end: datetime | None = None) -> str:
    before = f" before:{end:%Y-%m-%dT%H:%M}" if end else ""
    return f"after:{start:%Y-%m-%dT%H:%M}{before} -mode:{','.join(REHEARSALS)}"
