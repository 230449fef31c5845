"""Walking a JSON Schema without taking a property's name for a keyword."""

from collections.abc import Callable, Collection

from traces.payloads import Json, JsonObject

BRANCHES = ("allOf", "anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_OTHERS = (*BRANCHES, "items", "prefixItems", "additionalProperties", "not", "then", "else")


def mapped(
    part: JsonObject,
    change: Callable[[Json], Json],
    by_name: Collection[str] = _BY_NAME,
    others: Collection[str] = _OTHERS,
) -> JsonObject:
    """A copy with `change` applied to each schema directly inside this one, at these keywords."""
    changed = dict(part)
    for key, inner in part.items():
        if key in by_name and isinstance(inner, dict):
            changed[key] = {name: change(each) for name, each in inner.items()}
        elif key in others:
            changed[key] = list(map(change, inner)) if isinstance(inner, list) else change(inner)
    return changed


def followed(part: JsonObject, root: JsonObject) -> JsonObject:
    """What the schema's `$ref` points to, or the schema itself if it has none."""
    target: Json = root if "$ref" in part else part
    for key in part.get("$ref", "").split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}
