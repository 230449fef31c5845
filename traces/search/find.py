"""Answering a query: narrow the runs in SQL, then read the candidates to be sure."""

import json
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from django.db.models import Q, TextField
from django.db.models.functions import Cast

from traces.actors import Actor
from traces.models import Run, Step
from traces.paging import Page, cursor_after, page_of
from traces.search import index, snippets, words
from traces.search.narrowing import Leads
from traces.search.query import Query
from traces.search.snippets import Snippet
from traces.search.words import Needle

_ORDER = ["-created_at", "-id"]
_MAX_READ = 3_000  # candidates read for one page, after which it ends early with a cursor
_READ_AHEAD, _READ_FURTHER = 100, 400  # steps of a stretch, fetched in case they are needed
_MAX_RANGES = 200  # of that query, since SQLite limits the depth of an expression
_SNIPPETS_PER_RUN = 3
_LABELS = {"message": "the user", "turn": "the model"}
# A step's position and label, and its body and attachment as they are stored.
_Row = tuple[int, str, str, str | None]


@dataclass(frozen=True)
class Hit:
    run: Run
    snippets: Sequence[Snippet] = ()


def search(query: Query, actor: Actor, cursor: str | None, limit: int) -> Page[Hit]:
    """Newest first."""
    leads = Leads(query)
    if not query.wanted and not query.unwanted:
        page = _candidates(leads, actor, cursor, limit)
        return Page([Hit(run) for run in page.items], page.next)

    hits: list[Hit] = []
    # One more hit shows that a page follows, and one more candidate may be a miss.
    read, size = 0, math.ceil((limit + 2) / leads.odds)
    while True:
        page = _candidates(leads, actor, cursor, size)
        reader = _Reader(page.items, leads)
        for run in page.items:
            if hit := _check(run, reader, query):
                if len(hits) == limit:
                    return Page(hits, cursor_after(hits[-1].run, _ORDER))
                hits.append(hit)
        read, cursor = read + size, page.next
        if not cursor or len(hits) == limit or read >= _MAX_READ:
            return Page(hits, cursor)
        missed = read - len(hits)
        if missed > limit:
            leads.stop_guessing()
        # Where candidates often miss, more are read at a time.
        size = min(limit + 2 - len(hits) + missed, 500)


def _candidates(leads: Leads, actor: Actor, cursor: str | None, size: int) -> Page[Run]:
    # Not joined: the database would read the account of every candidate before it sorts them.
    return page_of(leads.runs(actor).prefetch_related("started_by"), _ORDER, cursor, size)


def every_id(query: Query, actor: Actor) -> Iterator[str]:
    page = search(query, actor, None, 200)
    yield from (hit.run.id for hit in page.items)
    while page.next:
        page = search(query, actor, page.next, 200)
        yield from (hit.run.id for hit in page.items)


def within(run: Run, needles: Sequence[Needle]) -> Iterator[Snippet]:
    """A snippet for each step that has any of the needles."""
    for position, label, text in _texts(run, _rows(Q(run=run))[run.id].values(), needles):
        folded = words.fold(text)
        if found := [needle for needle in needles if needle.is_in(folded)]:
            yield snippets.cut(position, label, text, folded, found)


def _rows(which: Q) -> dict[str, dict[int, _Row]]:
    """As text, since most steps need not be parsed: reading stops once all words are found."""
    stored = (Cast(column, TextField()) for column in ("body", "attachment__value"))
    steps = Step.objects.filter(which).order_by("run", "position")
    rows: dict[str, dict[int, _Row]] = defaultdict(dict)
    for run_id, position, kind, tool, body, attachment in steps.values_list(
        "run", "position", "kind", "call__tool", *stored
    ):
        rows[run_id][position] = (position, tool or _LABELS.get(kind, kind), body, attachment)
    return rows


class _Reader:
    """Fetches together where each needle is first expected in some runs, and the rest on demand.

    The first time that this is not enough, it fetches further into all the runs that are left.
    """

    def __init__(self, runs: list[Run], leads: Leads) -> None:
        self._runs, self._leads = runs, leads
        self._fetch(runs, _READ_AHEAD)

    def rows(self, run: Run, sought: Sequence[Needle]) -> Iterator[_Row]:
        """In order, but it may start over once. The caller takes what it finds out of `sought`."""
        rows, position = self._fetched.pop(run.id, {}), 1
        for first, last, needle in self._stretches[run.id]:
            while needle in sought and position <= last:
                position = max(position, first)
                if position not in rows and self._ahead < _READ_FURTHER:
                    self._leads.stop_guessing()
                    self._fetch(self._runs[self._runs.index(run) :], _READ_FURTHER)
                    yield from self.rows(run, sought)
                    return
                if position not in rows:
                    rows |= _rows(Q(run=run, position__range=(position, last)))[run.id]
                if position not in rows:  # the run has been erased or rebuilt meanwhile
                    return
                yield rows[position]
                position += 1

    def _fetch(self, runs: list[Run], ahead: int) -> None:
        self._ahead, self._stretches = ahead, self._leads.stretches(runs)
        parts = [Q(run__in=[run.id for run in runs if run.step_count <= _READ_AHEAD])]
        for run in (run for run in runs if run.step_count > _READ_AHEAD):
            earliest = {each.needle: each for each in reversed(self._stretches[run.id])}
            spans = {(a, min(b, a + ahead)) for a, b, _ in earliest.values()}
            parts += [Q(run=run, position__range=span) for span in spans]
        self._fetched = _rows(reduce(operator.or_, parts[:_MAX_RANGES]))


def _texts(
    run: Run, rows: Iterable[_Row], sought: Sequence[Needle]
) -> Iterator[tuple[int, str, str]]:
    """Steps that plainly have none of what is `sought` by then are passed over unparsed."""
    for position, label, body, attachment in rows:
        plain = body.lower() if body.isascii() and not attachment and "\\u" not in body else None
        if plain is not None and not any(needle.may_be_in(plain) for needle in sought):
            continue
        yield position, label, words.text_of(json.loads(body), json.loads(attachment or "null"))
    yield 0, "id and context", index.heading(run)


def _check(run: Run, reader: _Reader, query: Query) -> Hit | None:
    sought, found = [*query.wanted, *query.unwanted], []
    for position, label, text in _texts(run, reader.rows(run, sought), sought):
        folded = words.fold(text)
        if any(needle.is_in(folded) for needle in query.unwanted):
            return None
        if here := [needle for needle in query.wanted if needle in sought and needle.is_in(folded)]:
            sought[:] = [needle for needle in sought if needle not in here]
            found.append((position, label, text, folded, [here[0], *query.wanted]))
        if not sought:
            break
    if len(sought) > len(query.unwanted):
        return None
    return Hit(run, [snippets.cut(*at) for at in found[:_SNIPPETS_PER_RUN]])
