"""A query's words and phrases: what to ask the index for, and what matches them in a text."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, filterfalse, pairwise

from traces.search.words import (
    ID,
    ID_CHARACTER,
    INDIC,
    LETTER,
    LONGEST_TERM,
    OVERLAP,
    SOLO,
    WORD,
    fold,
    grams,
    hashed_term,
    pair_terms,
    punctuation_terms,
)

_WIDEST_GAP = 40  # So many characters may lie between two words of a phrase.
_SURELY_WHOLE = OVERLAP // 2  # The rest of a longer match may lie in the next document.
_LETTERS = re.compile(f"{LETTER}*+")
_GAP = re.compile(rf"(?:[^\w{SOLO}{INDIC}]|_){{0,{_WIDEST_GAP}}}")
_COMPOUND = re.compile(rf"{ID_CHARACTER}{{3,}}")
_HAS_DIGIT = re.compile(r"[0-9]").search
# A number is no clue, since JSON that is stored as 1e3 reads as 1000.0.
_IS_NUMBER = re.compile(r"[0-9]+e?").fullmatch
_IS_SOLO = re.compile(f"[{SOLO}]").match


@dataclass(frozen=True, eq=False)
class Needle:
    text: str
    pattern: "_Pattern"
    options: list[list[str]]  # A match has all the terms of one option. A prefix ends in *.
    clues: tuple[str, ...] = ()  # Every match holds these, both as it reads and as it is stored.
    fragment: str = ""  # This may also lie anywhere inside an id.
    exact_term: str = ""  # Every text with this term matches.

    @classmethod
    def of(cls, text: str, *, quoted: bool) -> "Needle":
        folded = fold(unicodedata.normalize("NFC", text)) or text
        text = f'"{text}"' if quoted else text
        found = list(WORD.finditer(folded))
        if not found:
            signs = sorted(punctuation_terms(folded[:_SURELY_WHOLE]))
            pattern = _Pattern(re.compile(re.escape(folded)), folded)
            return cls(text, pattern, options=[signs] if signs else [])
        words = [each[0] for each in found]
        is_prefix = not quoted and not _IS_SOLO(words[-1])
        whole, last = (words[:-1], words[-1]) if is_prefix else (words, "")
        fitting = bisect(list(accumulate(len(w) + _WIDEST_GAP for w in words)), _SURELY_WHOLE) or 1
        if fitting < len(words):
            whole, last = words[:fitting], ""
        terms = _terms(whole, last)
        telling = len(folded) >= 5 or _HAS_DIGIT(folded)
        fragment = folded if not quoted and telling and _COMPOUND.fullmatch(folded) else ""
        options = [terms, *([list(map(hashed_term, grams(fragment)))] if fragment else [])]
        exact = len(words) == 1 and len(words[0]) < LONGEST_TERM and not terms[0].startswith("·")
        pattern, clues = _Pattern.of(found, is_prefix), tuple(filterfalse(_IS_NUMBER, words))
        return cls(text, pattern, options, clues, fragment, terms[0] if exact else "")

    def may_be_in(self, folded: str) -> bool:
        """This test is quick, and never wrong when it says no."""
        for clue in self.clues:  # noqa: SIM110 (`all` takes three times as long)
            if clue not in folded:
                return False
        return True

    def spans(self, folded: str) -> Iterator[tuple[int, int]]:
        """Where it matches in a folded text: as words first, and then inside ids."""
        yield from self.pattern.spans(folded)
        if self.fragment and self.fragment in folded:
            for each in ID.finditer(folded):
                if self.fragment in each[0]:
                    start = each.start() + each[0].index(self.fragment)
                    yield start, start + len(self.fragment)

    def is_in(self, folded: str) -> bool:
        return self.may_be_in(folded) and any(self.spans(folded))


def _terms(whole: list[str], start: str) -> list[str]:
    """The terms of a text that has the `whole` words in a row, and then perhaps `start`."""
    terms = [*(word[:LONGEST_TERM] for word in whole), *pair_terms(whole)]
    if start:
        terms.append(f"{start[:LONGEST_TERM]}*" if len(start) > 2 else hashed_term(f"^{start}"))
    if whole and len(start) > 1:
        (pair,) = pair_terms([whole[-1], start])
        terms.append(pair if len(start) > 2 else f"{pair[:-1]}*")
    return terms


@dataclass(frozen=True)
class _Pattern:
    """Words in a row. An exact regular expression would take milliseconds a word to compile."""

    rough: re.Pattern[str]  # This finds each place where a match may start.
    first: str
    rest: tuple[tuple[range, str], ...] = ()  # Each word follows a gap of so many signs.
    starts_word: bool = False
    ends_word: bool = False

    @classmethod
    def of(cls, words: list[re.Match[str]], is_prefix: bool) -> "_Pattern":
        def gap(before: re.Match[str], word: re.Match[str]) -> range:
            solo = [bool(_IS_SOLO(each[0])) for each in (before, word)]
            joined = all(solo) and before.end() == word.start()
            return range(0 if any(solo) else 1, 1 if joined else _WIDEST_GAP + 1)

        rest = tuple((gap(before, word), word[0]) for before, word in pairwise(words))
        ends_word = not is_prefix and not _IS_SOLO(words[-1][0])
        first = words[0][0]
        # Each group is atomic, since an emoji would fit both the gap and the word.
        further = (rf"(?>[\W_]{{0,{_WIDEST_GAP}}}?{re.escape(word)})" for _, word in rest)
        rough = re.compile(re.escape(first) + "".join(further))
        return cls(rough, first, rest, not _IS_SOLO(first), ends_word)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        at = 0
        while place := self.rough.search(text, at):
            start = place.start()
            if self.starts_word and start and (past := _past(_LETTERS, text, start - 1)) > start:
                at = past  # The place was inside a word.
            elif end := self._end(text, start + len(self.first)):
                yield start, (at := end)
            else:
                at = start + 1

    def _end(self, text: str, at: int) -> int | None:
        for widths, word in self.rest:
            start = _past(_GAP, text, at)
            if start - at not in widths or not text.startswith(word, start):
                return None
            at = start + len(word)
        return None if self.ends_word and _past(_LETTERS, text, at) > at else at


def _past(run: re.Pattern[str], text: str, at: int) -> int:
    found = run.match(text, at)
    return found.end() if found else at
