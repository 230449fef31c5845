"""A short stretch of a step's text, with what matched marked."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from traces.search.needles import Needle
from traces.search.words import fold

_BEFORE, _LENGTH = 45, 170
_SPACES = re.compile(r"\s\s+|[^\S ]")


@dataclass(frozen=True)
class Snippet:
    place: str  # This is the step's. It is empty for the run's id and context, and for a span.
    label: str
    parts: list[tuple[str, bool]]  # Each piece of text comes with whether it matched.
    span: str = ""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.parts)


def cut(text: str, folded: str, needles: Sequence[Needle]) -> list[tuple[str, bool]]:
    """Cut around the first match of the first needle, which must have one."""
    first = next(needles[0].spans(folded))
    begin, end = max(0, first[0] - _BEFORE), max(first[1], first[0] + _LENGTH - _BEFORE)
    spans = [first]
    near = max(0, begin - 80)  # With this margin, a cut word is not taken for a whole one.
    around = folded[near : end + 80]
    for needle in dict.fromkeys(needles):
        found = islice(needle.spans(around), 50)
        spans += [(near + a, near + b) for a, b in found if begin <= near + a and near + b <= end]
    if not text.isascii():  # Folding may have changed the length, as from ß to ss.
        ends = list(accumulate(len(fold(char)) for char in text[: 2 * end + 100]))
        spans = [(bisect_right(ends, a), bisect_left(ends, b) + 1) for a, b in spans]
        begin, end = bisect_right(ends, begin), bisect_left(ends, end) + 1

    parts, at = [("…" if begin else "", False)], begin
    for start, stop in sorted(spans):
        if stop > at:
            parts += [(text[at:start], False), (text[max(at, start) : stop], True)]
            at = stop
    parts += [(text[at:end], False), ("…" if end < len(text) else "", False)]
    return [(_one_line(part), hit) for part, hit in parts if part]


def _one_line(text: str) -> str:
    return text if text.isprintable() and "  " not in text else _SPACES.sub(" ", text)
