"""Which runs could answer a query, and where in them to look. It may err only by including."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from traces import masking
from traces.actors import Actor
from traces.audit.events import Event
from traces.expressions import LongList
from traces.models import UNINDEXED, AuditRecord, Call, Passage, Run
from traces.search import failure_ids, index
from traces.search.needles import Needle
from traces.search.query import Condition, Query

# Up to this many runs are picked by id. Commoner ones are soon met in the list of all runs.
_FEW_RUNS, _FEW_PASSAGES = 500, 250
# Below these odds, reading the runs that lack a word takes longer than looking it up.
_GOOD_ODDS = 0.6
_TAKING_PART = [
    *(Event.RUN_STARTED, Event.RUN_CONTINUED, Event.RUN_CANCELLED, Event.RUN_REPLAYED),
    *(Event.RUN_IMPORTED, Event.RUN_REVIEWED, Event.CALL_APPROVED, Event.CALL_EDITED),
    *(Event.CALL_REJECTED, Event.CALL_SETTLED, Event.SPANS_RECEIVED, Event.RUN_MESSAGE_QUEUED),
]


class Stretch(NamedTuple):
    first: int
    last: int
    needle: Needle


class Narrowing:
    """What the index says of each word of a query, asked once for all the runs that are read.

    The commoner a word is, the longer it takes to look up, and the less it rules out. So the
    commonest are guessed to be in every step, until `stop_guessing` is called.
    """

    def __init__(self, query: Query, actor: Actor) -> None:
        self._wanted, self._needles = query.wanted, [*query.wanted, *query.unwanted]
        self._filtered = meeting(Run.objects.visible_to(actor).filter(erased_at=None), query)
        # This is asked before the index, so that a run which is indexed meanwhile is still read.
        behind = Run.objects.filter(UNINDEXED).values_list("id", "indexed", "spans_indexed")
        self._behind = {row[0]: row[1:] for row in behind} if self._needles else {}
        self.odds, guessed = _commonest(query.wanted)
        # Runs with an unwanted word are left out, so the others can only have it inside an id.
        # The index has masked words too, so under a mask only reading a run may rule it out.
        exact = [n for n in query.unwanted if n.exact_term and not masking.current()]
        asked = {n: n.options for n in self._needles if n.options and n not in guessed}
        asked |= {needle: needle.options[1:] for needle in exact}
        ruling_out = [needle.options[0] for needle in exact]
        self._ruled_out, *found = index.passages_with([ruling_out, *asked.values()])
        self._passages = dict(zip(asked, found, strict=True))

    def stop_guessing(self) -> None:
        guessed = [n for n in self._needles if n.options and n not in self._passages]
        found = index.passages_with([needle.options for needle in guessed])
        self._passages |= zip(guessed, found, strict=True)

    def runs(self) -> QuerySet[Run]:
        behind = Q(pk__in=LongList(self._behind) if self._behind else [])
        wanted = sorted((self._passages[n] for n in self._wanted if n in self._passages), key=len)
        tests = [~self._ruled_out.runs()] if self._ruled_out else []
        if wanted and len(wanted[0]) <= _FEW_PASSAGES:
            holding = Passage.objects.filter(pk__in=list(wanted.pop(0))).values("run")
            unread = Run.objects.filter(behind).values("id")
            tests.append(Q(pk__in=holding.union(unread, all=True)))
        return self._filtered.filter(*(passages.runs() | behind for passages in wanted), *tests)

    def stretches(self, runs: Sequence[Run]) -> dict[str, list[Stretch]]:
        found: dict[str, list[Stretch]] = defaultdict(list)
        for run_id, stretch in self._stretches(runs):
            if stretch.first <= stretch.last:
                found[run_id].append(stretch)
        return {run.id: sorted(found[run.id], key=lambda each: each.first) for run in runs}

    def _stretches(self, runs: Sequence[Run]) -> Iterator[tuple[str, Stretch]]:
        rows = Passage.objects.filter(run__in=runs).values_list("id", "run", "first", "last")
        for needle in self._needles:
            bitmap = self._passages.get(needle)
            for number, run_id, first, last in rows:
                if bitmap is not None and number in bitmap:
                    yield run_id, Stretch(max(first, 1), last, needle)
            for run in runs:
                now = (run.indexed, run.spans_indexed)
                known = (0, 0) if bitmap is None else map(min, now, self._behind.get(run.id, now))
                for series, done in zip((index.STEPS, index.SPANS), known, strict=True):
                    last = series.offset + getattr(run, series.total)
                    yield run.id, Stretch(series.offset + done + 1, last, needle)


def meeting(runs: QuerySet[Run], query: Query) -> QuerySet[Run]:
    """Those of the runs that meet the query's filters. Its words are not looked at."""
    met = runs
    for condition in query.conditions:
        met = (met.exclude if condition.negated else met.filter)(_meets(condition, runs))
    return met


def _commonest(needles: Sequence[Needle]) -> tuple[float, list[Needle]]:
    """Choose the words that are safe to guess, and give the odds that a run has them all."""
    known = [needle for needle in needles if needle.options]
    shares = dict(zip(known, index.shares_with([n.options[0] for n in known]), strict=True))
    odds, chosen = 1.0, []
    for needle in sorted(shares, key=shares.__getitem__, reverse=True):
        if odds * shares[needle] >= _GOOD_ODDS:
            odds *= shares[needle]
            chosen.append(needle)
    return odds, chosen


def _meets(condition: Condition, visible: QuerySet[Run]) -> Q:
    ways = [condition.run] if condition.run else []
    if condition.run and condition.beside:
        ways = [condition.run & _having(Call.objects.filter(condition.beside))]
    if condition.call:
        ways.append(_having(Call.objects.filter(condition.call)))
    if condition.failures:
        keys = [key for id in condition.failures if (key := failure_ids.key_for(id, visible))]
        ways += [Q(failure__in=keys), _having(Call.objects.filter(failure__in=keys))]
    if condition.people:
        acts = AuditRecord.objects.filter(actor__in=condition.people, action__in=_TAKING_PART)
        ways.append(_having(acts))
    return reduce(operator.or_, ways)


def _having(rows: QuerySet[Any]) -> Q:
    """Match the runs that have one of the rows, of which no database can foresee the number."""
    few = list(rows.values_list("run", flat=True)[: _FEW_RUNS + 1])
    if len(few) <= _FEW_RUNS:
        return Q(pk__in=LongList(few))
    # This is asked of one run after another. Given EXISTS, PostgreSQL may join all rows first.
    return Q(IsNull(Subquery(rows.filter(run=OuterRef("pk")).values("run")[:1]), False))
