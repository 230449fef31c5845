"""JSON that loses nothing: NUL, lone surrogates, huge integers and key order all survive.

`dumps` is deterministic, and its output is what gets stored and hashed.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeAlias

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]  # These keys and indexes lead to a place in a value.

MAX_DEPTH = 64
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def encodable(text: str) -> str:
    r"""Spell lone surrogates as `\ud83d`, which inside JSON text reads back as the same value."""
    return text.encode("utf-8", "backslashreplace").decode()


def dumps(value: Json, *, indent: int | None = None) -> str:
    separators = (",", ":") if indent is None else None
    return encodable(json.dumps(value, ensure_ascii=False, indent=indent, separators=separators))


def sha256(value: Json) -> str:
    return hashlib.sha256(dumps(value).encode()).hexdigest()


def as_text(value: Json, *, indent: int | None = None) -> str:
    """Leave a string as it is, and write anything else as standard JSON."""
    return value if isinstance(value, str) else dumps(finite(value), indent=indent)


def loads(text: str | bytes, **options: Any) -> Json:
    """Parse JSON from outside. Raises ValueError, also when it nests past `MAX_DEPTH`."""
    try:
        return shallow(json.loads(text, **options))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def shallow(value: Json, depth: int = MAX_DEPTH) -> Json:
    level = [value]
    for _ in range(depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    raise ValueError(TOO_DEEP)


def loads_strictly(text: str | bytes) -> Json:
    """Parse JSON that will be acted on, refusing whatever two parsers could read differently."""
    return loads(text, object_pairs_hook=unique, parse_float=_real, parse_constant=_not_finite)


def loads_or_text(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:
        return text


def structured(value: Json) -> Json:
    """Parse a string that spells out an object or a list. Any other value stays as it is."""
    spelled = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return loads_or_text(value) if spelled else value


def same(one: Json, other: Json) -> bool:
    """Ignore the order of keys, but unlike `==`, tell 1 from 1.0 and from true."""
    return canonical(one) == canonical(other)


def canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)


def ordered(value: Json) -> Json:
    """A copy with the keys of every object sorted."""
    return json.loads(canonical(value))


def members(container: JsonObject | list[Json]) -> Iterable[tuple[str | int, Json]]:
    """An object's values with their keys, or a list's items with their indexes."""
    return container.items() if isinstance(container, dict) else enumerate(container)


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yield every scalar in the value, with the path to it."""
    if isinstance(value, dict | list):
        for key, item in members(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def map_leaves(value: Json, change: Callable[[Json], Json]) -> Json:
    """A copy with `change` applied to every key and every scalar."""
    if isinstance(value, dict):
        return {change(key): map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(item, change) for item in value]
    return change(value)


def finite(value: Json) -> Json:
    """Turn NaN and the infinities into strings, since standard JSON has no such numbers."""
    return map_leaves(
        value, lambda x: json.dumps(x) if isinstance(x, float) and not math.isfinite(x) else x
    )


def unique(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {dumps(key)} appears twice")
        found[key] = value
    return found


def _real(digits: str) -> float:
    number = float(digits)
    return number if math.isfinite(number) else _not_finite(digits)


def _not_finite(word: str) -> NoReturn:
    raise ValueError(f"{word[:40]} is not a finite number")
