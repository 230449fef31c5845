"""Finding private values in a text. Every search here takes time in proportion to the text."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2
from stdnum import iban, luhn
from stdnum.us import ssn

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
_GAP = r"[ \t\n.\u00a0\u2009\u202f\u2010-\u2015-]"
# Each issuer's numbers begin like this, and times counted from 1970 or written as digits do not.
_CARD = re.compile(
    rf"(?=[2-6]){_START}(?=((?:2[2-7]|[3-6][0-9])[0-9]{{2}}"
    rf"(?:[0-9]{{9,15}}|(?:{_GAP}{{1,3}}[0-9]{{1,8}}){{2,4}})){_END})"
)
_IBAN = re.compile(
    rf"(?=[A-Za-z]{{2}}[0-9]{{2}}){_START}(?=(.{{4}}(?:{_GAP}?[0-9A-Za-z]){{11,30}}){_END})"
)
_SSN = re.compile(
    rf"(?=[0-9]){_START}(?<![0-9]-)[0-9]{{3}}({_GAP})[0-9]{{2}}\1[0-9]{{4}}{_END}(?!-[0-9])"
)
# Nine digits in a row are far more often an order's number, so they count only after a label.
_NAMED_SSN = re.compile(r"(?i)(?:ssn|social.security)[^0-9\n]{0,24}([0-9]{9})(?![0-9])")
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]++(?:'[\w.+%-]++)?@(?:[\w-]++\.){1,10}[^\W\d_]{2,}")
_ENCODED_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++%40(?:[\w-]++\.){1,10}[A-Za-z]{2,}")
_GROUP = re.compile("[0-9A-Za-z]+")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CUT = re.compile(rf"(?P<after>{re.escape(GAP_ENDS)}\n)|\n\[… truncated|…")
_STUMP = re.compile(r"[^\s\"\[\]{},:]*+(?:[^\S\n][0-9A-Z]++\b)*+")
_LONGEST_STUMP, _SHORTEST_CLIP = 100, 190
_SCALAR = re.compile(r"[^\s,}\]\\]*+(?:,[0-9]{3}[0-9.]*+)*+")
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
    for sign, shape in (("@", _EMAIL), ("%40", _ENCODED_EMAIL)):
        if sign in text:
            yield from (Place(*found.span(), "email") for found in shape.finditer(text))


KINDS: dict[str, Find] = {"card": _cards, "us-ssn": _ssns, "iban": _ibans, "email": _emails}


@cache
def compiled(pattern: str) -> Any:
    """RE2 never backtracks, so no pattern can stall a page. Raises ValueError for a bad one."""
    options = re2.Options()
    options.log_errors = False
    try:
        shape = re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise ValueError(f"must be a regular expression in RE2's syntax ({why})") from None
    if shape.search(""):
        raise ValueError("must not match an empty text")
    return shape


def by_pattern(name: str, pattern: str) -> Find:
    def find(text: str) -> Iterator[Place]:
        for found in compiled(pattern).finditer(_SURROGATE.sub("\ufffd", text)):
            if found.end() > found.start():
                yield Place(found.start(), found.end(), name)

    return find


def by_key(name: str) -> Find:
    """Find a field in JSON that cannot be parsed: it is cut, quoted in prose, or Python's."""
    path = rf"(?:[\w.-]{{0,200}}\.)?{re.escape(name)}"
    key = re.compile(rf"""(?i)(["']){path}(\\{{0,7}})\1\s{{0,9}}:\s{{0,99}}""")

    # The desk's own repairs and faults begin with an argument's name, and addresses have queries.
    label = re.compile(rf"(?i)(?<!\w){re.escape(name)}(?:: ([^\n;]++)|=([^\s&;]++))")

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


def at_cuts(text: str) -> Iterator[Place]:
    """Titles, messages and excerpts are stored cut, and half a value passes no checksum.

    People write an ellipsis too, so the word before a plain one must look like part of a value.
    """
    for cut in _CUT.finditer(text) if "…" in text else ():
        if cut["after"]:
            start = cut.end()
            end = start + len(_matched(_STUMP, text[start : start + _LONGEST_STUMP]))
        else:
            end = cut.start()
            start = end - len(_matched(_STUMP, text[max(0, end - _LONGEST_STUMP) : end][::-1]))
        stump = text[start:end]
        is_ours = cut[0] != "…" or _SHORTEST_CLIP <= end == len(text) - 1
        if stump and (is_ours or "@" in stump or sum(map(str.isdigit, stump)) >= 6):
            yield Place(start, end, "fragment")


def _matched(shape: re.Pattern[str], text: str) -> str:
    found = shape.match(text)
    return found[0] if found else ""
