"""A real desk sends its runs to a collector, and never waits for it."""

import json
import signal
import sys

import pytest

from tests.harness.basics import PATIENCE_S, eventually, only_on
from tests.harness.collector import Collector
from tests.harness.manual import pasted
from tests.harness.outside import call

MOODY = f"""
[mcp.moody]
command = {json.dumps([sys.executable, "moody_server.py"])}
[tools."moody__say.hi"]
risk = "L1"
"""


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


def test_runs_go_on_while_the_collector_hangs_and_each_span_arrives_once(own_desk, collector):
    own_desk.secrets = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/in",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=open%20sesame",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_EXPORTER_OTLP_TIMEOUT": str(PATIENCE_S),
        "OTEL_SERVICE_NAME": "support-desk",
        "OTEL_RESOURCE_ATTRIBUTES": "team=care",
    }
    desk = own_desk.declare(MOODY).start()
    if not desk.embedded:
        desk.spawn("worker")
    collector.answering.clear()
    run = desk.run(call("moody__say_hi", say="traceparent"), call("refund", amount=40), "Done.")
    assert collector.asked.wait(PATIENCE_S)
    run.approve().completes()
    assert collector.spans == []

    collector.answering.set()
    (root,) = eventually(lambda: collector.named("invoke_agent"), "the root span")
    (greeting,) = collector.named("execute_tool moody")
    assert run.script.heard[0] == f"00-{root.trace}-{greeting.id}-01"
    assert len(collector.spans) == len({span.id for span in collector.spans}) == 7
    assert (root.resource["service.name"], root.resource["team"]) == ("support-desk", "care")
    assert {
        (path, sent["x-key"], sent["Content-Encoding"]) for path, sent in collector.requests
    } == {("/in", "open sesame", "gzip")}

    desk.run("The last.").until("completed")
    desk.worker.send_signal(signal.SIGTERM)
    eventually(lambda: len(collector.named("invoke_agent")) == 2, "the last run's spans")


@only_on("sqlite")
def test_a_desk_that_sends_to_itself_makes_one_copy(own_desk):
    here = {"http://collector.example.com:4318": own_desk.url}
    own_desk.secrets = pasted("docs/deploying.md", "OTEL", own_desk.home, here) | {
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{own_desk.tokens['agent']}",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
    }
    desk = own_desk.start()
    desk.run(call("echo", value=1), "Echoed.").until("completed")
    at_rest = (
        "SELECT 1 FROM runtime_spancursor c, traces_audithead h, traces_run r "
        "WHERE c.seq = h.seq AND r.spans_read = 4"
    )
    eventually(lambda: desk.sql(at_rest), "the desk to have sent all")
    assert sorted((run["mode"], run["answer"]) for run in desk.list("/runs")) == [
        ("imported", "Echoed."),
        ("live", "Echoed."),
    ]


@only_on("sqlite")
@pytest.mark.parametrize(
    "given", [{"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, {"OTEL_ATTRIBUTE_COUNT_LIMIT": "many"}]
)
def test_a_variable_that_cannot_be_obeyed_only_warns(own_desk, collector, given):
    own_desk.secrets = given | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    own_desk.start().run("Done.").until("completed")
    assert "No spans are sent" in own_desk.output and next(iter(given)) in own_desk.output
    assert collector.requests == []
