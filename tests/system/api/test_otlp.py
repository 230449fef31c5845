"""OTLP/HTTP, with OpenTelemetry's own SDK and exporter."""

import random
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from tests.harness.spans import record, run_of

JSON, PROTOBUF = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-protobuf"))


def send(desk, spans, compression=Compression.NoCompression):
    headers = {"Authorization": f"Bearer {desk.tokens['agent']}"}
    exporter = OTLPSpanExporter(
        f"{desk.url}/v1/traces", headers=headers, compression=compression, timeout=60
    )
    assert exporter.export(spans) == SpanExportResult.SUCCESS
    exporter.shutdown()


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
