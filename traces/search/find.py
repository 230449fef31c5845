"""Answering a query: narrow the runs in SQL, then read the candidates to be sure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from traces.actors import Actor
from traces.models import Run
from traces.paging import Page, cursor_after, page_of
from traces.prepared import Ids, Prepared
from traces.search import reading, snippets, words
from traces.search.narrowing import Leads
from traces.search.query import Query
from traces.search.reading import Reader
from traces.search.snippets import Snippet
from traces.search.words import Needle

_ORDER = ["-created_at", "-id"]
_MAX_READ = 3_000  # candidates read for one page, after which it ends early with a cursor
_SNIPPETS_PER_RUN = 3
_runs = Prepared(
    lambda ids: Run.objects.filter(pk__in=Ids(ids)).select_related("started_by").order_by(*_ORDER)
)


@dataclass(frozen=True)
class Hit:
    run: Run
    snippets: Sequence[Snippet] = ()


def search(query: Query, actor: Actor, cursor: str | None, limit: int) -> Page[Hit]:
    """Newest first."""
    leads = Leads(query, actor)
    if not query.wanted and not query.unwanted:
        page = _candidates(leads, cursor, limit)
        return Page([Hit(run) for run in page.items], page.next)

    hits: list[Hit] = []
    # One more hit shows that a page follows, and one more candidate may be a miss.
    read, size = 0, math.ceil((limit + 2) / leads.odds)
    while True:
        page = _candidates(leads, cursor, size)
        reader = Reader(page.items, leads)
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


def _candidates(leads: Leads, cursor: str | None, size: int) -> Page[Run]:
    """Their ids first, which an index alone can give."""
    found = page_of(leads.runs().only("created_at"), _ORDER, cursor, size)
    return Page(_runs([run.id for run in found.items]), found.next)


def every_id(query: Query, actor: Actor) -> Iterator[str]:
    page = search(query, actor, None, 200)
    yield from (hit.run.id for hit in page.items)
    while page.next:
        page = search(query, actor, page.next, 200)
        yield from (hit.run.id for hit in page.items)


def within(run: Run, needles: Sequence[Needle]) -> Iterator[Snippet]:
    """A snippet for each step that has any of the needles."""
    for position, label, text in reading.whole(run, needles):
        folded = words.fold(text)
        if found := [needle for needle in needles if needle.is_in(folded)]:
            yield snippets.cut(position, label, text, folded, found)


def _check(run: Run, reader: Reader, query: Query) -> Hit | None:
    sought, found = [*query.wanted, *query.unwanted], []
    for position, label, text in reader.texts(run, sought):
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
