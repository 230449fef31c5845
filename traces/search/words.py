"""What counts as a word, and the terms by which the index knows a text.

Terms are stored, so a change to them needs a migration that empties the index. Those that are not
words begin with `·` or `§`: no word has these, and SQLite splits terms only at ASCII signs.
"""

import json
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from zlib import crc32

from traces import payloads, steps
from traces.payloads import Json
from traces.spans import Span

# In these scripts no space marks a word's end, so each character is a word. So is each emoji.
SOLO = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3130-\u318f"
    "\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U0001f300-\U0001faff\U00020000-\U0003ffff"
)
INDIC = "\u0900-\u0963\u0966-\u0dff"  # Python does not count these scripts' vowels as letters.
LETTER = rf"(?:[^\W_{SOLO}]|[{INDIC}])"
WORD = re.compile(rf"{LETTER}++|[{SOLO}]")
_ASCII_WORD = re.compile("[a-z0-9]+")  # This is WORD for folded ASCII, and much quicker.
ID_CHARACTER = "[a-z0-9_-]"
# A compound of up to 80 characters is taken for an id if it has a digit, or at least 16.
ID = re.compile(
    rf"(?<!{ID_CHARACTER})(?=[a-z_-]{{16}}|[a-z_-]*+[0-9]){ID_CHARACTER}{{3,80}}+(?!{ID_CHARACTER})"
)
_PUNCTUATION = re.compile(rf"[^\w\s{SOLO}{INDIC}]+")
_WORD_END = re.compile(rf"(?!{LETTER})")
# Accents include the optional vowels of Hebrew and Arabic, but not the stroke in ≠.
_ACCENT = re.compile("[\u0300-\u0337\u0339-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u065f\u0670]")
LONGEST_TERM = 24
_SLICE, OVERLAP = 30_000, 1_000  # PostgreSQL holds at most 1 MB of terms in a document.
_SEARCHED_FIELDS = (
    "text",
    "reasoning",
    "result",
    "reason",
    "note",
    "preview",
    "received",
    "summary",
)


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code).casefold()).casefold()
        self[code] = unicodedata.normalize("NFC", _ACCENT.sub("", plain))
        return self[code]


_FOLDING = _Folding()


def fold(text: str) -> str:
    """Remove case, accents and wide forms, character by character."""
    return text.lower() if text.isascii() else text.translate(_FOLDING)


def text_of(content: steps.Content, attachment: Json = None) -> str:
    parts = [getattr(content, name, None) for name in _SEARCHED_FIELDS]
    match content:
        case steps.ModelTurn(calls=calls):
            parts += [[call.name, call.arguments] for call in calls]
        case steps.Decision(decision="edit", arguments=arguments):
            parts.append(arguments)
        case steps.Advice(concerns=concerns):
            parts += [concern.text for concern in concerns]
        case steps.Outcome(error=steps.Fault(kind, message)):
            parts += [kind, message]
    return flatten([*parts, attachment])


def text_of_span(span: Span) -> str:
    return flatten([span.name, span.id, span.error, span.attributes, span.events])


def flatten(value: Json) -> str:
    _add_leaves(value, 0, leaves := list[str]())
    return unicodedata.normalize("NFC", " ".join(filter(None, leaves)))


def _add_leaves(value: Json, depth: int, leaves: list[str]) -> None:
    """JSON inside a string is opened too, since its escapes would hide words."""
    if isinstance(value, str) and depth < 4:
        value, depth = payloads.structured(value), depth + 1
    if isinstance(value, str):
        leaves.append(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            leaves.append(f"{key}:")
            _add_leaves(item, depth, leaves)
    elif isinstance(value, list):
        for item in value:
            _add_leaves(item, depth, leaves)
    elif value is not None:
        leaves.append(json.dumps(value))


@dataclass(frozen=True)
class Document:
    first: int  # Its text is from the steps at positions `first` to `last`.
    last: int
    terms: str

    @property
    def checksum(self) -> int:
        return crc32(self.terms.encode())


def documents(texts: dict[int, str]) -> Iterator[Document]:
    """The index's terms for some steps' texts.

    Each document reads on past the cut at which the next begins, so that an id or the start of a
    phrase is whole in one of them.
    """
    positions, folded = list(texts), list(map(fold, texts.values()))
    ends = list(accumulate(len(each) + 1 for each in folded))
    text, start = "\n".join(folded), 0
    while start < len(text):
        cut = _word_end(text, start + _SLICE)
        end = _word_end(text, cut + OVERLAP)
        first, last = (positions[bisect(ends, at)] for at in (start, end))
        yield Document(first, last, " ".join(sorted(_terms(text[start:end]))))
        start = end if end == len(text) else cut


def _word_end(text: str, at: int) -> int:
    found = _WORD_END.search(text, at)
    return found.start() if found else len(text)


def _terms(text: str) -> set[str]:
    words = (_ASCII_WORD if text.isascii() else WORD).findall(text)
    distinct = set(words)
    hashed = {f"^{start}" for start in {w[:1] for w in distinct} | {w[:2] for w in distinct}}
    hashed |= {gram for each in set(ID.findall(text)) for gram in grams(each)}
    spelled = {w[:LONGEST_TERM] for w in distinct} | punctuation_terms(text)
    return {*spelled, *pair_terms(words), *map(hashed_term, hashed)}


def pair_terms(words: list[str]) -> list[str]:
    """Give a term for each two neighbours. Pairs are countless, so they share a million terms.

    Two letters of the second word fix all but the term's last digit, and three fix that, so that a
    pair can be looked up by its start.
    """
    starts = {word: crc32(f"{word} ".encode()) for word in set(words)}
    ends = {word: (word[:2].encode(), crc32(word[:3].encode()) & 0xF) for word in starts}
    numbers = (crc32(ends[b][0], starts[a]) & 0xFFFF0 | ends[b][1] for a, b in pairwise(words))
    return [f"·{number:05x}" for number in numbers]


def punctuation_terms(text: str) -> set[str]:
    """Give a term for each sign such as `€`, and for each two that touch, such as `->`."""
    rows = set(_PUNCTUATION.findall(text))
    pieces = {row[at : at + size] for row in rows for size in (1, 2) for at in range(len(row))}
    return {"".join(f"§{ord(sign):x}" for sign in piece) for piece in pieces}


def grams(text: str) -> list[str]:
    return [f"#{text[start : start + 3]}" for start in range(len(text) - 2)]


def hashed_term(text: str) -> str:
    """The term for a word's first letters, or for three characters of an id."""
    return f"·{crc32(text.encode()) & 0xFFFFF:05x}"
