"""Arguments that a schema does not declare.

JSON Schema allows them by default, but no rule or reviewer expects one. So here an object whose
schema lists `properties` is closed, unless the schema opens it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from approvals.arguments.schemas import Schema, matches, of_item, place
from traces import payloads
from traces.payloads import Json, JsonObject, Path
from traces.text import clip, one_line

_ABOUT_OTHERS = ("additionalProperties", "unevaluatedProperties", "propertyNames")


@dataclass(frozen=True)
class _Shape:
    parts: list[JsonObject]  # All these parts of the schema apply to one value.
    lists_properties: bool = False


def violations(arguments: JsonObject, schema: Schema) -> list[str]:
    return [
        f"{one_line(place(path))}: is not declared. Valid names: {clip(valid, 500) or 'none'}"
        for path, valid in islice(_walk(arguments, [schema.document], (), schema), 10)
    ]


def names(arguments: JsonObject, schema: Schema) -> set[str | int]:
    """Name only the undeclared arguments at the top level."""
    return {path[0] for path, _ in _walk(arguments, [schema.document], (), schema) if not path[1:]}


def _walk(value: Json, parts: list[Json], path: Path, schema: Schema) -> Iterator[tuple[Path, str]]:
    """Yield the place of each undeclared value, and the names that are declared beside it."""
    if not isinstance(value, dict | list) or not parts:
        return
    shape = _shape(value, {"allOf": parts}, not path, schema)
    if isinstance(value, list):
        for index, item in enumerate(value):
            inner = [of_item(part, index) for part in shape.parts]
            yield from _walk(item, inner, (*path, index), schema)
        return
    is_opened = any(key in part for part in shape.parts for key in _ABOUT_OTHERS)
    is_closed = shape.lists_properties and not is_opened
    for key, item in value.items():
        inner = [each for part in shape.parts for each in _of_property(part, key)]
        if inner or not is_closed or any(key in _required(part) for part in shape.parts):
            yield from _walk(item, inner, (*path, key), schema)
            continue
        known = dict.fromkeys(name for part in shape.parts for name in part.get("properties", ()))
        yield (*path, key), ", ".join(known)


def _shape(value: Json, part: Json, at_top: bool, schema: Schema, depth: int = 0) -> _Shape:
    """Gather what applies to the value through references, branches and conditions."""
    if not isinstance(part, dict) or depth > payloads.MAX_DEPTH:
        return _Shape([])

    def shapes(parts: list[Json]) -> list[_Shape]:
        return [_shape(value, each, at_top, schema, depth + 1) for each in parts]

    followed = [schema.follow(part["$ref"])] if "$ref" in part else []
    always = shapes([*followed, *part.get("allOf", ())])
    choices = [
        shapes([branch for branch in part[keyword] if schema.accepts(value, branch)])
        for keyword in ("anyOf", "oneOf")
        if keyword in part
    ]
    # A condition may declare more, but one that only narrows a property closes nothing.
    inner = [*always, *(each for group in choices for each in group)]
    inner += shapes(_conditional(value, part, schema))
    # Inside the arguments, an empty list of properties is how many schemas say "any object".
    own = "properties" in part and (at_top or bool(part["properties"]))
    chosen = any(group and all(each.lists_properties for each in group) for group in choices)
    return _Shape(
        [part, *(each for shape in inner for each in shape.parts)],
        own or chosen or any(each.lists_properties for each in always),
    )


def _conditional(value: Json, part: JsonObject, schema: Schema) -> list[Json]:
    dependent = part.get("dependentSchemas") or part.get("dependencies") or {}
    found = [each for key, each in dependent.items() if key in value]
    if "if" in part:
        found.append(part.get("then" if schema.accepts(value, part["if"]) else "else"))
    return found


def _of_property(part: JsonObject, key: str) -> list[Json]:
    found = [each for name, each in part.get("properties", {}).items() if name == key]
    patterns = part.get("patternProperties", {})
    found += [each for pattern, each in patterns.items() if matches(pattern, key)]
    return found or ([part["additionalProperties"]] if "additionalProperties" in part else [])


def _required(part: JsonObject) -> list[str]:
    required = part.get("required")
    return required if isinstance(required, list) else []
