"""OTLP's protobuf encoding.

Strings are parsed as bytes and decoded here. Protobuf would refuse a whole batch over half a
surrogate pair in one span, which is what JavaScript's exporter sends when text was cut.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from traces.formats.fields import word
from traces.importing.readers import logs
from traces.importing.readers.spans import identity, parent_identity
from traces.payloads import Json, JsonObject
from traces.spans import Span

_LATEST_NS = 10**19


def _lenient_pool() -> Any:
    pool, fields = descriptor_pool.DescriptorPool(), descriptor_pb2.FieldDescriptorProto
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for outer in file.message_type:
            for field in (f for message in (outer, *outer.nested_type) for f in message.field):
                if field.type == fields.TYPE_STRING:
                    field.type = fields.TYPE_BYTES
        pool.Add(file)
    return pool


_POOL = _lenient_pool()


def spans_in(body: bytes) -> Iterator[Span | str]:
    """A span that cannot be read gives the reason instead. Raises ValueError for a broken body."""
    for batch in _parsed(trace_pb2.TracesData, body).resource_spans:
        resource = _attributes(batch.resource.attributes)
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            try:
                yield _read(span, resource)
            except ValueError as error:
                yield str(error)


def events_in(body: bytes) -> Iterator[Span | str]:
    for batch in _parsed(logs_pb2.LogsData, body).resource_logs:
        for record in (record for scope in batch.scope_logs for record in scope.log_records):
            yield logs.event(
                (record.trace_id, record.span_id),
                _text(record.event_name),
                [record.time_unix_nano, record.observed_time_unix_nano],
                _attributes(record.attributes),
                _value(record.body),
            )


def _parsed(like: Any, body: bytes) -> Any:
    """TracesData and LogsData are laid out exactly as the export requests are."""
    lenient = _POOL.FindMessageTypeByName(like.DESCRIPTOR.full_name)
    try:
        return message_factory.GetMessageClass(lenient).FromString(body)
    except DecodeError:
        raise ValueError("it is not an OTLP protobuf message") from None


def answer(message: str, rejected: int, accepted: bool) -> bytes:
    """The answers about spans and about log records are laid out alike."""
    partial = trace_service_pb2.ExportTracePartialSuccess(
        rejected_spans=rejected, error_message=message
    )
    if not accepted:  # An error is a google.rpc.Status, whose message is field 2 as well.
        return partial.SerializeToString()
    return trace_service_pb2.ExportTraceServiceResponse(
        partial_success=partial if rejected else None
    ).SerializeToString()


def _read(span: Any, resource: JsonObject) -> Span:
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if not 0 < start <= max(start, end) < _LATEST_NS:
        raise ValueError("it has no valid start time")
    failed = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
    return Span(
        trace=identity(span.trace_id, 16, "trace"),
        id=identity(span.span_id, 8, "span"),
        parent=parent_identity(span.parent_span_id),
        name=_text(span.name),
        start=start / 1e9,
        end=max(start, end) / 1e9,
        attributes=_attributes(span.attributes),
        service=word(resource, "service.name"),
        error=(_text(span.status.message) or "error") if failed else "",
        events=list(map(_event, span.events)),
        resource=resource,
        links=[{"trace": each.trace_id.hex(), "span": each.span_id.hex()} for each in span.links],
        dropped=span.dropped_attributes_count + span.dropped_events_count,
    )


def _event(event: Any) -> JsonObject:
    at = {"event.time": event.time_unix_nano / 1e9} if event.time_unix_nano else {}
    return {"event": _text(event.name)} | _attributes(event.attributes) | at


def _attributes(pairs: Any) -> JsonObject:
    return {_text(pair.key): _value(pair.value) for pair in pairs}


def _value(typed: Any) -> Json:
    match typed.WhichOneof("value"):
        case "string_value":
            return _text(typed.string_value)
        case "bytes_value":
            return typed.bytes_value.hex()
        case "array_value":
            return [_value(item) for item in typed.array_value.values]
        case "kvlist_value":
            return _attributes(typed.kvlist_value.values)
        case kind:
            return getattr(typed, kind) if kind else None


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # Text that was cut by its bytes may end in half a character.
        return data.decode("utf-8", "backslashreplace")
