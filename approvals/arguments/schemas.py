"""JSON Schema as the gate applies it: formats checked, ECMAScript patterns, nothing fetched."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import regress
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from traces import payloads
from traces.formats.subschemas import referenced
from traces.payloads import Json, JsonObject
from traces.text import clip

_MAX_REPORTED = 10
_UNORDERED = ("required", "enum", "type", "allOf", "anyOf", "oneOf")
_FORMATS = FormatChecker()


class Schema:
    def __init__(self, document: JsonObject) -> None:
        self.document = document
        # On meeting `$schema` again through a `$ref`, jsonschema would go back to its own class.
        bare = {key: value for key, value in document.items() if key != "$schema"}
        self._validator = _dialect(document)(bare, registry=Registry(), format_checker=_FORMATS)
        resource = DRAFT202012.create_resource(document)
        self._resolver = Registry().resolver_with_root(resource)

    def accepts(self, value: Json, part: Json = None) -> bool:
        validator = self._validator if part is None else self._validator.evolve(schema=part)
        return bool(validator.is_valid(value))

    def violations(self, value: Json, root: str = "arguments") -> list[str]:
        found: list[str] = []
        for error in self._validator.iter_errors(value):
            cause = best_match([error])
            if cause.validator == "type" and cause.parent:  # One branch's type says too little.
                cause = error
            message = cause.message
            if len(message) > 400:  # The message starts with the value, and ends with its fault.
                message = f"{message[:150]}…{message[-250:]}"
            found.append(f"{place(cause.absolute_path, root)}: {message}")
            if len(found) == _MAX_REPORTED:
                break
        return found

    def follow(self, reference: str) -> Json:
        return self._resolver.lookup(reference).contents


def compiled(document: JsonObject) -> Schema:
    return _compiled(payloads.dumps(document))


def flaws(document: JsonObject) -> list[str]:
    """List the reasons that a document cannot be a tool's parameters."""
    dialect = _dialect(document)
    meta = dialect(dialect.META_SCHEMA, format_checker=_FORMATS)
    errors = [best_match([error]) for error in meta.iter_errors(document)]
    found = [f"at {place(e.absolute_path, 'the top')}: {clip(_explain(e), 300)}" for e in errors]
    if found:
        return list(dict.fromkeys(found))
    if document.get("type", "object") != "object":
        return ['at type: must be "object"']
    schema = Schema(document)
    for reference in _references(DRAFT202012.create_resource(document)):
        try:
            schema.follow(reference)
        except Unresolvable:
            found.append(f"$ref {reference!r} must point to a place inside this schema")
    return found


def resolved(document: JsonObject, part: Json, hops: int = 4) -> JsonObject:
    """Follow a reference, or the one choice beside null, to where a value is described.

    The document may be a recording's or a caller's, and so need not be a valid schema.
    """
    if not isinstance(part, dict) or not hops:
        return {}
    target: Json = None
    if "$ref" in part:
        target = referenced(part, document)
    elif isinstance(choices := part.get("anyOf") or part.get("allOf"), list):
        real = [each for each in choices if each != {"type": "null"}]
        target = real[0] if len(real) == 1 else None
    return resolved(document, target, hops - 1) | part


def one_type(part: JsonObject) -> Json:
    """The part's type, if it has just one beside null."""
    kinds = part["type"] if isinstance(part.get("type"), list) else [part.get("type")]
    real = [kind for kind in kinds if kind != "null"]
    return real[0] if len(real) == 1 else None


def equivalent(one: Json, other: Json) -> bool:
    """Ignore orders that mean nothing, since servers often build these lists from sets."""
    return payloads.same(_ordered(one), _ordered(other))


def _ordered(part: Json, key: str = "") -> Json:
    if isinstance(part, dict):
        return {name: _ordered(inner, name) for name, inner in part.items()}
    if not isinstance(part, list):
        return part
    items = [_ordered(item) for item in part]
    return sorted(items, key=payloads.canonical) if key in _UNORDERED else items


def matches(pattern: str, text: str) -> bool:
    """Match as ECMAScript does. Python's `$` and `\\d` accept more than a schema means."""
    return _regex(pattern).find(text.encode(errors="replace").decode()) is not None


def of_item(part: JsonObject, index: int) -> Json:
    """The schema that an array's schema gives for the item at this index, if any."""
    first, rest = part.get("prefixItems", []), part.get("items")
    if isinstance(rest, list):  # Drafts before 2020 wrote `prefixItems` this way.
        first, rest = rest, part.get("additionalItems")
    return first[index] if index < len(first) else rest


def place(path: Sequence[str | int], root: str = "arguments") -> str:
    """Spell a path as people do, such as `items[0].name`."""
    spelled = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return spelled.removeprefix(".") or root


def _explain(error: ValidationError) -> str:
    if error.absolute_path and error.absolute_path[-1] == "type":
        types = "string, number, integer, boolean, array, object, null"
        return f"{error.instance!r} is not a type; use one of {types}"
    return error.message


def _references(resource: Any) -> Iterator[str]:
    if isinstance(resource.contents, dict):
        if "$ref" in resource.contents:
            yield resource.contents["$ref"]
        for inner in resource.subresources():
            yield from _references(inner)


@lru_cache(maxsize=1024)
def _compiled(text: str) -> Schema:
    return Schema(json.loads(text))


def _dialect(document: JsonObject) -> Any:
    known = isinstance(document.get("$schema"), str)
    base = validators.validator_for(document if known else {}, default=Draft202012Validator)
    return _with_ecmascript_patterns(base)


@cache
def _with_ecmascript_patterns(base: type[Validator]) -> Any:
    return validators.extend(base, {"pattern": _check_pattern})


def _check_pattern(_: Validator, pattern: str, value: Json, __: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=1024)
def _regex(pattern: str) -> regress.Regex:
    # Unicode mode is needed for \p{…}, but refuses everyday escapes such as \_ and \-.
    return regress.Regex(pattern, "u" if "\\p{" in pattern.lower() else "")


@_FORMATS.checks("regex", raises=regress.RegressError)
def _is_regex(value: object) -> bool:
    return not isinstance(value, str) or _regex(value) is not None
