"""An OpenAPI document: its text read as JSON or YAML, and the references inside it."""

import json
import re
from pathlib import Path
from typing import Self, TypeVar

import yaml
import yamlcore
from pydantic import BaseModel, ValidationError
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from approvals.arguments.schemas import place
from traces.payloads import Json, JsonObject
from traces.text import clip

MAX_BYTES = 64 * 1024 * 1024
_MAX_DEPTH = 200
_Model = TypeVar("_Model", bound=BaseModel)


class Unusable(ValueError):
    """A document or an operation cannot be offered. The message is the reason."""


class Document:
    def __init__(self, content: Json) -> None:
        """`content` is the document's text, or its JSON already parsed."""
        self.root = _with_known_version(_parsed(content) if isinstance(content, str) else content)
        self.is_3_0 = str(self.root["openapi"]).startswith("3.0")
        # An empty registry has no way to retrieve anything.
        self._resolver = Registry().resolver_with_root(Resource.opaque(self.root))

    @classmethod
    def of_file(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise Unusable(f"it is larger than {MAX_BYTES >> 20} MB")
            return cls(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise Unusable(error.strerror) from None
        except UnicodeDecodeError:
            raise Unusable("it must be saved as UTF-8") from None

    def target(self, reference: Json) -> Json:
        shown = clip(str(reference), 120)
        if not shown.startswith("#"):
            raise Unusable(f"it refers to {shown}, and nothing outside the document is fetched")
        try:
            return self._resolver.lookup(reference).contents
        except (Unresolvable, TypeError, ValueError):
            raise Unusable(f"it refers to {shown}, which the document lacks") from None

    def resolved(self, part: Json, noun: str) -> JsonObject:
        """Follow the references of anything but a schema. What stands beside one is kept."""
        for _ in range(_MAX_DEPTH):
            if not isinstance(part, dict):
                raise Unusable(f"{noun} is not an object")
            if "$ref" not in part:
                return part
            beside = {key: value for key, value in part.items() if key != "$ref"}
            part = self.target(part["$ref"])
            part = part | beside if isinstance(part, dict) else part
        raise Unusable(f"{noun} refers to itself")


def read_as(model: type[_Model], part: JsonObject, noun: str, *keys: str) -> _Model:
    """Validate only the keys that matter, so that a flaw in an example costs no operation."""
    try:
        return model.model_validate({key: part[key] for key in keys if part.get(key) is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        raise Unusable(f"{noun} is not valid at {place(error['loc'])}: {error['msg']}") from None


def _with_known_version(root: Json) -> JsonObject:
    if isinstance(root, dict) and "swagger" in root and "openapi" not in root:
        raise Unusable("it is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1 first")
    if not isinstance(root, dict) or "openapi" not in root:
        raise Unusable("it is not an OpenAPI document, as it has no key openapi")
    if not re.match(r"3\.[01](\.|$)", version := str(root["openapi"])):
        raise Unusable(f"it is OpenAPI {clip(version, 20)}, and the desk reads 3.0 and 3.1")
    return root


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        not_json = error
    try:
        _require_modest(text)
        return yaml.load(text, _Loader)
    except Unusable:
        raise
    except (yaml.YAMLError, ValueError, KeyError) as error:
        if text.lstrip().startswith("{"):
            raise Unusable(f"it is not valid JSON: {not_json}") from None
        said = str(error).replace('in "<unicode string>", ', "at ")
        raise Unusable(f"it is not valid YAML: {said}") from None


def _require_modest(text: str) -> None:
    """Deep nesting would crash the parser, and a few aliases can stand for endless content."""
    most, size = max(10 * len(text), 1_000_000), 0
    sizes: dict[str | None, int] = {}  # This has the size of what each anchor names.
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor] = most  # An alias inside its own anchor has no end.
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        if len(opened) > _MAX_DEPTH:
            raise Unusable(f"it is nested more than {_MAX_DEPTH} levels deep")
        if size > most:
            raise Unusable("its aliases expand to more than ten times its size")


class _Loader(getattr(yamlcore, "CCoreLoader", yamlcore.CoreLoader)):  # type: ignore[misc]
    """YAML 1.2, in which `no` and dates are text. Keys are always text, and `<<` merges."""

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> JsonObject:
        merged: JsonObject = {}
        own: JsonObject = {}
        if not isinstance(node, yaml.MappingNode):
            raise yaml.YAMLError(f"expected a mapping {node.start_mark}")
        for key, value in node.value:
            if (name := self.construct_scalar(key)) != "<<":
                own[name] = self.construct_object(value, deep)
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = self.construct_mapping(source, deep) | merged
        return merged | own
