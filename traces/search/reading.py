"""Reading runs for a search: as few steps as will do, in as few queries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from django.db.models import Q

from traces import masking, steps
from traces.expressions import LongList, stored_text
from traces.masks import Mask, without_masks
from traces.models import REPORTED, Run, Step, TraceSpan, span
from traces.search import index, words
from traces.search.narrowing import Narrowing
from traces.search.needles import Needle
from traces.text import one_line

# So many steps of a stretch are fetched in case they are needed: at first, and on the second try.
_READ_AHEAD, _READ_FURTHER = 100, 400
# A row holds a step's run, position, kind and call, and its body and attachment as stored text.
# For a span, the kind is `SPAN`, and the body is packed.
_Row = tuple[str, int, str, str | None, Any, str | None]
_Wanted = dict[str, set[int]]  # The keys are runs, and the values positions.
SPAN = "span"


class Text(NamedTuple):
    """All that can be searched in a step or a span, or in the run's heading."""

    place: str  # Only a step has one.
    kind: str  # For a span, this is its name.
    call: str | None
    written: str
    folded: str
    span: str = ""


def whole(run: Run, sought: Sequence[Needle]) -> Iterator[Text]:
    """Every text of the run that may have one of the needles, without asking the index."""
    rows = _rows({}, [run])[run.id]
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
        short, wanted = [], _Wanted()
        for run in runs:
            if run.step_count + run.span_count > _READ_AHEAD:
                earliest = {each.needle: each for each in reversed(self._stretches[run.id])}
                wanted |= _within(run, [(a, min(b, a + ahead)) for a, b, _ in earliest.values()])
            elif self._stretches[run.id] and run.id not in self._fetched:
                short.append(run)
        self._fetched |= _rows(wanted, short)


def _within(run: Run, ranges: Iterable[tuple[int, int]]) -> _Wanted:
    return {run.id: {position for first, last in ranges for position in range(first, last + 1)}}


def _rows(wanted: _Wanted, whole: Sequence[Run] = ()) -> dict[str, dict[int, _Row]]:
    """Payloads stay text, since reading stops once all words are found and most are not parsed."""
    of_steps = Q(run__in=whole, position__lt=REPORTED)
    of_spans = Q(run__in=[run for run in whole if run.span_count])
    for run_id, positions in wanted.items():
        if own := [position for position in positions if position < REPORTED]:
            of_steps |= Q(run=run_id, position__in=LongList(own, "integer"))
        if numbers := [position - REPORTED for position in positions if position > REPORTED]:
            of_spans |= Q(run=run_id, number__in=LongList(numbers, "integer"))
    rows: dict[str, dict[int, _Row]] = defaultdict(dict)
    stored = map(stored_text, ("body", "attachment__value"))
    found = Step.objects.filter(of_steps)
    for row in found.values_list("run", "position", "kind", "call", *stored):
        rows[row[0]][row[1]] = row
    for run_id, n, packed in TraceSpan.objects.filter(of_spans).values_list(*index.OF_A_SPAN):
        rows[run_id][REPORTED + n] = (run_id, REPORTED + n, SPAN, None, packed, None)
    return rows


def _texts(run: Run, rows: Iterable[_Row], sought: Sequence[Needle]) -> Iterator[Text]:
    """A step that plainly has nothing that is still `sought` is passed over unparsed."""
    for _, position, kind, call, body, attachment in rows:
        if kind == SPAN:
            text = words.text_of_span(found := span.unpack(body))
            holder = found.parent if found.is_event else found.id
            yield Text("", one_line(found.name), None, text, _folded(text), holder)
            continue
        plain = body.isascii() and not attachment and "\\u" not in body
        if not plain or any(map(Needle.may_be_in, sought, repeat(body.lower()))):
            content = steps.read(kind, masking.shown(json.loads(body), Mask.record))
            text = words.text_of(content, attachment and masking.shown(json.loads(attachment)))
            yield Text(str(position), kind, call, text, _folded(text))
    heading = index.heading(run)
    yield Text("", "heading", None, heading, _folded(heading))


def _folded(text: str) -> str:
    """A mask's own words must not match, or the index would tell which values have those too."""
    return words.fold(without_masks(text) if masking.current() else text)
