"""Spans in one shape, from OTLP JSON, Jaeger's JSON and the SDKs' own dumps."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from traces import payloads
from traces.formats.fields import first, moment, objects, tokens, word
from traces.payloads import Json, JsonObject
from traces.spans import Span

_TRACE_ID = ("traceId", "traceID", "trace_id")
_SPAN_ID = ("spanId", "spanID", "span_id")
_PARENT_ID = ("parentSpanId", "parentSpanID", "parent_span_id", "parent_id", "parentId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_DROPPED = ("droppedAttributesCount", "droppedEventsCount", "dropped_attributes_count")
_LISTS = (
    *("resourceSpans", "resource_spans", "batches", "data", "traces", "trace", "result"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
)


def recognises(value: Json) -> bool:
    return next(_raw_spans(value, {}, {}, 0), None) is not None


def spans_in(value: Json) -> Iterator[Span | str]:
    """A span that cannot be read gives the reason instead."""
    for number, (raw, resource) in enumerate(_raw_spans(value, {}, {}, 0), 1):
        try:
            yield _read(payloads.shallow(raw), payloads.shallow(resource))
        except ValueError as error:
            yield f"span {number}: {error}"


def identity(given: Json, size: int, what: str) -> str:
    """Read an id in hex, as OTLP demands, or in the base64 that protobuf's own JSON gives."""
    if isinstance(given, bytes):
        given = given.hex() if len(given) == size else ""
    text = f"{given:x}" if type(given) is int else str(given or "").removeprefix("0x")
    if text.endswith("="):
        with suppress(ValueError):
            text = base64.b64decode(text, altchars=b"-_").hex()
    is_plain = text.isascii() and text.replace("-", "").isalnum()
    if not (is_plain and text.strip("0") and len(text) <= 64):
        raise ValueError(f"it has no valid {what} id")
    return text.lower().zfill(size * 2)


def parent_identity(given: Json) -> str:
    """A root's parent is empty, also where its sender gave zeros in place of an id."""
    try:
        return identity(given, 8, "parent")
    except ValueError:
        return ""


def _raw_spans(
    value: Json, resource: JsonObject, processes: Json, depth: int
) -> Iterator[tuple[JsonObject, JsonObject]]:
    if isinstance(value, list) and depth < 12:
        for item in value:
            yield from _raw_spans(item, resource, processes, depth + 1)
    elif isinstance(value, dict) and depth < 12:
        own = first(value, "resource")
        process = first(processes, word(value, "processID")) or first(value, "process")
        named = {"service.name": name} if (name := word(process, "serviceName")) else {}
        resource = attributes_of(first(own, "attributes") or own) or named or resource
        ids = _with_ids(value)
        timed = first(ids, *_START) is not None or "attributes" in ids
        if not ids.keys().isdisjoint(_SPAN_ID) and "messages" not in value and (timed or depth):
            yield ids, resource
            return
        for key in _LISTS:
            inner = value.get(key)
            if key == "spans" and depth > 1 and any(s.keys() & _SPAN_ID for s in objects(inner)):
                # A span without an id gets an empty one, so that it is refused and not overlooked.
                inner = [{"spanId": None} | span for span in objects(inner)]
            yield from _raw_spans(inner, resource, value.get("processes", processes), depth + 1)


def _with_ids(span: JsonObject) -> JsonObject:
    """SDKs keep a span's ids in a context; JavaScript's console exporter calls its own `id`."""
    context = first(span, "context", "_spanContext", "spanContext")
    own = {"spanId": span["id"]} if {"id", "traceId", "attributes"} <= set(span) else {}
    parent = first(first(span, "parentSpanContext", "parent"), *_SPAN_ID)
    inherited = {"parentSpanId": parent} if parent else {}
    return span | own | inherited | (context if isinstance(context, dict) else {})


def _read(raw: JsonObject, resource: JsonObject) -> Span:
    attributes = attributes_of(first(raw, "attributes", "tags"))
    # Phoenix's export nests what the conventions keep flat.
    if kind := first(raw, "span_kind"):
        attributes = {"openinference.span.kind": kind} | dict(_dotted(attributes, ""))
    start, end = _moment(first(raw, *_START, "timestamp")), _moment(first(raw, *_END))
    if start is None:
        raise ValueError("it has no valid start time")
    micros: Json = raw.get("duration")
    lasted = micros / 1e6 if type(micros) in (int, float) and 0 < micros < 1e14 else 0
    references = [first(reference, *_SPAN_ID) for reference in objects(raw.get("references"))]
    parent = parent_identity(first(raw, *_PARENT_ID) or next(iter(references), ""))

    status = raw.get("status")
    code = word(status, "code", "status_code") or word(raw, "status_code", "status")
    tagged = attributes.get("error") is True or attributes.get("otel.status_code") == "ERROR"
    said = word(status, "message", "description") or word(attributes, "otel.status_description")
    return Span(
        trace=identity(first(raw, *_TRACE_ID), 16, "trace"),
        id=identity(first(raw, *_SPAN_ID), 8, "span"),
        parent=parent,
        name=word(raw, "name", "operationName"),
        start=start.timestamp(),
        end=max(start, end).timestamp() if end else start.timestamp() + lasted,
        attributes=attributes,
        service=word(resource, "service.name"),
        error=(said or "error") if tagged or code == "2" or code.upper().endswith("ERROR") else "",
        events=list(map(_event, objects(first(raw, "events", "span_events", "logs")))),
        resource=resource,
        links=[
            {"trace": word(link, *_TRACE_ID), "span": word(link, *_SPAN_ID)}
            for link in map(_with_ids, objects(raw.get("links")))
        ],
        dropped=sum(tokens(raw.get(name)) or 0 for name in _DROPPED),
    )


def _event(raw: JsonObject) -> JsonObject:
    at = _moment(first(raw, "timeUnixNano", "time_unix_nano", "timestamp", "time"))
    about = {"event": word(raw, "name", "event_name")}
    about |= attributes_of(first(raw, "attributes", "fields"))
    return about | ({"event.time": at.timestamp()} if at else {})


def _moment(value: Json) -> datetime | None:
    match value:
        case [int(seconds), int(nanoseconds)]:
            return moment(seconds * 10**9 + nanoseconds)
    return moment(value)


def _dotted(value: Json, prefix: str) -> Iterator[tuple[str, Json]]:
    if not (isinstance(value, dict) or objects(value)):
        yield prefix.removeprefix("."), value
        return
    for key, item in payloads.members(value):
        yield from _dotted(item, f"{prefix}.{key}")


def attributes_of(given: Json) -> JsonObject:
    if isinstance(given, dict):
        return given
    return {word(pair, "key"): value_of(pair.get("value")) for pair in objects(given)}


def value_of(typed: Json) -> Json:
    if not isinstance(typed, dict):
        return typed
    kind, value = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [value_of(item) for item in objects(first(value, "values"))]
    if kind.startswith("kvlist"):
        return attributes_of(objects(first(value, "values")))
    if kind.startswith(("int", "double")) and isinstance(value, str):
        return payloads.loads_or_text(value)
    return value
