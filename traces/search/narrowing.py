"""Which runs could answer a query, and where in them to look. It may err only by including."""

import json
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL
from django.db.models.lookups import IsNull

from traces.actors import Actor
from traces.audit.events import Event
from traces.models import UNINDEXED, AuditRecord, Call, Passage, Run
from traces.search import index
from traces.search.marks import Marks
from traces.search.query import Condition, Query
from traces.search.words import Needle

# Up to this many are picked by id; more are met soon enough by walking the list of runs.
_FEW_RUNS, _FEW_PASSAGES = 500, 800
_TAKING_PART = [
    *(Event.RUN_STARTED, Event.RUN_CONTINUED, Event.RUN_CANCELLED, Event.RUN_REPLAYED),
    *(Event.RUN_IMPORTED, Event.RUN_REVIEWED, Event.CALL_APPROVED, Event.CALL_EDITED),
    *(Event.CALL_REJECTED, Event.CALL_SETTLED),
]


class Stretch(NamedTuple):
    first: int
    last: int
    needle: Needle


class Leads:
    """What the index says of each word of a query, asked once for all the runs that are read."""

    def __init__(self, query: Query) -> None:
        self._query, self._needles = query, [*query.wanted, *query.unwanted]
        # First, so that a run which is indexed meanwhile is still read.
        behind = Run.objects.filter(UNINDEXED).values_list("id", "indexed")
        self._behind = dict(behind) if self._needles else {}
        self._passages = {n: index.passages_with(n.options) for n in self._needles if n.options}

    def runs(self, actor: Actor) -> QuerySet[Run]:
        runs = Run.objects.visible_to(actor).filter(erased_at=None)
        for condition in self._query.conditions:
            runs = (runs.exclude if condition.negated else runs.filter)(_meets(condition))
        behind = _listed(self._behind, "text")
        wanted = sorted((self._passages[n] for n in self._query.wanted if n.options), key=len)
        few = _FEW_PASSAGES * (2 if self._query.conditions else 1)  # a filter lengthens the walk
        if wanted and len(wanted[0]) <= few:
            rarest, *wanted = wanted
            holding = Passage.objects.filter(_listed([*rarest], "bigint")).values("run")
            unread = Run.objects.filter(behind).values("id")
            runs = runs.filter(pk__in=holding.union(unread, all=True))
        for passages in wanted:
            runs = runs.filter(_has_passage(passages) | behind)
        if certain := [[n.exact_term] for n in self._query.unwanted if n.exact_term]:
            runs = runs.exclude(_has_passage(index.passages_with(certain)))
        return runs

    def stretches(self, runs: Sequence[Run]) -> dict[str, list[Stretch]]:
        """For each run, the steps in which each needle could lie, in their order."""
        found: dict[str, list[Stretch]] = defaultdict(list)
        for run_id, stretch in self._stretches(runs):
            if stretch.first <= stretch.last:
                found[run_id].append(stretch)
        return {run.id: sorted(found[run.id], key=lambda each: each.first) for run in runs}

    def _stretches(self, runs: Sequence[Run]) -> Iterator[tuple[str, Stretch]]:
        passages = Passage.objects.filter(run__in=runs).values_list("id", "run", "first", "last")
        for needle in self._needles:
            for number, run_id, first, last in passages:
                if number in self._passages.get(needle, ()):
                    yield run_id, Stretch(max(first, 1), last, needle)
            for run in runs:
                known = min(run.indexed, self._behind.get(run.id, run.indexed))
                yield run.id, Stretch(known + 1 if needle.options else 1, run.step_count, needle)


def _listed(ids: Collection[str] | Collection[int], sql_type: str) -> Q:
    """Sent as one value, since a statement takes only so many, and each costs time."""
    if not ids:
        return Q(pk__in=[])
    if connection.vendor == "sqlite":
        return Q(pk__in=RawSQL("SELECT value FROM json_each(%s)", [json.dumps([*ids])]))
    return Q(pk__in=RawSQL(f"SELECT unnest(%s::{sql_type}[])", [[*ids]]))


def _has_passage(among: Marks) -> Q:
    return _has_one_of(Passage.objects.filter(among.has_id()))


def _meets(condition: Condition) -> Q:
    ways = [condition.run] if condition.run else []
    if condition.run and condition.beside:
        ways = [condition.run & _having(Call.objects.filter(condition.beside))]
    if condition.call:
        ways.append(_having(Call.objects.filter(condition.call)))
    if condition.people:
        acts = AuditRecord.objects.filter(actor__in=condition.people, action__in=_TAKING_PART)
        ways.append(_having(acts))
    return reduce(operator.or_, ways)


def _having(rows: QuerySet[Any]) -> Q:
    """The runs that have one of the rows. Neither database can tell in advance if they are few."""
    few = list(rows.values_list("run", flat=True)[: _FEW_RUNS + 1])
    return Q(pk__in=few) if len(few) <= _FEW_RUNS else _has_one_of(rows)


def _has_one_of(rows: QuerySet[Any]) -> Q:
    """Asked of one run after another. Given EXISTS, PostgreSQL may join all the rows first."""
    return Q(IsNull(Subquery(rows.filter(run=OuterRef("pk")).values("run")[:1]), False))
