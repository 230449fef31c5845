"""Counting the runs of a search, by one thing or another. Each count has its own search."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from urllib.parse import quote

from django.db.models import Count, F, QuerySet, Sum
from django.db.models.functions import TruncDate

from traces.actors import Actor
from traces.analysis import failures
from traces.causes import Cause
from traces.expressions import LongList
from traces.models import Call, Run
from traces.refusals import Invalid
from traces.search import finder, query
from traces.search.narrowing import Narrowing
from traces.search.query import filter_for

BY = ("failure", "agent", "status", "model", "verdict", "tool", "day")
MAX_COUNTED, MAX_READ, MAX_ITEMS = 10_000, 1_000, 500
_CALLS = F("call_count") + F("reported_calls")


@dataclass(frozen=True)
class Item:
    key: str
    runs: int
    calls: int  # For a tool or a failure these are its own calls, and otherwise all in the runs.
    q: str
    cause: Cause | None = None  # Only a group of failures has one.


class Selection:
    """The runs of a search. Of too many, only the latest are counted, and `exact` is then false."""

    def __init__(self, text: str, actor: Actor) -> None:
        self.text, self.query = text.strip(), query.parse(text)
        self.runs: QuerySet[Run]
        if self.query.wanted or self.query.unwanted:  # Only reading a run shows if it has words.
            ids = list(islice(finder.every_id(self.query, actor), MAX_READ + 1))
            self.runs = Run.objects.filter(pk__in=LongList(ids[:MAX_READ]))
            self.total = self.counted = min(len(ids), MAX_READ)
            self.exact = self.has_whole_total = len(ids) <= MAX_READ
            return
        self.runs = Narrowing(self.query, actor).runs()
        self.total, self.has_whole_total = self.runs.count(), True
        self.counted, self.exact = min(self.total, MAX_COUNTED), self.total <= MAX_COUNTED
        if not self.exact:
            latest = self.runs.order_by("-created_at", "-id").values_list("id", flat=True)
            self.runs = Run.objects.filter(pk__in=LongList(latest[:MAX_COUNTED]))

    @property
    def most_in_total(self) -> int:
        """The largest total that could be told from a larger one."""
        return MAX_READ if self.query.wanted or self.query.unwanted else 1_000_000_000

    def narrowed(self, more: str) -> str:
        return query.joined(self.text, more)

    def by(self, what: str) -> list[Item]:
        """The largest come first. A run that lacks what is asked for is in no group."""
        if what == "failure":
            return [
                Item(str(g.cause), g.runs, g.calls, self.narrowed(g.filter), g.cause)
                for g in failures.groups(self.runs, MAX_ITEMS)
            ]
        items = [
            Item(key, runs, calls, self.narrowed(q)) for key, runs, calls, q in self._count(what)
        ]
        return sorted(items, key=lambda item: (-item.runs, -item.calls, item.key))[:MAX_ITEMS]

    def tool_filter(self, tool: str) -> str:
        """Beside another filter on calls, `tool:` would speak of that same call."""
        return filter_for(
            "uses" if any(each.call for each in self.query.conditions) else "tool", tool
        )

    def _count(self, what: str) -> Iterator[tuple[str, int, int, str]]:
        sums = (Count("id"), Sum(_CALLS))
        if what in ("agent", "status", "model", "verdict"):
            for key, runs, calls in self.runs.values_list(what).annotate(n=sums[0], c=sums[1]):
                if name := key or ("none" if what == "verdict" else ""):
                    yield name, runs, calls, filter_for(what, name)
        elif what == "day":
            days = self.runs.values_list(TruncDate("created_at"))
            for day, runs, calls in days.annotate(n=sums[0], c=sums[1]):
                yield str(day), runs, calls, f"after:{day} before:{day + timedelta(days=1)}"
        elif what == "tool":
            tools = Call.objects.filter(run__in=self.runs).exclude(tool="").values_list("tool")
            for tool, runs, calls in tools.annotate(Count("run", distinct=True), Count("id")):
                yield tool, runs, calls, self.tool_filter(tool)
        elif what.startswith("context.") and (name := what.removeprefix("context.")):
            yield from self._count_labels(name)
        else:
            raise Invalid(f"A breakdown is by one of {', '.join(BY)}, or by context.KEY.")

    def _count_labels(self, name: str) -> Iterator[tuple[str, int, int, str]]:
        runs, calls = Counter[str](), Counter[str]()
        for context, made in self.runs.values_list("context", _CALLS):
            if (label := query.label_of(context, name)) is not None:
                runs[label], calls[label] = runs[label] + 1, calls[label] + made
        key = f"context.{quote(name, safe='', errors='replace')}"
        for label, number in runs.items():
            if len(q := filter_for(key, label)) <= query.MAX_LENGTH:  # No search is longer.
                yield label, number, calls[label], q
