"""Answering a query: narrow the runs in SQL, then read the candidates to be sure."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from django.db.models import Q

from traces import masking
from traces.actors import Actor
from traces.models import Call, Run, Step
from traces.paging import Page, cursor_after, page_of
from traces.search import reading, snippets, words
from traces.search.narrowing import Narrowing
from traces.search.needles import Needle
from traces.search.query import Query
from traces.search.reading import Reader, Text
from traces.search.snippets import Snippet

_ORDER = ["-created_at", "-id"]
_MAX_READ = 3_000  # After so many candidates, a page ends early with a cursor.
_SNIPPETS_PER_RUN = 3
_LABELS = {"message": "the user", "turn": "the model", "heading": "id and context"}
# The text of a match has its first needle, and may have the others.
_Match = tuple[Text, Sequence[Needle]]
_Found = tuple[Run, list[_Match]]


@dataclass(frozen=True)
class Hit:
    run: Run
    snippets: Sequence[Snippet]


def search(query: Query, actor: Actor, cursor: str | None, limit: int) -> Page[Hit]:
    page = _find(query, actor, cursor, limit)
    shown = _snippets([(run, matches[:_SNIPPETS_PER_RUN]) for run, matches in page.items])
    hits = [Hit(run, each) for (run, _), each in zip(page.items, shown, strict=True)]
    return Page(hits, page.next)


def every_id(query: Query, actor: Actor) -> Iterator[str]:
    cursor: str | None = ""
    while cursor is not None:
        page = _find(query, actor, cursor, 200)
        yield from (run.id for run, _ in page.items)
        cursor = page.next


def within(run: Run, needles: Sequence[Needle], limit: int) -> list[Snippet]:
    """A snippet for each step that has any of the needles."""
    matches = (
        (text, here)
        for text in reading.whole(run, needles)
        if (here := [needle for needle in needles if needle.is_in(text.folded)])
    )
    return _snippets([(run, list(islice(matches, limit)))])[0]


def _find(query: Query, actor: Actor, cursor: str | None, limit: int) -> Page[_Found]:
    narrowing = Narrowing(query, actor)
    if not query.wanted and not query.unwanted:
        page = _candidates(narrowing, cursor, limit)
        return Page([(run, []) for run in page.items], page.next)

    found: list[_Found] = []
    # Read two extra candidates: one shows whether a next page exists, and one allows for a miss.
    read, size = 0, math.ceil((limit + 2) / narrowing.odds)
    while True:
        page = _candidates(narrowing, cursor, size)
        reader = Reader(page.items, narrowing)
        for run in page.items:
            if (matches := _check(run, reader, query)) is not None:
                if len(found) == limit:
                    return Page(found, cursor_after(found[-1][0], _ORDER))
                found.append((run, matches))
        read, cursor = read + size, page.next
        # The index knows masked words too, so under a mask only a further match makes a next page.
        is_full = len(found) == limit and not masking.current()
        if not cursor or is_full or read >= _MAX_READ:
            return Page(found, cursor)
        missed = read - len(found)
        if missed > limit:
            narrowing.stop_guessing()
        # Where candidates often miss, more are read at a time.
        size = min(limit + 2 - len(found) + missed, 500)


def _candidates(narrowing: Narrowing, cursor: str | None, size: int) -> Page[Run]:
    """The ids are fetched first, since the database can find those in an index alone."""
    found = page_of(narrowing.runs().only("created_at"), _ORDER, cursor, size)
    runs = Run.objects.filter(pk__in=[run.id for run in found.items]).select_related("started_by")
    return Page(list(runs.order_by(*_ORDER)), found.next)


def _check(run: Run, reader: Reader, query: Query) -> list[_Match] | None:
    """Where the run first has each wanted word, or None if it does not answer the query."""
    sought, matches = [*query.wanted, *query.unwanted], list[_Match]()
    for text in reader.texts(run, sought):
        here = [needle for needle in sought if needle.is_in(text.folded)]
        if any(needle in query.unwanted for needle in here):
            return None
        if here:
            sought[:] = [needle for needle in sought if needle not in here]
            matches.append((text, [here[0], *query.wanted]))
        if not sought:
            break
    return None if len(sought) > len(query.unwanted) else matches


def _snippets(groups: Sequence[_Found]) -> list[list[Snippet]]:
    """Make all snippets together, so that their tools' names take one query."""
    from_spans = _steps_from_spans([(run, matches) for run, matches in groups if run.span_count])
    moved = [
        [(_as_step(text, needles[0], from_spans[run.id]), needles) for text, needles in matches]
        for run, matches in groups
    ]
    calls = {text.call for matches in moved for text, _ in matches if text.call}
    tools = dict(Call.objects.filter(pk__in=calls).values_list("id", "tool"))

    def snippet(text: Text, needles: Sequence[Needle]) -> Snippet:
        label = tools.get(text.call or "") or _LABELS.get(text.kind, text.kind)
        return Snippet(
            text.place, label, snippets.cut(text.written, text.folded, needles), text.span
        )

    found = [[snippet(*match) for match in matches] for matches in moved]
    return [[each for n, each in enumerate(own) if each not in own[:n]] for own in found]


def _steps_from_spans(groups: Sequence[_Found]) -> dict[str, list[Step]]:
    """By run, the steps that the matches are in, or that were read from the matching spans."""
    which = Q(pk__in=[])
    for run, matches in groups:
        positions = [int(text.place) for text, _ in matches if text.place]
        which |= Q(run=run, span__in=[text.span for text, _ in matches if text.span])
        which |= Q(run=run, position__in=positions)
    found = defaultdict(list)
    for step in Step.objects.filter(which).order_by("position"):
        found[step.run_id].append(step)
    return found


def _as_step(text: Text, needle: Needle, steps: Sequence[Step]) -> Text:
    """A match in a span is shown as the step that has it too. That step is named by its span."""
    for step in steps:
        if text.place == str(step.position):
            return text._replace(place=step.place, span=step.span or "")
        if text.span and step.span == text.span:
            written = words.text_of(step.content)
            if needle.is_in(folded := words.fold(written)):
                return Text(step.place, step.kind, step.call_id, written, folded, text.span)
    return text
