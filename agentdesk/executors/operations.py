"""OpenAPI tools: the arguments are written into a request as the operation's route says.

An argument only ever fills its own place. It cannot change the host, leave the operation's path,
add a header, or stand in for another parameter.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl, quote, unquote

import httpx2
import uritemplate

from agentdesk.addresses import PLACEHOLDER
from agentdesk.config import Service
from agentdesk.executors import http
from agentdesk.executors.outcome import Invocation, Outcome
from agentdesk.served import BODY, FORM, MULTIPART, Route, Served, Spelling, essence, is_json
from traces import payloads
from traces.payloads import Json, JsonObject

_OPERATORS = {"simple": "", "label": ".", "matrix": ";"}  # The rest are queries.
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# Of the reserved characters, these cannot end a value in a query or change its meaning.
_HARMLESS_RESERVED = re.compile("|".join(quote(each, safe="") for each in ":/?@!$'()*,"))
_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)")


def send(operation: Served, service: Service, invocation: Invocation) -> Outcome:
    headers_env = {**service.headers_env, **invocation.headers_env}
    compose = partial(request_of, operation)
    return http.send_composed(compose, replace(invocation, headers_env=headers_env))


def request_of(operation: Served, arguments: JsonObject) -> http.Request:
    """Raises ValueError if an argument cannot be written in its place."""
    route = operation.route
    assert route
    path = _path(route, arguments)
    fixed = [name for name, _ in parse_qsl(route.path.partition("?")[2], keep_blank_values=True)]
    query = _query(route.in_query, arguments, fixed)
    headers = {"Accept": "application/json, */*;q=0.8"}
    for name, spelling in route.in_header.items():
        if arguments.get(name) is not None:
            headers[name] = _header(name, arguments[name], spelling)
    content = None
    for body in _body(route, arguments):
        content, headers["Content-Type"] = _encoded(route, body)
    url = http.with_query(operation.address.rstrip("/") + path, query)
    return http.Request(route.method, url, content, headers)


def _path(route: Route, arguments: JsonObject) -> str:
    """Some proxies undo escapes before they resolve `..`, so escaping a value is not enough."""

    def filled(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        text = _spelled(name, arguments.get(name), route.in_path[name])
        if not text or _DOT_SEGMENT.search(unquote(text)):
            given = payloads.dumps(arguments.get(name))
            raise ValueError(f"{name} cannot be {given}, as it is part of an address.")
        return text

    path = PLACEHOLDER.sub(filled, route.path)
    if _DOT_SEGMENT.search(unquote(path.partition("?")[0])):
        raise ValueError("The arguments would lead to another path than the operation's own.")
    return path


def _query(spellings: Mapping[str, Spelling], values: JsonObject, fixed: list[str]) -> str:
    """Write a query or a form. An object's keys may become names there, but none that is taken."""
    parts = []
    for name, spelling in spellings.items():
        text = _spelled(name, values.get(name), spelling)
        if spelling.allow_reserved:
            text = _HARMLESS_RESERVED.sub(lambda escape: unquote(escape[0]), text)
        parts.append(text)
        for key, _ in parse_qsl(text, keep_blank_values=True):
            if key != name and (key in spellings or key in fixed):
                raise ValueError(f"{name} cannot hold {key}, which is a parameter of its own.")
    return "&".join(filter(None, parts))


def _header(name: str, value: Json, spelling: Spelling) -> str:
    text = unquote(_spelled(name, value, spelling))
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise ValueError(f"{name} is a header, so it takes printable ASCII with no outer spaces.")
    return text


def _spelled(name: str, value: Json, spelling: Spelling) -> str:
    """Write a value in its style, escaped. OpenAPI's styles are mostly those of RFC 6570."""
    if value is None:
        return ""
    if spelling.as_json:
        value = payloads.dumps(value)
    if spelling.style == "deepObject":
        return "&".join(_bracketed(name, value))
    operator = _OPERATORS.get(spelling.style, "?")
    variable = quote(_text(name), safe="") if operator in (";", "?") else "value"
    template = f"{{{operator}{variable}{'*' if spelling.explode else ''}}}"
    text = uritemplate.expand(template, {variable: _flat(value)}).removeprefix("?")
    return text.replace(",", _DELIMITERS.get(spelling.style, ","))


def _flat(value: Json) -> Json:
    """The styles know one level of nesting, so whatever lies deeper is written as JSON."""
    if isinstance(value, dict):
        return [(payloads.encodable(k), _text(v)) for k, v in value.items() if v is not None]
    if isinstance(value, list):
        return [_text(item) for item in value if item is not None]
    return _text(value)


def _bracketed(name: str, value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in payloads.members(value):
            if re.search(r"[][]", str(key)):
                raise ValueError(f"A key of {name} cannot have square brackets.")
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield f"{quote(_text(name), safe='')}={quote(_text(value), safe='')}"


def _text(value: Json) -> str:
    return payloads.encodable(payloads.as_text(value))


def _body(route: Route, arguments: JsonObject) -> list[Json]:
    """Return the body as a list of one, since it may be null, or else an empty list."""
    rest = {name: value for name, value in arguments.items() if name not in route.parameter_names}
    if route.body == "fields":
        return [rest] if rest or route.body_required else []
    whole = [rest.pop(BODY)] if route.body and BODY in rest else []
    if rest:
        raise ValueError(f"The operation has no place for {', '.join(rest)}.")
    return whole


def _encoded(route: Route, body: Json) -> tuple[bytes, str]:
    """Return the content and its media type."""
    kind = essence(route.media_type)
    if is_json(kind):
        return payloads.dumps(body).encode(), route.media_type
    if kind not in (FORM, MULTIPART):
        return _text(body).encode(), route.media_type
    if not isinstance(body, dict):
        raise ValueError(f"{BODY} must be an object, as it is sent as a form.")
    if kind == MULTIPART:
        return _multipart(body)
    # Unless the document gives it a style, an object is one field that holds JSON.
    spellings = {
        name: route.in_form.get(name, Spelling(explode=True, as_json=isinstance(value, dict)))
        for name, value in body.items()
    }
    return _query(spellings, body, []).encode(), route.media_type


def _multipart(fields: JsonObject) -> tuple[bytes, str]:
    parts = [
        (_text(name), (None, _text(item), "application/json" if isinstance(item, dict) else None))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    if not parts:  # httpx would send no form at all.
        return b"--empty--\r\n", f"{MULTIPART}; boundary=empty"
    written = httpx2.Request("POST", "/", files=parts)
    return written.read(), written.headers["Content-Type"]
