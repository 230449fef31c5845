"""Spans that are posted to `/v1/traces`."""

import gzip
import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.harness.spans import record, run_of

JSON, PROTOBUF = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-protobuf"))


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
