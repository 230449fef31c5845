"""Reading runs for a search: as few steps as will do, in as few queries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from django.db.models import Q

from traces import steps
from traces.expressions import LongList, stored_text
from traces.models import Run, Step
from traces.search import index, words
from traces.search.narrowing import Narrowing
from traces.search.needles import Needle

# So many steps of a stretch are fetched in case they are needed: at first, and on the second try.
_READ_AHEAD, _READ_FURTHER = 100, 400
# A row holds a step's run, position, kind and call, and its body and attachment as stored text.
_Row = tuple[str, int, str, str | None, str, str | None]


class Text(NamedTuple):
    """All that can be searched in a step, or at position 0 in the run's heading."""

    position: int
    kind: str
    call: str | None
    written: str
    folded: str


def whole(run: Run, sought: Sequence[Needle]) -> Iterator[Text]:
    rows = _rows(Q(run=run, position__lte=run.step_count))[run.id]
    return _texts(run, sorted(rows.values()), sought)


class Reader:
    """Fetches in one query the steps where each needle is first expected, and others on demand.

    The first time that this is not enough, it fetches further into the long runs that are left.
    """

    def __init__(self, runs: list[Run], narrowing: Narrowing) -> None:
        self._runs, self._narrowing = runs, narrowing
        self._fetched: dict[str, dict[int, _Row]] = {}
        self._fetch(runs, _READ_AHEAD)

    def texts(self, run: Run, sought: Sequence[Needle]) -> Iterator[Text]:
        """Texts come in order, but may start over once. The caller removes finds from `sought`."""
        return _texts(run, self._walk(run, sought), sought)

    def _walk(self, run: Run, sought: Sequence[Needle]) -> Iterator[_Row]:
        rows, position = self._fetched.pop(run.id, {}), 1
        for first, last, needle in self._stretches[run.id]:
            while needle in sought and position <= last:
                position = max(position, first)
                if position not in rows and self._ahead < _READ_FURTHER:
                    self._narrowing.stop_guessing()
                    self._fetch(self._runs[self._runs.index(run) :], _READ_FURTHER)
                    yield from self._walk(run, sought)
                    return
                if position not in rows:
                    left = [s for s in self._stretches[run.id] if s.needle in sought]
                    rows |= _rows(_within(run, [(max(a, position), b) for a, b, _ in left]))[run.id]
                if position not in rows:  # The run has been erased or rebuilt meanwhile.
                    return
                yield rows[position]
                position += 1

    def _fetch(self, runs: list[Run], ahead: int) -> None:
        self._ahead, self._stretches = ahead, self._narrowing.stretches(runs)
        short, wanted = [], Q()
        for run in runs:
            if run.step_count > _READ_AHEAD:
                earliest = {each.needle: each for each in reversed(self._stretches[run.id])}
                wanted |= _within(run, [(a, min(b, a + ahead)) for a, b, _ in earliest.values()])
            elif self._stretches[run.id] and run.id not in self._fetched:
                short.append(run.id)
        self._fetched |= _rows(wanted | Q(run__in=short))


def _within(run: Run, ranges: Iterable[tuple[int, int]]) -> Q:
    positions = {position for first, last in ranges for position in range(first, last + 1)}
    return Q(run=run, position__in=LongList(positions, "integer"))


def _rows(which: Q) -> dict[str, dict[int, _Row]]:
    """Payloads stay text, since reading stops once all words are found and most are not parsed."""
    rows: dict[str, dict[int, _Row]] = defaultdict(dict)
    stored = map(stored_text, ("body", "attachment__value"))
    for row in Step.objects.filter(which).values_list("run", "position", "kind", "call", *stored):
        rows[row[0]][row[1]] = row
    return rows


def _texts(run: Run, rows: Iterable[_Row], sought: Sequence[Needle]) -> Iterator[Text]:
    """A step that plainly has nothing that is still `sought` is passed over unparsed."""
    for _, position, kind, call, body, attachment in rows:
        plain = body.isascii() and not attachment and "\\u" not in body
        if not plain or any(map(Needle.may_be_in, sought, repeat(body.lower()))):
            content = steps.read(kind, json.loads(body))
            text = words.text_of(content, attachment and json.loads(attachment))
            yield Text(position, kind, call, text, words.fold(text))
    heading = index.heading(run)
    yield Text(0, "heading", None, heading, words.fold(heading))
