"""A team's own patterns. RE2 never backtracks, so none of them can stall a page."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

_SURROGATE = re.compile("[\ud800-\udfff]")
# In RE2's syntax, a token either gives a pattern its structure, or quotes a text, or is an atom.
_TOKEN = re.compile(
    r"(?P<structure>\(\?P?<\w+>|\(\?[\w-]*[:)]|[()|*+?]|\{[0-9]+(?:,[0-9]*)?\})"
    r"|\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|\\[pPx]\{[^}]*\}|\\x..|\\[pP].|\\[0-7]{1,3}|\\?.",
    re.DOTALL,
)


def validated(pattern: str) -> str:
    """Raises ValueError for a pattern that could not work."""
    try:
        shape = _compiled(pattern)
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise ValueError(f"must be a regular expression in RE2's syntax ({why})") from None
    if shape.search(""):
        raise ValueError("must not match an empty text")
    return pattern


def matches(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    found = _compiled(pattern).finditer(_readable(text))
    return (each.span() for each in found if each.end() > each.start())


def unfinished_from(pattern: str, text: str) -> int:
    """From where on the text could be the beginning of a match that goes on past its end."""
    shape = _in_part(pattern, r"\z", "(?:{})\\z")
    return int(shape.search(_readable(text)).start())


def begun_before(pattern: str, text: str) -> int:
    """Up to where the text could be the end of a match that began before it."""
    return int(_in_part(pattern, r"\A", "{}").match(_readable(text)).end())


@cache
def _in_part(pattern: str, edge: str, around: str) -> Any:
    """RE2 has no partial matching, so each atom is allowed to match the text's edge instead."""

    def or_edge(token: re.Match[str]) -> str:
        atoms = [token[0]] if token["quoted"] is None else map(re2.escape, token["quoted"])
        return token["structure"] or "".join(f"(?:{atom}|{edge})" for atom in atoms)

    # The new pattern is a few times as large, and must still fit where the team's own did.
    return _compiled(around.format(_TOKEN.sub(or_edge, pattern)), longest_match=True, max_mem=2**27)


@cache
def _compiled(pattern: str, **settings: object) -> Any:
    options = re2.Options()
    for name, value in (settings | {"log_errors": False}).items():
        setattr(options, name, value)
    return re2.compile(pattern, options)


def _readable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)
