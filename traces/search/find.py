"""Answering a query: narrow the runs in SQL, then read the candidates to be sure."""

import json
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
_READ_AHEAD = 100  # steps of a stretch that are fetched before they are known to be needed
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
    # Not joined: the database would read the account of every candidate before it sorts them.
    runs = leads.runs(actor).prefetch_related("started_by")
    if not query.wanted and not query.unwanted:
        page = page_of(runs, _ORDER, cursor, limit)
        return Page([Hit(run) for run in page.items], page.next)

    hits: list[Hit] = []
    read, size = 0, limit + 2  # one more hit shows that a page follows, and one may be a miss
    while True:
        page = page_of(runs, _ORDER, cursor, size)
        reader, missed = _Reader(page.items, leads), size
        for run in page.items:
            if hit := _check(run, reader, query):
                if len(hits) == limit:
                    return Page(hits, cursor_after(hits[-1].run, _ORDER))
                hits.append(hit)
                missed -= 1
        # Where candidates often miss, more are read at a time.
        read, size, cursor = read + size, min(4 * missed, 500), page.next
        if not cursor or len(hits) == limit or read >= _MAX_READ:
            return Page(hits, cursor)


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
    """Fetches together where each needle is first expected in some runs, and the rest on demand."""

    def __init__(self, runs: list[Run], leads: Leads) -> None:
        self._stretches = leads.stretches(runs)
        parts = [Q(run__in=[run.id for run in runs if run.step_count <= _READ_AHEAD])]
        for run in (run for run in runs if run.step_count > _READ_AHEAD):
            earliest = {each.needle: each for each in reversed(self._stretches[run.id])}
            spans = {(a, min(b, a + _READ_AHEAD)) for a, b, _ in earliest.values()}
            parts += [Q(run=run, position__range=span) for span in spans]
        self._fetched = _rows(reduce(operator.or_, parts[:_MAX_RANGES]))

    def rows(self, run: Run, sought: Sequence[Needle]) -> Iterator[_Row]:
        """In order. The caller takes what it finds out of `sought` as it goes."""
        rows, position = self._fetched.pop(run.id, {}), 1
        for first, last, needle in self._stretches[run.id]:
            while needle in sought and position <= last:
                position = max(position, first)
                if position not in rows:
                    rows |= _rows(Q(run=run, position__range=(position, last)))[run.id]
                if position not in rows:  # the run has been erased or rebuilt meanwhile
                    return
                yield rows[position]
                position += 1


def _texts(
    run: Run, rows: Iterable[_Row], sought: Sequence[Needle]
) -> Iterator[tuple[int, str, str]]:
    """Steps that plainly have none of what is `sought` by then are passed over unparsed."""
    for position, label, body, attachment in rows:
        plain = body.lower() if body.isascii() and not attachment and "\\u" not in body else None
        if plain is not None and not any(needle.clue in plain for needle in sought):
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
