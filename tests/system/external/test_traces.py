"""Real frameworks and instrumentation, which send their traces and gate their tools."""

import asyncio
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.basics import ROOT, eventually, only_on
from tests.harness.cards import OpenCard
from tests.harness.desk import environment
from tests.harness.manual import pasted
from tests.harness.outside import call
from tests.harness.spans import TRACE, post, read, tool, traceparent
from tests.system.external.test_gateway import connected

TRACING = """
import json, runpy, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
"""
PYDANTIC_AI = """
import pydantic_ai
from agentdesk.client import Desk

@Desk().gated
def refund(order: str, amount: float) -> str:
    return f"Refunded {amount} for {order}."

pydantic_ai.Agent.instrument_all()
pydantic_ai.Agent("openai-chat:gpt-4.1-mini", tools=[refund]).run_sync(sys.argv[1])
"""
# This instrumentation sends the messages as log records, and the loop has no span for its tool.
OPENAI = """
import openai
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from agentdesk.client import Desk

(logs := LoggerProvider()).add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
OpenAIInstrumentor().instrument(logger_provider=logs)
desk, messages = Desk(), [{"role": "user", "content": sys.argv[1]}]

@desk.gated
def refund(order: str, amount: float) -> str:
    return f"Refunded {amount} for {order}."

with trace.get_tracer("shop").start_as_current_span("job"), desk.session(id="t-1", user="ann"):
    while True:
        reply = openai.chat.completions.create(model="m", messages=messages).choices[0].message
        messages.append(reply.to_dict())
        if not reply.tool_calls:
            break
        (made,) = reply.tool_calls
        result = refund(**json.loads(made.function.arguments))
        messages.append({"role": "tool", "tool_call_id": made.id, "content": result})
"""


@pytest.mark.parametrize("program", [PYDANTIC_AI, OPENAI], ids=["pydantic-ai", "openai"])
def test_a_traced_job_with_a_gated_tool_is_one_run(open_desk, outside, program):
    with open_desk("sqlite", (ROOT / "examples/agentdesk.toml").read_text()) as desk:
        script = outside.script(call("refund", order="A1", amount=500), "All done.")
        script.lenient, token = True, desk.start().tokens["agent"]
        here = {"http://127.0.0.1:8000": desk.url}
        variables = pasted("docs/tracing.md", "OTEL", desk.home, here, AGENTDESK_TOKEN=token) | {
            "AGENTDESK_URL": desk.url,
            "AGENTDESK_TOKEN": token,
            "OPENAI_BASE_URL": f"{outside.url}/v1",
            "OPENAI_API_KEY": "none",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "deflate",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        }
        command = [sys.executable, "-c", TRACING + program, f"My kettle leaks. {script.key}"]
        process = desk.enter_context(
            subprocess.Popen(command, env=environment(desk.home, **variables))
        )
        desk.callback(process.kill)
        (request,) = eventually(lambda: desk.list("/approvals"))
        approver, card = desk.session("approver"), f"/approvals/{request['id']}/"
        told = "as reported by the caller My kettle leaks."
        eventually(lambda: told in OpenCard.at(approver, card).text, "the conversation")
        desk.decide(request, arguments={"order": "A1", "amount": 50})
        assert process.wait() == 0

        (made,) = desk.list("/runs")
        run = read(desk, made["trace"])
        assert desk.get(run.path)["answer"] == "All done."
        assert [(c["tool"], c["arguments"]["amount"]) for c in run.calls] == [("refund", 50)]
        assert not [step for step in run.steps if step["span"] and step["kind"] == "notice"]
        assert (made["session"], made["user"]) == ("t-1", "ann") or program is PYDANTIC_AI


def test_the_gateway_takes_the_trace_from_a_calls_meta(desk):
    async def session():
        async with connected(desk) as client:
            for value in (1, 2):
                await client.call_tool("echo", {"value": value}, meta=traceparent(value))

    asyncio.run(session())
    run = post(desk, tool(1, "echo", {"value": 1}), tool(2, "mcp__desk__echo", {"value": 2}))
    assert desk.search(f"trace:{TRACE}") == [run.id]
    assert [(c["tool"], c["risk"]) for c in run.calls] == [("echo", "L1")] * 2


@only_on("postgres")
def test_batches_that_mix_traces_never_deadlock_with_reading_or_with_first_calls(own_desk):
    desk = own_desk.start()
    traces = [f"{number:032x}" for number in range(7001, 7013)]

    def send(number):
        dice = random.Random(number)
        spans = [tool(number, "lookup", {}, trace=trace) for trace in dice.sample(traces, 8)]
        body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
        headers = traceparent(999, dice.choice(traces[:6])) | {"Content-Type": "application/json"}
        if number % 8 == 0:
            made = desk.api("POST", "/calls", {"tool": "nothing"}, by="agent", headers=headers)
            assert made.status_code == 201
        assert desk.api("POST", "/v1/traces", body, by="agent", headers=headers).status_code == 200

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(send, range(1, 121)))
    runs = [read(desk, trace) for trace in traces]
    assert sum(len(desk.list(f"{run.path}/spans")) for run in runs) == 120 * 8
    assert [desk.search(f"trace:{trace}") for trace in traces] == [[run.id] for run in runs]
    assert "deadlock" not in desk.output
