"""Spans that are posted to `/v1/traces`, and events that are posted to `/v1/logs`."""

import gzip
import json
import zlib
from functools import partial

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.harness.basics import eventually
from tests.harness.spans import TRACE, post, read, record, run_of, span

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
        (zlib.compress(b"{}")[:-3], JSON | {"Content-Encoding": "deflate"}, 400),
        (b"{}", JSON | {"Content-Encoding": "br"}, 400),
        pytest.param(
            zlib.compress(bytes(70 << 20), 1),
            JSON | {"Content-Encoding": "deflate"},
            413,
            id="deep",
        ),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        pytest.param(
            gzip.compress(bytes(70 << 20), 1), JSON | {"Content-Encoding": "gzip"}, 413, id="bomb"
        ),
    ],
)
@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
def test_a_bad_body_is_refused(desk, path, body, headers, status):
    assert desk.api("POST", path, body, headers=headers).status_code == status


@pytest.mark.parametrize("events_first", [True, False])
def test_events_join_their_span_once_and_other_logs_are_turned_away(desk, events_first):
    def record(number, name, body):
        ids = {"traceId": TRACE, "spanId": f"{1:016x}", "observedTimeUnixNano": f"178{number:016}"}
        return ids | {"eventName": name, "body": {"stringValue": json.dumps(body)}}

    records = [
        record(1, "gen_ai.user.message", {"content": "Is it raining?"}),
        record(2, "gen_ai.choice", {"message": {"role": "assistant", "content": "It pours."}}),
        record(3, "", "A line of the application's own log, with a password."),
    ]
    body = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode()
    deflated = JSON | {"Content-Encoding": "deflate"}
    for is_events in (events_first, not events_first, True):
        if not is_events:
            post(desk, span(1, gen_ai__operation__name="chat"))
            continue
        said = desk.api("POST", "/v1/logs", zlib.compress(body), headers=deflated, by="agent")
        assert said.json()["partialSuccess"]["rejectedLogRecords"] == "1"
        run = read(desk, TRACE)
        desk.page(f"/runs/{run.id}/")

    assert [step["text"] for step in run.steps] == ["Is it raining?", "It pours."]
    assert [len(each["events"]) for each in desk.list(f"{run.path}/spans")] == [2]
    assert desk.index().search("pours") == [run.id] and desk.search("password") == []


def test_an_exporter_is_told_how_to_sign_in_and_when_to_send_again(blank_desk):
    desk = blank_desk.edit_settings("[server]", "[server]\nrequests_per_s = 1").start()
    send = partial(desk.api, "POST", "/v1/traces", {}, headers=JSON)
    assert send(by=None).headers["WWW-Authenticate"] == "Bearer"
    refusal = eventually(lambda: (answer := send(by="agent")).status_code == 429 and answer)
    assert refusal.headers["Retry-After"] == "1"
