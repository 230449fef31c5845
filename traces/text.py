"""Untrusted text, made safe to read: nothing in it can hide, reorder or control the display."""

import re
import unicodedata
from collections.abc import Callable

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n\x20-\x7e]")
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"}
# Fillers, joiners, variation selectors and the Braille blank draw nothing either.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0f"
    "\U000e0100-\U000e01ef]"
)


def reveal(text: str, spell: Callable[[str], str] = "<{}>".format) -> str:
    """Replace each invisible character with `spell` of its code point, such as `<U+202E>`."""
    if text.isascii() and text.isprintable():
        return text

    def replace(match: re.Match[str]) -> str:
        char = match[0]
        unseen = unicodedata.category(char) in _UNSEEN_CATEGORIES or _BLANKS.match(char)
        return spell(f"U+{ord(char):04X}") if unseen else char

    return _NOT_PLAIN_ASCII.sub(replace, text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    """A short label that any database column, log or terminal can hold."""
    return clip(reveal(" ".join(text[: limit * 4].split())), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 10_000:
        return f"{milliseconds / 1000:.1f} s"
    seconds, parts = int(milliseconds // 1000), list[str]()
    for unit, size in _UNITS:
        amount, seconds = divmod(seconds, size)
        if amount or parts:
            parts.append(f"{amount} {unit}" if amount else "")
    return " ".join(parts[:2]).strip()
