"""An operation's parameters and body as a tool's arguments, and the route that sends them."""

import re
from dataclasses import dataclass, field

from openapi_pydantic import Encoding, Parameter, RequestBody

from agentdesk.addresses import PLACEHOLDER
from agentdesk.served import BODY, FORM, MULTIPART, Route, Spelling, essence, header_key, is_json
from agentdesk.settings_file.openapi.document import Document, Unusable, read_as
from agentdesk.settings_file.openapi.schemas import Schemas, listed, properties_of, required_of
from traces.payloads import Json, JsonObject

_STYLES = {  # The first is the default.
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
_MEDIA_TYPES = (  # A body is sent as the first of these that it may have.
    *("application/json", r"application/merge-patch\+json", ".*[/+]json", FORM, MULTIPART),
    *(r"(application|\*)/\*", "text/(?!xml)[a-z.+-]+"),
)
# No argument may set a header that carries credentials, steers the request, or is the desk's own.
_RESERVED_HEADER = re.compile(
    "accept(-encoding)?|authorization|connection|content-(encoding|length|type)|cookie|expect|"
    "forwarded|host|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|x-forwarded-.*|"
    "x-(http-)?(host|method)(-override)?|x-(original|rewrite)-ur[il]|"
    "agentdesk-.*|idempotency-key|traceparent"
)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# With any of these, a body's rules would not hold for its fields mixed with the parameters.
_ABOUT_THE_WHOLE = {
    *("enum", "const", "not", "if"),
    *("patternProperties", "propertyNames", "dependentSchemas"),
}


@dataclass
class Arguments:
    """Collects the arguments of one operation. Its schemas are still as the document wrote them."""

    document: Document
    schemas: Schemas
    has_cookie: bool  # The settings give a Cookie header.
    properties: JsonObject = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    rules: JsonObject = field(default_factory=dict)  # The body's other keywords go here.
    places: dict[str, dict[str, Spelling]] = field(default_factory=lambda: {p: {} for p in _STYLES})
    body: JsonObject = field(default_factory=dict)  # These are the route's fields about the body.

    def schema(self) -> JsonObject:
        top: JsonObject = {"type": "object", "properties": self.properties}
        top |= {"required": list(dict.fromkeys(self.required))} if self.required else {}
        return self.schemas.standalone(top | self.rules)

    def route(self, method: str, path: str) -> Route:
        places: JsonObject = {f"in_{place}": each for place, each in self.places.items()}
        return Route(method=method, path=path, **places, **self.body)

    def add_parameters(self, path: str, written: list[Json]) -> None:
        """Of two parameters with one name and place, the later counts."""
        found: dict[tuple[str, str], tuple[Parameter, JsonObject]] = {}
        for each in written:
            raw = self.document.resolved(each, "a parameter")
            keys = ("name", "in", "description", "required", "style", "explode", "allowReserved")
            parameter = read_as(Parameter, raw, "a parameter", *keys)
            place, name = parameter.param_in.value, parameter.name
            found[place, header_key(name) if place == "header" else name] = parameter, raw
        for name in PLACEHOLDER.findall(path):
            if ("path", name) not in found:
                raise Unusable(f"its path has {{{name}}}, but no parameter says what that is")
        for (place, key), (parameter, raw) in found.items():
            if place == "cookie":
                if parameter.required and not self.has_cookie:
                    raise Unusable(f"it needs the cookie {key}, and headers_env gives no Cookie")
            elif place == "header" and _RESERVED_HEADER.fullmatch(key):
                continue
            elif place != "path" or f"{{{key}}}" in path:
                self._add_parameter(parameter, raw)

    def add_body(self, written: Json) -> None:
        raw = self.document.resolved(written, "its body")
        if not (content := self.document.resolved(raw.get("content") or {}, "its body's content")):
            return
        keys = ("description", "required", "content")
        body = read_as(RequestBody, raw | {"content": {}}, "its body", *keys)
        media_type, media = self._sendable(content)
        schema = media.get("schema", {})
        is_text = essence(media_type).startswith("text/") and not is_json(media_type)
        if is_text or not self._add_fields(schema, body.required):
            if BODY in self.properties:
                raise Unusable(f"both its body and a parameter would be the argument {BODY}")
            self._add(BODY, schema, body.description, body.required)
            self.body["body"] = "whole"
        self.body |= {"media_type": media_type, "body_required": body.required}
        if essence(media_type) == FORM:
            self.body["in_form"] = self._form_styles(media.get("encoding") or {})

    def _add_parameter(self, parameter: Parameter, raw: JsonObject) -> None:
        place, name = parameter.param_in.value, parameter.name
        if name in self.properties:
            raise Unusable(f"two of its parameters are named {name}")
        if not name or (place == "header" and not _HEADER_NAME.fullmatch(name)):
            raise Unusable(f"{name!r} cannot be the name of a {place} parameter")
        schema, as_json = raw.get("schema", {}), False
        if content := self.document.resolved(raw.get("content") or {}, f"the content of {name}"):
            media_type, media = next(iter(content.items()))
            schema = self.document.resolved(media or {}, f"the content of {name}").get("schema", {})
            as_json = is_json(media_type)
        self.places[place][name] = _spelling(name, place, parameter, as_json)
        self._add(name, schema, parameter.description, parameter.required or place == "path")

    def _add(self, name: str, schema: Json, description: str | None, required: bool) -> None:
        if description and isinstance(schema, dict):
            schema = schema | {"description": description}
        self.properties[name] = schema
        self.required += [name] * required

    def _sendable(self, content: JsonObject) -> tuple[str, JsonObject]:
        fault = f"its body is {' or '.join(content)}; the desk sends JSON, forms and text"
        for pattern in _MEDIA_TYPES:
            for media_type in (name for name in content if re.fullmatch(pattern, essence(name))):
                media = self.document.resolved(content[media_type] or {}, f"its {media_type} body")
                if not (media_type.isascii() and media_type.isprintable()):
                    raise Unusable(f"{media_type!r} is not a media type")
                schema = media.get("schema", {})
                if is_json(media_type) or (schema := self._without_files(schema)) is not None:
                    sent_as = "application/json" if "*" in media_type else media_type.strip()
                    return sent_as, media | {"schema": schema}
                fault = "its body holds a file, which a model cannot give"
        raise Unusable(fault)

    def _without_files(self, schema: Json) -> Json:
        """Drop a form's optional files. Return None if it needs a file, or has nothing else."""
        parts = self.schemas.parts(schema)
        fields = [pair for part in parts for pair in properties_of(part).items()]
        files = {name for name, inner in fields if self._is_file(inner)}
        if not files:
            return None if self._is_file(schema) else schema or {}
        if files >= dict(fields).keys() or any(files & set(required_of(part)) for part in parts):
            return None
        kept: list[JsonObject] = [
            {key: value for key, value in part.items() if key not in ("$ref", "allOf")}
            | {"properties": {k: v for k, v in properties_of(part).items() if k not in files}}
            for part in parts
        ]
        return {"allOf": kept}

    def _is_file(self, schema: Json, depth: int = 3) -> bool:
        """A list of files counts too, and so does a choice such as "a file or null"."""
        for part in self.schemas.parts(schema) if depth else ():
            inner = [part.get("items"), *listed(part.get("anyOf")), *listed(part.get("oneOf"))]
            if (
                part.get("format") == "binary"
                or part.get("type") == "file"
                or ("contentMediaType" in part and "contentEncoding" not in part)
                or any(self._is_file(each, depth - 1) for each in inner)
            ):
                return True
        return False

    def _add_fields(self, schema: Json, is_required: bool) -> bool:
        """Put the body's fields beside the parameters, or return False if they cannot go there."""
        parts, hidden = self.schemas.parts(schema), self.schemas.read_only(schema)
        fields: dict[str, list[Json]] = {}
        for part in parts:
            for name, inner in properties_of(part).items():
                fields.setdefault(name, []).append(inner)
        needed = [name for part in parts for name in required_of(part) if name not in hidden]
        choices: list[JsonObject] = [
            {key: p[key]} for p in parts for key in ("anyOf", "oneOf") if key in p
        ]
        if (
            not fields
            or not all(_is_object(part) and not _ABOUT_THE_WHOLE & set(part) for part in parts)
            or not all(_only_requires(choice, fields) for choice in choices)
        ):
            return False
        fields = {n: fields.get(n, [{}]) for n in (*fields, *needed) if n not in hidden}
        if set(fields) & set(self.properties):
            return False
        self.properties |= {name: {"allOf": each} for name, each in fields.items()}
        self.body["body"] = "fields"
        for part in parts:
            if part.get("additionalProperties") not in (None, False):
                self.rules["additionalProperties"] = part["additionalProperties"]
        if is_required:
            self.required += needed
            self.rules |= {"allOf": choices} if choices else {}
        elif needed:  # The body may be left out, but not given in part.
            others = {name: [n for n in dict.fromkeys(needed) if n != name] for name in fields}
            self.rules["dependentRequired"] = {name: each for name, each in others.items() if each}
        return True

    def _form_styles(self, written: Json) -> dict[str, Spelling]:
        styles = {}
        for name, each in self.document.resolved(written, "its form's encoding").items():
            noun = f"the encoding of {name}"
            keys = ("style", "explode", "allowReserved", "contentType")
            encoding = read_as(Encoding, self.document.resolved(each, noun), noun, *keys)
            if encoding.style or encoding.allowReserved or encoding.explode is not None:
                styles[name] = _spelling(name, "query", encoding)
            elif is_json(encoding.contentType or ""):
                styles[name] = Spelling(as_json=True)
        return styles


def _spelling(name: str, place: str, told: Parameter | Encoding, as_json: bool = False) -> Spelling:
    if (style := told.style or _STYLES[place][0]) not in _STYLES[place]:
        raise Unusable(f"{name} has the style {style}, which no {place} parameter can have")
    explode = style == "form" if told.explode is None else told.explode
    reserved = told.allowReserved and place == "query"
    return Spelling(style=style, explode=explode, as_json=as_json, allow_reserved=reserved)


def _is_object(part: JsonObject) -> bool:
    kind = part.get("type", "object")
    return "object" in (kind if isinstance(kind, list) else [kind])


def _only_requires(choice: JsonObject, fields: JsonObject) -> bool:
    """Say whether an `anyOf` or a `oneOf` says no more than which fields must be given."""
    (branches,) = choice.values()
    return isinstance(branches, list) and all(
        isinstance(branch, dict)
        and set(branch) <= {"required", "title", "description", "type"}
        and set(required_of(branch)) <= set(fields)
        for branch in branches
    )
