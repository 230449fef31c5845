"""Answering a query: narrow the runs in SQL, then read the candidates to be sure."""

import json
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import IsNull

from traces.actors import Actor
from traces.audit.events import Event
from traces.models import UNINDEXED, AuditRecord, Call, Run, Step
from traces.paging import Page, cursor_after, page_of
from traces.search import index, snippets, words
from traces.search.query import Condition, Query
from traces.search.snippets import Snippet
from traces.search.words import Needle

_ORDER = ["-created_at", "-id"]
_FEW = 500  # up to this many runs are picked by id; more are met soon enough by walking the list
_MAX_READ = 3_000  # candidates read for one page, after which it ends early with a cursor
_READ_AHEAD = 100  # steps of each candidate
_SNIPPETS_PER_RUN = 3
_LABELS = {"message": "the user", "turn": "the model"}
_TAKING_PART = [
    *(Event.RUN_STARTED, Event.RUN_CONTINUED, Event.RUN_CANCELLED, Event.RUN_REPLAYED),
    *(Event.RUN_IMPORTED, Event.RUN_REVIEWED, Event.CALL_APPROVED, Event.CALL_EDITED),
    *(Event.CALL_REJECTED, Event.CALL_SETTLED),
]
# A step's position and label, and its body and attachment as they are stored.
_Row = tuple[int, str, str, str | None]


@dataclass(frozen=True)
class Hit:
    run: Run
    snippets: Sequence[Snippet] = ()


def search(query: Query, actor: Actor, cursor: str | None, limit: int) -> Page[Hit]:
    """Newest first."""
    runs = _candidates(query, actor).select_related("started_by", "answer")
    if not query.wanted and not query.unwanted:
        page = page_of(runs, _ORDER, cursor, limit)
        return Page([Hit(run) for run in page.items], page.next)

    hits: list[Hit] = []
    read, size = 0, limit + 2
    while True:
        page = page_of(runs, _ORDER, cursor, size)
        reader, missed = _Reader(page.items), size
        for run in page.items:
            if hit := _check(run, reader, query):
                if len(hits) == limit:
                    return Page(hits, cursor_after(hits[-1].run, _ORDER))
                hits.append(hit)
                missed -= 1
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
    for position, label, text in _texts(run, _rows([run])[run.id], needles):
        folded = words.fold(text)
        if found := [needle for needle in needles if needle.is_in(folded)]:
            yield snippets.cut(position, label, text, folded, found)


def _candidates(query: Query, actor: Actor) -> QuerySet[Run]:
    runs = Run.objects.visible_to(actor).filter(erased_at=None)
    for condition in query.conditions:
        runs = (
            runs.exclude(_meets(condition)) if condition.negated else runs.filter(_meets(condition))
        )
    indexed = [needle for needle in query.wanted if needle.options]
    behind = (
        list(Run.objects.filter(UNINDEXED).values_list("id", flat=True)[: _FEW + 1])
        if indexed
        else []
    )
    for needle in indexed:
        having = _with_terms(needle.options)
        runs = runs.filter(having | (Q(pk__in=behind) if len(behind) <= _FEW else UNINDEXED))
    for term in (needle.exact_term for needle in query.unwanted if needle.exact_term):
        runs = runs.exclude(_with_terms([[term]]))
    return runs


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


def _with_terms(options: list[list[str]]) -> Q:
    passages, are_few = index.passages_with(options, _FEW)
    if are_few:
        return _having(passages)
    # Not EXISTS: PostgreSQL takes most words for rare, and would join all their matches first.
    return Q(IsNull(Subquery(passages.filter(run=OuterRef("pk")).values("id")[:1]), False))


def _having(rows: QuerySet[Any]) -> Q:
    """The runs that have one of the rows. Neither database can tell in advance if they are few."""
    few = list(rows.values_list("run", flat=True)[: _FEW + 1])
    if len(few) <= _FEW:
        return Q(pk__in=few)
    return Q(Exists(rows.filter(run=OuterRef("pk"))))


def _rows(runs: list[Run], **positions: object) -> dict[str, list[_Row]]:
    """As text, since most steps need not be parsed: reading stops once all words are found."""
    stored = (Cast(column, TextField()) for column in ("body", "attachment__value"))
    steps = Step.objects.filter(run__in=runs, **positions).order_by("run", "position")
    rows = defaultdict(list)
    for run_id, position, kind, tool, body, attachment in steps.values_list(
        "run", "position", "kind", "call__tool", *stored
    ):
        rows[run_id].append((position, tool or _LABELS.get(kind, kind), body, attachment))
    return rows


class _Reader:
    """Fetches the starts of some runs together, and of a long one's rest only what may match."""

    def __init__(self, runs: list[Run]) -> None:
        long = [run for run in runs if run.step_count > _READ_AHEAD]
        self._starts = _rows(runs, position__lte=_READ_AHEAD)
        self._stretches = cache(lambda needle: index.stretches(long, needle.options, _FEW))

    def rows(self, run: Run, sought: Sequence[Needle]) -> Iterator[_Row]:
        """In order. The caller takes what it finds out of `sought` as it goes."""
        yield from self._starts[run.id]
        read = _READ_AHEAD
        if run.step_count <= read:
            return
        leads = [(*each, needle) for needle in sought for each in self._stretches(needle)[run.id]]
        for first, last, needle in sorted(leads, key=lambda lead: lead[0]):
            if needle in sought and (first := max(first, read + 1)) <= last:
                yield from _rows([run], position__range=(first, last))[run.id]
                read = last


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
