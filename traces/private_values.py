"""Finding private values in a text. Every search here takes time in proportion to the text."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from stdnum import iban, luhn
from stdnum.us import ssn

from traces import patterns
from traces.steps import GAP_ENDS


class Place(NamedTuple):
    start: int
    end: int
    kind: str
    quote: str = ""  # Its mask goes between two of these, so that JSON text stays JSON.


Find = Callable[[str], Iterator[Place]]

# A value is no part of a longer id or a decimal, but may follow an escape such as \n or %20.
_START = r"(?:(?<![0-9A-Za-z])(?<![0-9]\.)|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_END = r"(?![0-9A-Za-z])"
_GAP = r"[ \t\r\n.+\u00a0\u00ad\u2009\u200b\u202f\u2010-\u2015-]"
# Addresses and JSON text spell a space like this, and East Asian keyboards type wide characters.
_SPELLED_SPACE = re.compile(r"%20|\\u00[aA]0")
_NARROW = {0x3000: " "} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
# Each issuer's numbers begin like this, and times counted from 1970 or written as digits do not.
_CARD = re.compile(
    rf"(?=[2-6]){_START}(?=((?:2[2-7]|[3-6][0-9])[0-9]{{2}}"
    rf"(?:[0-9]{{9,15}}|(?:{_GAP}{{1,6}}[0-9]{{1,8}}){{2,4}})){_END})"
)
_IBAN = re.compile(
    rf"(?=[A-Za-z]{{2}}[0-9]{{2}}){_START}"
    rf"(?=(.{{4}}(?:{_GAP}{{0,6}}+[0-9A-Za-z]){{11,30}}){_END})"
)
_SSN = re.compile(
    rf"(?=[0-9]){_START}(?<![0-9]-)"
    rf"[0-9]{{3}}({_GAP}|   )[0-9]{{2}}\1[0-9]{{4}}{_END}(?!-[0-9])"
)
# Nine digits in a row are far more often an order's number, so they count only after a label.
_NAMED_SSN = re.compile(r"(?i)(?:ssn|social.security)[^0-9\n]{0,24}([0-9]{9})(?![0-9])")
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]++(?:'[\w.+%-]++)?@(?:[\w-]++\.){1,10}[^\W\d_]{2,}")
_ENCODED_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++(?:%40|\\u0040)(?:[\w-]++\.){1,10}[A-Za-z]{2,}")
_GROUP = re.compile("[0-9A-Za-z]+")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CUT = re.compile(rf"(?P<after>{re.escape(GAP_ENDS)}\n)|\n\[… truncated|…")
_STUMP = re.compile(r"[^\s\"\[\]{},:]*+(?:[^\S\n][0-9A-Z]++\b)*+")
_LONGEST_STUMP, _SHORTEST_CLIP = 100, 190
_SCALAR = re.compile(r"[^\s,}\]\\]*+(?:,[0-9]{3}[0-9.]*+)*+")
# A field's name may be followed by a path into it, and then comes a remark or an assignment.
_LABELLED = (
    r"(?:(?:\.\w++|\[[^\[\]\n]{1,200}+\]){0,64}+: ([^\n;]++)"
    r"""| ?= ?('[^'\n]*+'|"[^"\n]*+"|[^\s&;]++)|>([^<\n]++)</)"""
)
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]')


def _cards(text: str) -> Iterator[Place]:
    def is_card(digits: str) -> bool:
        return 13 <= len(digits) <= 19 and luhn.is_valid(digits)

    for place in _checked(_CARD, text, "card", is_card):
        near = _UUID.finditer(text, max(0, place.start - 36), place.end + 36)
        if not any(each.start() <= place.start < each.end() for each in near):
            yield place


def _ibans(text: str) -> Iterator[Place]:
    return _checked(_IBAN, text, "iban", lambda code: iban.is_valid(code, check_country=False))


def _checked(
    shape: re.Pattern[str], text: str, kind: str, is_valid: Callable[[str], bool]
) -> Iterator[Place]:
    """Other groups may follow a value, as an expiry date does, so shorter runs are tried too."""
    for found in shape.finditer(text):
        groups = list(_GROUP.finditer(text, *found.span(1)))
        while groups and not is_valid("".join(group[0] for group in groups)):
            groups.pop()
        if groups:
            yield Place(found.start(), groups[-1].end(), kind)


def _ssns(text: str) -> Iterator[Place]:
    for found in _SSN.finditer(text):
        if ssn.is_valid(found[0].replace(found[1], "")):
            yield Place(*found.span(), "us-ssn")
    for found in _NAMED_SSN.finditer(text):
        if ssn.is_valid(found[1]):
            yield Place(*found.span(1), "us-ssn")


def is_named_ssn(key: str, value: object) -> bool:
    found = isinstance(value, str | int) and _NAMED_SSN.search(f"{key} {value}")
    return bool(found and found[1] == str(value) and ssn.is_valid(found[1]))


def _emails(text: str) -> Iterator[Place]:
    for sign, shape in (("@", _EMAIL), ("%40", _ENCODED_EMAIL), ("\\u0040", _ENCODED_EMAIL)):
        if sign in text:
            yield from (Place(*found.span(), "email") for found in shape.finditer(text))


def _in_any_spelling(find: Find) -> Find:
    """The plain spelling is just as long, so a place in it is the same place in the text."""

    def find_plainly(text: str) -> Iterator[Place]:
        narrow = text if text.isascii() else text.translate(_NARROW)
        return find(_SPELLED_SPACE.sub(lambda space: " " * len(space[0]), narrow))

    return find_plainly


_FINDERS = {"card": _cards, "us-ssn": _ssns, "iban": _ibans, "email": _emails}
KINDS = {kind: _in_any_spelling(find) for kind, find in _FINDERS.items()}


def by_pattern(name: str, pattern: str) -> Find:
    return lambda text: (Place(*span, name) for span in patterns.matches(pattern, text))


def by_key(name: str) -> Find:
    """Find a field in JSON that cannot be parsed: it is cut, quoted in prose, or Python's."""
    path = rf"(?:[\w.-]{{0,200}}\.)?{re.escape(name)}"
    key = re.compile(rf"""(?i)(["']){path}(\\{{0,7}})\1\s{{0,9}}:\s{{0,99}}""")

    # The desk's own repairs and faults begin with an argument's name, addresses have queries,
    # and tools answer in XML or with the spelling of a Python object.
    label = re.compile(rf"(?i)(?<!\w){re.escape(name)}{_LABELLED}")

    def find(text: str) -> Iterator[Place]:
        for labelled in label.finditer(text):
            yield Place(*labelled.span(labelled.lastindex or 0), name)
        at = 0
        while found := key.search(text, at):
            at = _end_of_value(text, found.end(), found[2])
            if text[found.end() : at] not in ("", "null", "None"):
                yield Place(found.end(), at, name, quote=found[2] + found[1])

    return find


def _end_of_value(text: str, start: int, escapes: str) -> int:
    """A value that is never closed reaches to the end of the text."""
    if text.startswith(("{", "["), start):
        depth = 0
        for sign in _BRACKET.finditer(text, start):
            if not (depth := depth + (sign[0] in ("{", "[")) - (sign[0] in ("}", "]"))):
                return sign.end()
        return len(text)
    for quote in (f'{escapes}"', f"{escapes}'"):
        if text.startswith(quote, start):
            closed = re.compile(rf"(?<!\\){re.escape(quote)}").search(text, start + len(quote))
            return closed.end() if closed else len(text)
    return start + len(_matched(_SCALAR, text[start : start + _LONGEST_STUMP]))


def at_cuts(own: Collection[str], text: str) -> Iterator[Place]:
    """Titles, messages and excerpts are stored cut, and half a value passes no checksum.

    People write an ellipsis too, so the word before a plain one must look like part of a value.
    The team's `own` patterns may match several words, so they are tried on both sides of a cut.
    """
    cuts = list(_CUT.finditer(text)) if "…" in text else []
    ours = [cut for cut in cuts if cut[0] != "…" or _SHORTEST_CLIP <= cut.start() == len(text) - 1]
    for cut in (cut for cut in cuts if cut[0] == "…"):
        stump = _stump(text[max(0, cut.start() - _LONGEST_STUMP) : cut.start()][::-1])
        if "@" in stump or sum(map(str.isdigit, stump)) >= 6:
            yield Place(cut.start() - len(stump), cut.start(), "fragment")
    for before, after in pairwise([None, *ours, None]) if ours else ():
        start, end = before.end() if before else 0, after.start() if after else len(text)
        piece = text[start:end]
        if before and before["after"]:
            kept = max([len(_stump(piece)), *(patterns.begun_before(each, piece) for each in own)])
            yield from [Place(start, start + kept, "fragment")] * bool(kept)
        if after and not after["after"]:
            word = len(piece) - len(_stump(piece[::-1]))
            first = start + min([word, *(patterns.unfinished_from(each, piece) for each in own)])
            yield from [Place(first, end, "fragment")] * (first < end)


def _stump(text: str) -> str:
    return _matched(_STUMP, text[:_LONGEST_STUMP])


def _matched(shape: re.Pattern[str], text: str) -> str:
    found = shape.match(text)
    return found[0] if found else ""
