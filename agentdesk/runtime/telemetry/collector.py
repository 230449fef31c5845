"""The collector, as OpenTelemetry's SDK and its OTLP exporter reach it.

The tracer is never made the global one, or the SDKs of providers and MCP would add spans too.
"""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags

from agentdesk.runtime.telemetry.spans import Outgoing
from traces import payloads
from traces.payloads import Json, JsonObject
from traces.text import count

logger = logging.getLogger(__name__)
_EPOCH = datetime.fromtimestamp(0, UTC)
# These answers object to the spans themselves, so sending them again would block all later ones.
_FINAL = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class _GivenIds(IdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Collector:
    """Only one thread may use it."""

    def __init__(self) -> None:
        self._ids, self._ended = _GivenIds(), InMemorySpanExporter()
        provider = TracerProvider(
            resource=_resource(), id_generator=self._ids, shutdown_on_exit=False
        )
        provider.add_span_processor(SimpleSpanProcessor(self._ended))
        self._sampler, self._tracer = provider.sampler, provider.get_tracer("agentdesk")
        # The exporter does not say why it failed, so the status is noted on its way back.
        self._status: int | None = None
        (session := requests.Session()).hooks["response"].append(self._note)
        self._exporter = OTLPSpanExporter(session=session, max_request_size=0)

    def send(self, spans: Sequence[Outgoing]) -> bool:
        """Returns False if the spans should be sent again later."""
        self._ended.clear()
        for span in spans:
            self._record(span)
        sampled, self._status = self._ended.get_finished_spans(), None
        self._ended.clear()
        if not sampled or self._exporter.export(sampled) == SpanExportResult.SUCCESS:
            return True
        if self._status in _FINAL:
            lost = count(len(sampled), "span")
            logger.error("The collector refused %s for good, with HTTP %s.", lost, self._status)
        return self._status in _FINAL

    def _note(self, response: requests.Response, **_: object) -> None:
        self._status = response.status_code

    def _record(self, span: Outgoing) -> None:
        self._ids.trace_id, self._ids.span_id = int(span.trace, 16), int(span.id, 16)
        made = self._tracer.start_span(
            span.name,
            self._beneath(span) if span.parent else Context(),
            SpanKind.CLIENT if span.is_request else SpanKind.INTERNAL,
            _sendable(span.attributes),
            start_time=_nanoseconds(span.start),
        )
        for moment in span.moments:
            made.add_event(moment.name, _sendable(moment.attributes), _nanoseconds(moment.at))
        if span.error:
            made.set_status(StatusCode.ERROR, payloads.encodable(span.error))
        elif span.succeeded:
            made.set_status(StatusCode.OK)
        made.end(_nanoseconds(max(span.start, span.end)))

    def _beneath(self, span: Outgoing) -> Context:
        """A root is sent after its children, so the sampler is asked now what it will say of it."""
        trace_id = int(span.trace, 16)
        decision = self._sampler.should_sample(Context(), trace_id, "").decision
        is_sampled = decision == Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if is_sampled else TraceFlags.DEFAULT)
        parent = SpanContext(trace_id, int(span.parent, 16), is_remote=False, trace_flags=flags)
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _resource() -> Resource:
    resource = Resource.create()
    is_unnamed = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource.merge(Resource({SERVICE_NAME: "agentdesk"})) if is_unnamed else resource


def _sendable(attributes: JsonObject) -> JsonObject:
    return {key: _plain(value) for key, value in attributes.items() if value is not None}


def _plain(value: Json) -> Json:
    """Protobuf takes no lone surrogate."""
    return payloads.encodable(value) if isinstance(value, str) else value


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
