"""The evaluation of a condition, which is true, false or unknown, and never raises."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from cel_expr_python import cel

from approvals.conditions import functions, outline, rewrites, syntax
from approvals.conditions.functions import UNREADABLE
from approvals.conditions.lookbacks import Lookback
from traces.payloads import Json

# The library cuts a string at NUL, and raises on a lone surrogate or an integer outside this range.
_BROKEN_TEXT = re.compile("[\0\ud800-\udfff]")
_INTEGERS = range(-(2**63), 2**64)


class Facts:
    """The variables of conditions. Each is converted once, and only if a condition reads it.

    A list that is costly to make may therefore be given as an iterator.
    """

    def __init__(self, values: Mapping[str, Json]) -> None:
        self._values = values
        self._converted: dict[str, Json] = {}
        self.has_unreadable = False

    def select(self, names: frozenset[str]) -> dict[str, Json]:
        for name in names & self._values.keys() - self._converted.keys():
            self._converted[name] = self._convert(self._values[name])
        return {name: value for name, value in self._converted.items() if name in names}

    def _convert(self, value: Json) -> Json:
        if isinstance(value, str):
            readable = not _BROKEN_TEXT.search(value)
        elif isinstance(value, dict):
            # Unreadable keys all become the same one, so a map with several cannot be read at all.
            converted = {self._convert(key): self._convert(item) for key, item in value.items()}
            return converted if len(converted) == len(value) else UNREADABLE
        elif isinstance(value, list | Iterator):
            return [self._convert(item) for item in value]
        else:
            readable = not isinstance(value, int) or value in _INTEGERS
        self.has_unreadable |= not readable
        return value if readable else UNREADABLE


def reads(source: str, variable: str) -> bool:
    try:
        return variable in outline.of(source).variables
    except syntax.Unparsable:
        return False


def lookbacks(sources: Iterable[str | None]) -> list[Lookback]:
    """What the conditions' calls of `recent` ask for. Each is a variable of their facts."""
    found: list[Lookback] = []
    for source in filter(None, sources):
        with suppress(syntax.Unparsable):
            found += outline.of(source).lookbacks
    return list(dict.fromkeys(found))


def holds(source: str, facts: Facts, **more: str) -> bool | None:
    """Return None if the condition cannot be evaluated. `more` are further variables."""
    with suppress(syntax.Unparsable, RuntimeError):  # The library raises when a loop is too long.
        answer = evaluate(source, facts, **more)
        if answer.type() == cel.Type.BOOL:  # An error is a value of a type of its own.
            return bool(answer.value())
    return None


def require_valid(source: str) -> None:
    """Raises `Unparsable` for a condition that no call could make work."""
    try:
        evaluate(source, Facts({}))
    except RuntimeError as error:
        raise syntax.Unparsable(syntax.fault(error)) from None


def evaluate(source: str, facts: Facts, **more: str) -> cel.Value:
    read = outline.of(source)
    names = read.variables | {each.variable for each in read.lookbacks}
    values = facts.select(names) | more
    with syntax.library_lock:
        return _program(source, names, facts.has_unreadable).eval(data=values)


@lru_cache(maxsize=1024)
def _program(source: str, names: frozenset[str], guarded: bool) -> cel.Expression:
    tree = syntax.parse(source)
    rewrites.rewrite(tree, guarded=guarded)
    return _environment(names).deserialize(syntax.serialize(tree))


@lru_cache(maxsize=128)
def _environment(names: frozenset[str]) -> cel.Env:
    variables = dict.fromkeys(names, cel.Type.DYN)
    return cel.NewEnv(variables=variables, functions=functions.declarations())
