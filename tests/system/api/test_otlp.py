"""OTLP/HTTP, with OpenTelemetry's own SDK and exporter."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.harness.driver import Run

JSON, PROTOBUF = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-protobuf"))


def says(role, **part):
    return json.dumps([{"role": role, "parts": [part]}])


def record(*results):
    """The spans of an agent that calls a tool once for each result, and then answers."""
    provider, kept = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))

    def span(operation, **attributes):
        named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
        named["gen_ai.operation.name"] = operation
        return provider.get_tracer("shop").start_as_current_span(operation, attributes=named)

    asked = says("user", type="text", content="Look it up.")
    with span("invoke_agent", agent_name="shopper"):
        for result in results:
            with span(
                "chat",
                input_messages=asked,
                output_messages=says("assistant", type="tool_call", name="look"),
            ):
                pass
            with span("execute_tool", tool_name="look", tool_call_result=result):
                pass
        with span(
            "chat",
            input_messages=asked,
            output_messages=says("assistant", type="text", content="Found."),
        ):
            pass
    return list(kept.get_finished_spans())


def send(desk, spans, compression=Compression.NoCompression):
    headers = {"Authorization": f"Bearer {desk.tokens['agent']}"}
    exporter = OTLPSpanExporter(
        f"{desk.url}/v1/traces", headers=headers, compression=compression, timeout=60
    )
    assert exporter.export(spans) == SpanExportResult.SUCCESS
    exporter.shutdown()


def run_of(desk, spans):
    (found,) = desk.search(f"{spans[0].context.trace_id:032x}", by="agent")
    return Run(desk, found)


def test_spans_that_come_late_out_of_order_and_twice_make_one_run(desk):
    spans = record("first", "second")
    send(desk, spans[3:4], Compression.Gzip)
    run = run_of(desk, spans)
    run.post("review", {"verdict": "good"})
    shuffled = random.Random(0).sample(spans * 2, len(spans) * 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda span: send(desk, [span]), shuffled))

    made = desk.get(run_of(desk, spans).path)
    assert (made["id"], made["mode"], made["agent"]) == (run.id, "imported", "shopper")
    assert (made["answer"], made["verdict"]) == ("Found.", "good")
    assert [each["result"] for each in run.calls] == ["first", "second"]
    assert [step["kind"] for step in run.steps] == [
        "message",
        *["turn", "result"] * 2,
        "turn",
        "review",
    ]


def test_one_awkward_span_in_a_batch_loses_nothing(desk):
    spans = record(*["plain"] * 21, "nul\0", float("inf"), "half @@@")
    body = encode_spans(spans).SerializeToString().replace(b"@@@", b"\xed\xa0\xbd")
    assert (
        len(spans),
        desk.api("POST", "/v1/traces", body, headers=PROTOBUF, by="agent").status_code,
    ) == (50, 200)
    results = [each["result"] for each in run_of(desk, spans).calls]
    assert results[-4:] == ["plain", "nul\0", "Infinity", "half \ud83d"]


def test_json_is_answered_in_json_and_a_bad_span_is_rejected_alone(desk):
    spans = record()
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "look", "output.value": "\ud83d"}
    good = {
        "traceId": f"{spans[0].context.trace_id:032X}",
        "spanId": "00000000000000a1",
        "startTimeUnixNano": "1800000000000000000",
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        "status": {"code": 2, "message": "Broke."},
    }
    body = {"resourceSpans": [{"scopeSpans": [{"spans": [good, good | {"traceId": ""}, {}]}]}]}
    zipped = gzip.compress(json.dumps(body).encode())
    answer = desk.api(
        "POST", "/v1/traces", zipped, headers=JSON | {"Content-Encoding": "gzip"}, by="agent"
    )

    assert answer.json()["partialSuccess"]["rejectedSpans"] == "2"
    assert run_of(desk, spans).calls[0]["error"]["message"] == "\ud83d"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff\xff", PROTOBUF, 400),
        (b"[1]", JSON, 400),
        (b"{}", JSON | {"Content-Encoding": "gzip"}, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        pytest.param(
            gzip.compress(bytes(70 << 20), 1), JSON | {"Content-Encoding": "gzip"}, 413, id="bomb"
        ),
    ],
)
def test_a_bad_body_is_refused(desk, body, headers, status):
    assert desk.api("POST", "/v1/traces", body, headers=headers).status_code == status
