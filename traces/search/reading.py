"""Reading runs for a search: as few steps as will do, in as few queries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from django.db import connection

from traces.models import Run
from traces.prepared import fetch
from traces.search import index, words
from traces.search.narrowing import Leads
from traces.search.needles import Needle

_READ_AHEAD, _READ_FURTHER = 100, 400  # steps of a stretch, fetched in case they are needed
_SPANS = {
    "sqlite": "json_extract(value, '$[0]') AS run, json_extract(value, '$[1]') AS first,"
    " json_extract(value, '$[2]') AS last FROM json_each(%s)",
    "postgresql": "value ->> 0 AS run, (value ->> 1)::integer AS first,"
    " (value ->> 2)::integer AS last FROM json_array_elements(%s::json)",
}
_STEPS = """
SELECT step.run_id, step.position, step.kind, step.call_id, step.body, attachment.value
FROM (SELECT {spans}) AS span
JOIN traces_step AS step ON step.run_id = span.run AND position BETWEEN first AND last
LEFT JOIN traces_attachment AS attachment ON attachment.step_id = step.id
"""

_Span = tuple[str, int, int]  # a run's id, and the first and last of some steps
# A step's run, position, kind and call, and its body and attachment as they are stored.
_Row = tuple[str, int, str, str | None, str, str | None]


class Text(NamedTuple):
    """All that can be searched in a step, or at position 0 in the run's heading."""

    position: int
    kind: str
    call: str | None
    written: str
    folded: str


def whole(run: Run, sought: Sequence[Needle]) -> Iterator[Text]:
    rows = _rows([(run.id, 1, run.step_count)])[run.id]
    return _texts(run, sorted(rows.values()), sought)


class Reader:
    """Fetches together where each needle is first expected in some runs, and the rest on demand.

    The first time that this is not enough, it fetches further into the long runs that are left.
    """

    def __init__(self, runs: list[Run], leads: Leads) -> None:
        self._runs, self._leads = runs, leads
        self._fetched: dict[str, dict[int, _Row]] = {}
        self._fetch(runs, _READ_AHEAD)

    def texts(self, run: Run, sought: Sequence[Needle]) -> Iterator[Text]:
        """In order, but it may start over once. The caller takes what it finds out of `sought`."""
        return _texts(run, self._walk(run, sought), sought)

    def _walk(self, run: Run, sought: Sequence[Needle]) -> Iterator[_Row]:
        rows, position = self._fetched.pop(run.id, {}), 1
        for first, last, needle in self._stretches[run.id]:
            while needle in sought and position <= last:
                position = max(position, first)
                if position not in rows and self._ahead < _READ_FURTHER:
                    self._leads.stop_guessing()
                    self._fetch(self._runs[self._runs.index(run) :], _READ_FURTHER)
                    yield from self._walk(run, sought)
                    return
                if position not in rows:
                    left = [s for s in self._stretches[run.id] if s.needle in sought]
                    rows |= _rows({(run.id, max(a, position), b) for a, b, _ in left})[run.id]
                if position not in rows:  # the run has been erased or rebuilt meanwhile
                    return
                yield rows[position]
                position += 1

    def _fetch(self, runs: list[Run], ahead: int) -> None:
        self._ahead, self._stretches = ahead, self._leads.stretches(runs)
        spans: set[_Span] = set()
        for run in runs:
            if run.step_count > _READ_AHEAD:
                earliest = {each.needle: each for each in reversed(self._stretches[run.id])}
                spans |= {(run.id, a, min(b, a + ahead)) for a, b, _ in earliest.values()}
            elif self._stretches[run.id] and run.id not in self._fetched:
                spans.add((run.id, 1, run.step_count))
        self._fetched |= _rows(spans)


def _rows(spans: Iterable[_Span]) -> dict[str, dict[int, _Row]]:
    """As text, since most steps need not be parsed: reading stops once all words are found."""
    rows: dict[str, dict[int, _Row]] = defaultdict(dict)
    for row in fetch(_STEPS.format(spans=_SPANS[connection.vendor]), [list(spans)]):
        rows[row[0]][row[1]] = row
    return rows


def _texts(run: Run, rows: Iterable[_Row], sought: Sequence[Needle]) -> Iterator[Text]:
    """Steps that plainly have none of what is `sought` by then are passed over unparsed."""
    for _, position, kind, call, body, attachment in rows:
        plain = body.isascii() and not attachment and "\\u" not in body
        if not plain or any(map(Needle.may_be_in, sought, repeat(body.lower()))):
            text = words.text_of(json.loads(body), attachment and json.loads(attachment))
            yield Text(position, kind, call, text, words.fold(text))
    heading = index.heading(run)
    yield Text(0, "heading", None, heading, words.fold(heading))
