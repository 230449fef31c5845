"""OpenAPI's schemas as JSON Schema 2020-12, for what a request may hold.

What comes out for one operation never depends on the others, so that it changes only if the
operation does.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from regress import RegressError

from agentdesk.settings_file.openapi.document import Document, Unusable
from approvals.arguments.schemas import flaws, matches
from traces import payloads
from traces.formats.subschemas import BRANCHES, mapped
from traces.payloads import Json, JsonObject

COMPONENTS = "#/components/schemas/"
_MAX_CHARACTERS = 200_000
_INLINE_CHARACTERS = 400  # A definition this short is repeated wherever it is used.
_INLINE_DEPTH = 12
_DEFS = "#/$defs/"
_ANNOTATIONS = ("title", "description", "default", "deprecated")
_PLAIN = (
    *_ANNOTATIONS,
    *("type", "enum", "const", "format", "pattern", "required", "dependentRequired"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("minContains", "maxContains", "minProperties", "maxProperties"),
    *("contentMediaType", "contentEncoding"),
)
_IN_PLACE = (*BRANCHES, "not", "if", "then", "else")  # These apply to the same value.
_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_NESTED = (
    *_IN_PLACE,
    *("items", "prefixItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)


@dataclass(frozen=True)
class _Definition:
    schema: Json
    characters: int
    uses: list[str]  # It refers to these definitions, once for each time.

    @classmethod
    def of(cls, converted: Json, name: str = "") -> Self:
        """Checking is slow, so a definition is checked once and not in each schema that uses it."""
        schema, uses = payloads.finite(converted), list(_uses(converted))
        others = dict.fromkeys(uses, True)
        alone = {"$defs": others | {name: schema}} if name else schema | {"$defs": others}
        if found := flaws(alone):
            raise Unusable(f"its schema is not valid: {found[0]}")
        return cls(schema, len(payloads.dumps(schema)), uses)


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._references: dict[str, str] = {}  # This has the `$ref` behind each definition's name.
        self._definitions: dict[str, _Definition] = {}

    def standalone(self, schema: JsonObject) -> JsonObject:
        """Convert the schemas inside this one, and put into it all that they refer to.

        The result is a valid schema. Raises `Unusable` if there is none.
        """
        top = _Definition.of(_mapped(schema, self._converted))
        uses, characters, waiting = Counter[str](), top.characters, list(top.uses)
        while waiting and characters <= _MAX_CHARACTERS:
            uses[name := waiting.pop()] += 1
            if uses[name] == 1:
                characters += self._definition(name).characters
                waiting += self._definition(name).uses
        _require_short(characters)
        self._require_progress(list(uses))

        kept: list[str] = []

        def inlined(part: Json, depth: int) -> Json:
            if not isinstance(part, dict):
                return part
            part = _mapped(part, lambda inner: inlined(inner, depth + 1))
            if not (name := part.get("$ref", "").removeprefix(_DEFS)):
                return part
            known = self._definitions[name]
            is_short = not known.uses and known.characters <= _INLINE_CHARACTERS
            beside = {key: value for key, value in part.items() if key != "$ref"}
            is_plain = isinstance(known.schema, dict) and set(beside) <= {*_ANNOTATIONS, "examples"}
            if is_plain and (is_short or (uses[name] == 1 and depth < _INLINE_DEPTH)):
                return inlined(known.schema, depth + 1) | beside
            if name not in kept:
                kept.append(name)
            return part

        whole: JsonObject = inlined(top.schema, 0)
        shared = {name: inlined(self._definitions[name].schema, 1) for name in kept}  # It grows.
        whole |= {"$defs": shared} if shared else {}
        _require_short(len(payloads.dumps(whole)))
        return whole

    def parts(self, schema: Json) -> list[JsonObject]:
        """List a schema with all that its `$ref` and `allOf` add to it, as they were written."""
        found: dict[int, JsonObject] = {}
        waiting = [schema]
        while waiting:
            if isinstance(part := waiting.pop(), dict) and id(part) not in found:
                found[id(part)] = meant = self._in_effect(part)
                waiting += reversed(listed(meant.get("allOf")))
                waiting += [self._target(meant["$ref"])] if "$ref" in meant else []
        return list(found.values())

    def read_only(self, schema: Json) -> set[str]:
        """Name the properties that only the service's answers have."""
        return {
            name
            for part in self.parts(schema)
            for name, inner in properties_of(part).items()
            if any(each.get("readOnly") is True for each in self.parts(inner))
        }

    def _target(self, reference: Json) -> Json:
        return self._document.target(reference)

    def _in_effect(self, part: JsonObject) -> JsonObject:
        """In 3.0 nothing counts beside a `$ref`, but authors mean the notes that they put there."""
        if "$ref" not in part or not self._document.is_3_0:
            return part
        meant = ("$ref", "nullable", "readOnly", *_ANNOTATIONS)
        return {key: value for key, value in part.items() if key in meant}

    def _definition(self, name: str) -> _Definition:
        if name not in self._definitions:
            reference = self._references[name]
            written = self._with_parents(self._target(reference), reference)
            self._definitions[name] = _Definition.of(self._converted(written), name)
        return self._definitions[name]

    def _with_parents(self, part: Json, reference: str) -> Json:
        """A schema often extends one that lists it as a choice, which is then made already."""

        def settled(branch: Json) -> Json:
            is_reference = isinstance(branch, dict) and "$ref" in branch
            parent: Json = self._target(branch["$ref"]) if is_reference else None
            for key in ("oneOf", "anyOf") if isinstance(parent, dict) else ():
                if {"$ref": reference} in listed(parent.get(key)):
                    return {name: value for name, value in parent.items() if name != key}
            return branch

        if not isinstance(part, dict) or not isinstance(part.get("allOf"), list):
            return part
        return part | {"allOf": list(map(settled, part["allOf"]))}

    def _converted(self, part: Json, hidden: frozenset[str] = frozenset()) -> Json:
        """`hidden` names read-only properties of the object that this schema is a part of."""
        if not isinstance(part, dict):
            return {} if part is None else part
        if "$dynamicRef" in part:
            raise Unusable("its schema has a $dynamicRef, which the desk does not follow")
        part = self._in_effect(part)
        if {"properties", "required", "allOf"} & set(part):
            hidden |= self.read_only(part)
        kept = _mended(part, hidden)
        joined = {"allOf": kept.pop("allOf")} if "allOf" in kept else {}
        kept = _mapped(kept, self._converted)
        kept |= _mapped(joined, lambda inner: self._converted(inner, hidden))
        if "$ref" in part:
            kept["$ref"] = _DEFS + self._name(part["$ref"])
        match kept.get("allOf"):  # Authors wrap a `$ref` like this to give it a description.
            case [dict(only)] if set(kept) <= {"allOf", *_ANNOTATIONS, "examples"}:
                del kept["allOf"]
                kept = only | kept
        return _or_null(kept) if part.get("nullable") is True else kept

    def _name(self, reference: Json) -> str:
        self._target(reference)
        name: str = reference.removeprefix(COMPONENTS)
        if not re.fullmatch("[A-Za-z0-9_.-]+", name):
            last = re.sub("[^A-Za-z0-9_.-]", "", name.rpartition("/")[2])
            name = f"{last}-{payloads.sha256(reference)[:8]}"
        self._references[name] = reference
        return name

    def _require_progress(self, names: list[str]) -> None:
        """Validation would never end if a schema applied itself to the same value again."""
        sound: set[str] = set()

        def follow(name: str, trail: tuple[str, ...]) -> None:
            if name in trail:
                raise Unusable(f"its schema {name} is defined as itself")
            if name not in sound:
                for other in _uses(self._definitions[name].schema, _IN_PLACE):
                    follow(other, (*trail, name))
                sound.add(name)

        for name in names:
            follow(name, ())


def properties_of(part: JsonObject) -> JsonObject:
    return found if isinstance(found := part.get("properties"), dict) else {}


def required_of(part: JsonObject) -> list[str]:
    return [name for name in listed(part.get("required")) if isinstance(name, str)]


def _require_short(characters: int) -> None:
    if characters > _MAX_CHARACTERS:
        raise Unusable(f"its schema is longer than {_MAX_CHARACTERS:,} characters")


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def _mended(part: JsonObject, hidden: frozenset[str]) -> JsonObject:
    """Keep the keywords of JSON Schema, and reword those that OpenAPI reads otherwise."""
    known = (*_PLAIN, *_NESTED, *_BY_NAME)
    kept = {k: v for k, v in part.items() if k in known and (v is not None or k == "const")}
    if "properties" in kept:
        kept["properties"] = {k: v for k, v in properties_of(part).items() if k not in hidden}
    kept["required"] = [name for name in dict.fromkeys(required_of(part)) if name not in hidden]
    if not kept["required"]:
        del kept["required"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(kept.get(exclusive), bool) and kept.pop(exclusive) and bound in kept:
            kept[exclusive] = kept.pop(bound)
    if "pattern" in kept and not _is_pattern(kept["pattern"]):
        # It is in another dialect than ECMAScript's, so only the service can apply it.
        told = f"{kept.get('description', '')} It must match {kept.pop('pattern')}"
        kept["description"] = told.strip()
    if "discriminator" in part and "oneOf" in kept and "anyOf" not in kept:
        kept["anyOf"] = kept.pop("oneOf")  # A property picks the branch, even if several fit.
    examples = [part.get("example"), *listed(part.get("examples"))]
    if examples := [each for each in examples if isinstance(each, str | int | float)]:
        kept["examples"] = examples[:1]
    return kept


def _is_pattern(pattern: Json) -> bool:
    try:
        matches(pattern, "")
    except (RegressError, TypeError, AttributeError):
        return False
    return True


def _or_null(schema: JsonObject) -> JsonObject:
    if any(key in schema for key in ("$ref", "const", *_IN_PLACE)):
        notes = {key: schema.pop(key) for key in _ANNOTATIONS if key in schema}
        return notes | {"anyOf": [schema, {"type": "null"}]}
    if isinstance(kind := schema.get("type"), str) and kind != "null":
        schema["type"] = [kind, "null"]
    if isinstance(options := schema.get("enum"), list) and None not in options:
        schema["enum"] = [*options, None]
    return schema


def _mapped(part: JsonObject, change: Callable[[Json], Json]) -> JsonObject:
    return mapped(part, change, _BY_NAME, _NESTED)


def _uses(part: Json, keywords: tuple[str, ...] = (*_NESTED, *_BY_NAME)) -> Iterator[str]:
    if isinstance(part, dict):
        if "$ref" in part:
            yield part["$ref"].removeprefix(_DEFS)
        inside: list[Json] = []
        _mapped({key: value for key, value in part.items() if key in keywords}, inside.append)
        for inner in inside:
            yield from _uses(inner, keywords)
