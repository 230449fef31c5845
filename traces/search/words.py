"""What counts as a word, what matches it, and the terms by which the index knows a text."""

import json
import re
import unicodedata
import zlib
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, filterfalse, pairwise

from traces import payloads
from traces.payloads import Json, JsonObject

# In these scripts no space marks a word's end, so each character is a word. So is each emoji.
_SOLO = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3130-\u318f"
    "\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U0001f300-\U0001faff\U00020000-\U0003ffff"
)
_LETTER = rf"[^\W_{_SOLO}]"
_GAP = rf"(?:[^\w{_SOLO}]|_)"
_WORD = re.compile(rf"{_LETTER}+|[{_SOLO}]")
_ASCII_WORD = re.compile("[a-z0-9]+")  # the same for folded ASCII, and much quicker
_IS_SOLO = re.compile(f"[{_SOLO}]").match
_SIGN = "[a-z0-9_-]"
_COMPOUND = re.compile(rf"{_SIGN}{{3,}}")
# A compound of up to 80 signs is taken for an id if it has a digit, or at least 16 signs.
_ID = re.compile(rf"(?<!{_SIGN})(?=[a-z_-]{{16}}|[a-z_-]*+[0-9]){_SIGN}{{3,80}}+(?!{_SIGN})")
_HAS_DIGIT = re.compile(r"[0-9]").search
_IS_NUMBER = re.compile(r"[0-9]+e?").fullmatch  # JSON may be read out as 1000.0 but stored as 1e3
_WORD_END = re.compile(rf"(?!{_LETTER}|[_-])")
_LONGEST_TERM = 24
_SLICE, _OVERLAP = 30_000, 1_000  # PostgreSQL holds at most 1 MB of terms in a document
_WIDEST_GAP = 40  # between two words of a phrase
_SHOWN = ("text", "reasoning", "result", "reason", "note", "preview", "received")


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code).casefold()).casefold()
        self[code] = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", plain))
        return self[code]


_FOLDING = _Folding()


def fold(text: str) -> str:
    """Without case, accents or wide forms. It works character by character."""
    return text.lower() if text.isascii() else text.translate(_FOLDING)


def text_of(body: JsonObject, attachment: Json = None) -> str:
    """All that can be searched in a step, as it reads."""
    parts = [body[key] for key in _SHOWN if key in body]
    for call in body.get("calls", ()):
        parts += [call["name"], call["arguments"]]
    if body.get("decision") == "edit":
        parts.append(body.get("arguments"))
    if "error" in body:
        parts += [body["error"]["type"], body["error"]["message"]]
    return flatten([*parts, attachment])


def flatten(value: Json) -> str:
    return unicodedata.normalize("NFC", " ".join(filter(None, _leaves(value, 0))))


def _leaves(value: Json, depth: int) -> Iterator[str]:
    """JSON inside a string is opened too, since its escapes would hide words."""
    if isinstance(value, str) and depth < 4:
        value, depth = payloads.structured(value), depth + 1
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{key}:"
            yield from _leaves(item, depth)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, depth)
    elif value is not None:
        yield value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Document:
    first: int  # the positions of the steps that its text is from
    last: int
    terms: str

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.terms.encode())


def documents(texts: dict[int, str]) -> Iterator[Document]:
    """The index's terms for some steps' texts, cut so that a phrase's start is whole in one."""
    positions, folded = list(texts), list(map(fold, texts.values()))
    ends = list(accumulate(len(each) + 1 for each in folded))
    text, start = "\n".join(folded), 0
    while start < len(text):
        end = _word_end(text, start + _SLICE + _OVERLAP)
        first, last = (positions[bisect(ends, at)] for at in (start, end))
        yield Document(first, last, " ".join(sorted(_terms(text[start:end]))))
        start = end if end == len(text) else _word_end(text, end - _OVERLAP)


def _word_end(text: str, at: int) -> int:
    found = _WORD_END.search(text, at)
    return found.start() if found else len(text)


def _terms(text: str) -> set[str]:
    words = (_ASCII_WORD if text.isascii() else _WORD).findall(text)
    distinct = set(words)
    hashed = set(map(" ".join, pairwise(words)))
    hashed |= {f"^{start}" for start in {w[:1] for w in distinct} | {w[:2] for w in distinct}}
    hashed |= {gram for each in set(_ID.findall(text)) for gram in _grams(each)}
    return {word[:_LONGEST_TERM] for word in distinct} | set(map(_hash, hashed))


def _grams(text: str) -> list[str]:
    return [f"#{text[start : start + 3]}" for start in range(len(text) - 2)]


def _hash(text: str) -> str:
    """Pairs of words are countless, so they share a million terms. No word begins with a dot."""
    return f"·{zlib.crc32(text.encode()) & 0xFFFFF:x}"


@dataclass(frozen=True, eq=False)
class Needle:
    """One word or phrase of a query."""

    text: str  # as it is typed
    pattern: str  # a regular expression, in which `_SOLO` only ever shares a character class
    clues: tuple[str, ...]  # what every match holds, both as it reads and as it is stored
    fragment: str  # what may also lie anywhere inside an id
    options: list[list[str]]  # a match has all the terms of one option; a prefix ends in *
    exact_term: str  # a term that no text has without matching

    @classmethod
    def of(cls, text: str, *, quoted: bool) -> "Needle":
        folded = fold(unicodedata.normalize("NFC", text)) or text
        text = f'"{text}"' if quoted else text
        found = list(_WORD.finditer(folded))
        if not found:  # only signs, of which the index knows nothing
            return cls(text, re.escape(folded), (), "", [], "")
        words = [each[0] for each in found]
        is_prefix = not quoted and not _IS_SOLO(words[-1])
        whole, last = (words[:-1], words[-1]) if is_prefix else (words, "")
        fitting = bisect(list(accumulate(len(w) + _WIDEST_GAP for w in words)), _OVERLAP // 2) or 1
        if fitting < len(words):  # the rest may lie in the next document
            whole, last = words[:fitting], ""
        terms = [word[:_LONGEST_TERM] for word in whole]
        terms += [_hash(f"{a} {b}") for a, b in pairwise(whole)]
        if last:
            terms.append(f"{last[:_LONGEST_TERM]}*" if len(last) > 2 else _hash(f"^{last}"))
        telling = len(folded) >= 5 or _HAS_DIGIT(folded)
        fragment = folded if not quoted and telling and _COMPOUND.fullmatch(folded) else ""
        options = [terms, *([list(map(_hash, _grams(fragment)))] if fragment else [])]
        exact = len(words) == 1 and len(words[0]) < _LONGEST_TERM and not terms[0].startswith("·")
        pattern, clues = _pattern(found, is_prefix), tuple(filterfalse(_IS_NUMBER, words))
        return cls(text, pattern, clues, fragment, options, terms[0] if exact else "")

    def may_be_in(self, folded: str) -> bool:
        """Quick, and never wrong when it says no."""
        return all(map(folded.__contains__, self.clues))

    def spans(self, folded: str) -> Iterator[tuple[int, int]]:
        """Where it matches in a folded text: as words first, and then inside ids."""
        if not self.may_be_in(folded):
            return
        pattern = self._for_ascii if folded.isascii() else re.compile(self.pattern)
        yield from map(re.Match.span, pattern.finditer(folded))
        if self.fragment and self.fragment in folded:
            for each in _ID.finditer(folded):
                if self.fragment in each[0]:
                    start = each.start() + each[0].index(self.fragment)
                    yield start, start + len(self.fragment)

    @cached_property
    def _for_ascii(self) -> re.Pattern[str]:
        """The scripts' ranges take milliseconds to compile, and most texts do without them."""
        return re.compile(self.pattern.replace(_SOLO, ""))

    def is_in(self, folded: str) -> bool:
        return next(self.spans(folded), None) is not None


def _pattern(words: list[re.Match[str]], is_prefix: bool) -> str:
    source = re.escape(words[0][0])
    if not _IS_SOLO(words[0][0]):  # looking back afterwards lets the engine scan for the word
        source += f"(?<!{_LETTER}{source})"
    for before, word in pairwise(words):
        if _IS_SOLO(before[0]) or _IS_SOLO(word[0]):
            joined = before.end() == word.start() and _IS_SOLO(before[0]) and _IS_SOLO(word[0])
            source += "" if joined else f"{_GAP}{{0,{_WIDEST_GAP}}}"
        else:
            source += f"{_GAP}{{1,{_WIDEST_GAP}}}"
        source += re.escape(word[0])
    ends_word = not is_prefix and not _IS_SOLO(words[-1][0])
    return source + (f"(?!{_LETTER})" if ends_word else "")
