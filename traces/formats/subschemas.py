"""Walking a JSON Schema without taking a property's name for a keyword."""

from collections.abc import Callable, Collection

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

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


def referenced(part: JsonObject, root: JsonObject) -> JsonObject:
    """The schema that the part's `$ref` points to, found as the gate's validator finds it.

    It is empty if there is none, since a recording's or a caller's schema need not be valid.
    """
    if "$ref" not in part:
        return {}
    try:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
        target = resolver.lookup(part["$ref"]).contents
    except (Unresolvable, AttributeError, TypeError, ValueError):
        return {}
    return target if isinstance(target, dict) else {}
