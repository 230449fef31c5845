"""Repairs of arguments that have exactly one reading. The rest is left for validation to refuse."""

import copy
from dataclasses import dataclass
from enum import Enum, auto

from approvals.arguments.schemas import Schema, of_item, place
from traces import payloads
from traces.payloads import Json, JsonObject, Path
from traces.text import clip

_TYPES = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


class Repairs(Enum):
    NONE = auto()  # What a person typed or approved is never changed.
    READINGS = auto()  # A value is read in the wanted type or case, such as "5" as 5.
    WITH_DEFAULTS = auto()  # Missing arguments also get their defaults.


@dataclass(frozen=True)
class Repaired:
    value: Json
    notes: tuple[str, ...] = ()  # Each change has one sentence.


def repair(arguments: JsonObject, schema: Schema, repairs: Repairs) -> Repaired:
    if repairs == Repairs.NONE:
        return Repaired(arguments)
    mended = _mend(arguments, schema.document, (), schema, repairs == Repairs.WITH_DEFAULTS)
    if mended.notes and not schema.accepts(mended.value) and schema.accepts(arguments):
        return Repaired(arguments)  # A default clashed with another part of the schema.
    return mended


def _mend(value: Json, part: Json, path: Path, schema: Schema, fill: bool) -> Repaired:
    if not isinstance(part, dict) or len(path) > payloads.MAX_DEPTH:
        return Repaired(value)
    notes: list[str] = []

    def take(mended: Repaired) -> Json:
        notes.extend(mended.notes)
        return mended.value

    if "$ref" in part:
        value = take(_mend(value, schema.follow(part["$ref"]), path, schema, fill))
    for branch in part.get("allOf", ()):
        value = take(_mend(value, branch, path, schema, fill))
    for keyword in ("anyOf", "oneOf"):
        if keyword in part:
            value = take(_choose(value, part[keyword], path, schema, fill))
    for read in (_retyped, _recased):
        if readings := read(value, part):
            notes.append(f"{place(path)}: read {_quote(value)} as {_quote(readings[0])}")
            value = readings[0]

    if isinstance(value, dict):
        known, others = part.get("properties", {}), part.get("additionalProperties")
        others = None if "patternProperties" in part else others
        value = {
            key: take(_mend(item, known.get(key, others), (*path, key), schema, fill))
            for key, item in value.items()
        }
        for key, inner in known.items():
            if fill and key not in value and (defaults := _default(inner, schema)):
                value[key] = copy.deepcopy(defaults[0])
                notes.append(f"{place((*path, key))}: filled in the default {_quote(value[key])}")
    elif isinstance(value, list):
        value = [
            take(_mend(item, of_item(part, i), (*path, i), schema, fill))
            for i, item in enumerate(value)
        ]
    return Repaired(value, tuple(notes))


def _choose(value: Json, branches: list[Json], path: Path, schema: Schema, fill: bool) -> Repaired:
    """Mend by the branches that the value fits, or else could fit, if they all agree."""
    fitting = [branch for branch in branches if schema.accepts(value, branch)]
    readings: dict[str, Repaired] = {}
    for branch in fitting or branches:
        mended = _mend(value, branch, path, schema, fill)
        if schema.accepts(mended.value, branch):
            readings.setdefault(payloads.dumps(mended.value), mended)
    return readings.popitem()[1] if len(readings) == 1 else Repaired(value)


def _retyped(value: Json, part: JsonObject) -> list[Json]:
    """Return the value in the wanted type as a list of one, or else an empty list."""
    wanted = part.get("type", [])
    wanted = {wanted} if isinstance(wanted, str) else set(wanted)
    if not wanted or _TYPES[type(value)] & wanted or value is None:
        return []
    read = value
    if isinstance(value, str):
        looks_structured = value.lstrip().startswith(("[", "{"))
        try:
            read = payloads.loads_strictly(value)
        except ValueError:
            if looks_structured:
                return []
        if looks_structured:
            return [read] if _TYPES[type(read)] & wanted else []
    if type(read) is float and "number" not in wanted and read.is_integer() and abs(read) < 2**53:
        read = int(read)
    if read is not None and _TYPES[type(read)] & wanted:
        return [] if "array" in wanted and isinstance(value, str) else [read]
    # An empty string or "null" could as well mean no items at all.
    return [[value]] if "array" in wanted and value != "" and read is not None else []


def _recased(value: Json, part: JsonObject) -> list[Json]:
    """Return the one choice that differs from the value only in case, or else an empty list."""
    options = [option for option in part.get("enum", ()) if isinstance(option, str)]
    if not isinstance(value, str) or value in options:
        return []
    matches = [option for option in options if option.lower() == value.lower()]
    return matches if len(matches) == 1 else []


def _default(part: Json, schema: Schema) -> list[Json]:
    """Return the default as a list of one, unless it breaks its own schema, as null often does."""
    if not isinstance(part, dict):
        return []
    holder = schema.follow(part["$ref"]) if "$ref" in part and "default" not in part else part
    if isinstance(holder, dict) and "default" in holder and schema.accepts(holder["default"], part):
        return [holder["default"]]
    return []


def _quote(value: Json) -> str:
    return clip(payloads.dumps(value), 80)
