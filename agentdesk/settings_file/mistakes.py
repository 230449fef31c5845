"""The wording of mistakes, each of which names its key and what would be valid there."""

import re
import typing
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from fnmatch import filter as matching
from types import UnionType
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from agentdesk.config import DESK_KEYS, Config
from approvals.arguments.schemas import place
from traces.refusals import Invalid
from traces.text import clip, count, one_line, reveal

_MAX_CHOICES = 50
_TOML_WORDS = {
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": 'must be a list, such as ["a", "b"]; or tables in double brackets',
    "bool_type": "must be true or false",
}


class BadSettings(Invalid):
    def __init__(self, file: str, mistakes: Sequence[str]) -> None:
        listed = "".join(f"\n  {reveal(mistake)}" for mistake in mistakes)
        super().__init__(f"{file} has {count(len(mistakes), 'mistake')}:{listed}")


def choices(given: str, valid: Iterable[str], noun: str) -> str:
    valid = list(valid)
    guess = "".join(f"Did you mean {close}? " for close in get_close_matches(given, valid, 1))
    more = f" and {len(valid) - _MAX_CHOICES:,} more" if len(valid) > _MAX_CHOICES else ""
    return f"{guess}Valid {noun}: {', '.join(valid[:_MAX_CHOICES]) or 'none are defined'}{more}."


def require_known(noun: str, name: str, valid: Collection[str]) -> None:
    """Refuse a name that the settings lack, such as an agent's, and list those that they have."""
    if name not in valid:
        shown = one_line(name, 80)
        raise Invalid(f"There is no {noun} {shown!r}. {choices(shown, valid, f'{noun}s')}")


def unmatched(key: str, patterns: list[str], tools: Collection[str]) -> Iterator[str]:
    for pattern in patterns:
        if not matching(tools, pattern):
            yield f"{key}: {pattern} matches no tool. {choices(pattern, tools, 'tools')}"


def not_toml(error: Exception, text: str) -> str:
    """A pasted no-break space or curly quote looks right, so the character at fault is named."""
    fault = f"it is not valid TOML: {error}"
    if at := re.search(r"line (\d+), column (\d+)\)$", fault):
        character = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not character.isascii():
            return f"{fault}. The character there is {unicodedata.name(character, 'not ASCII')}."
    return fault


def explain(error: ErrorDetails) -> str:
    path = [part for part in error["loc"] if part != "[key]"]
    key, kind = place(path, "the file"), error["type"]
    if kind == "extra_forbidden":
        valid = [name for name in _table_at(path[:-1]).model_fields if name not in DESK_KEYS]
        return f"{key}: unknown key. {choices(str(path[-1]), valid, 'keys')}"
    if kind == "missing":
        field = _table_at(path[:-1]).model_fields[str(path[-1])]
        options = [a for a in typing.get_args(field.annotation) if isinstance(a, str)]
        return f"{key}: is required" + (f"; one of {', '.join(options)}" if options else "")
    if kind == "value_error":  # The value is not quoted, as it may be a misplaced secret.
        return f"{key}: {error['ctx']['error']}".splitlines()[0]
    wanted = _TOML_WORDS.get(kind) or error["msg"].replace("Input should", "must")
    return f"{key}: {wanted}, not {clip(repr(error['input']), 60)}"


def _table_at(path: Sequence[str | int]) -> type[BaseModel]:
    shape: Any = Config
    for part in path:
        inner = typing.get_args(shape)
        shape = inner[-1] if inner else shape.model_fields[part].annotation
        shape = typing.get_args(shape)[0] if isinstance(shape, UnionType) else shape
    return typing.cast(type[BaseModel], shape)
