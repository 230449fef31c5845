"""The examples, as processes of their real frameworks."""

import json
import subprocess
import sys

import pytest

from tests.harness.basics import ROOT, eventually
from tests.harness.desk import environment
from tests.harness.driver import Run
from tests.harness.outside import call

# Each of these prints how a tool call ended, as its framework's own tracing has it.
TRACING = {
    "langgraph": """
from contextvars import ContextVar
from langchain_core.tracers.base import BaseTracer
from langchain_core.tracers.context import register_configure_hook

class Tracer(BaseTracer):
    def _persist_run(self, run): ...
    def _on_tool_end(self, run): print("traced: succeeded")
    def _on_tool_error(self, run): print("traced: failed")

register_configure_hook(ContextVar("tracer", default=Tracer()), True)
""",
    "openai_agents": """
import agents

class Tracer(agents.TracingProcessor):
    on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_, **__: None
    def on_span_end(self, span):
        if span.span_data.type == "function" and span.span_data.output:
            print("traced:", "failed" if span.error else "succeeded")

agents.set_trace_processors([Tracer()])
""",
    "pydantic_ai": """
import pydantic_ai
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

class Tracer(SpanProcessor):
    def on_end(self, span):
        if "gen_ai.tool.name" in span.attributes:
            print("traced:", "succeeded" if span.status.is_ok else "failed")

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(Tracer())
pydantic_ai.Agent.instrument_all()
""",
}
EXAMPLE = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0])\n"
each_framework = pytest.mark.parametrize("framework", TRACING)


@pytest.fixture(scope="module")
def desk(open_desk):
    with open_desk("sqlite", (ROOT / "examples/agentdesk.toml").read_text()) as desk:
        yield desk.start()


@pytest.fixture
def launch(desk, outside, tmp_path):
    variables = {"AGENTDESK_URL": desk.url, "AGENTDESK_TOKEN": desk.tokens["agent"]}
    variables |= {"OPENAI_BASE_URL": f"{outside.url}/v1", "OPENAI_API_KEY": "none"}

    def launched(code, example, *arguments, **more):
        program = [sys.executable, "-u", "-c", code, ROOT / "examples" / example, *arguments]
        options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            program, env=environment(tmp_path, **variables, **more), **options
        )
        desk.enter_context(process)
        desk.callback(process.kill)
        return process

    return launched


@each_framework
def test_a_waiting_example_runs_the_edit_and_traces_a_refusal_as_a_failure(
    desk, outside, launch, next_request, framework
):
    script = outside.script(*(call("refund", order="A1", amount=n) for n in (500, 7)), "All done.")
    script.lenient = True
    process = launch(TRACING[framework] + EXAMPLE, f"with_{framework}.py", f"Refund. {script.key}")
    desk.decide(request := next_request(), arguments={"order": "A1", "amount": 50})
    desk.decide(next_request(), "reject", reason="Once is enough.")

    printed = process.communicate()[0].splitlines()
    assert printed[-3:] == ["traced: succeeded", "traced: failed", "All done."]
    assert Run(desk, request["run"]).statuses == ["succeeded", "rejected"]
    for words in ("Refunded 50", "A person edited", "Once is enough."):
        assert words in json.dumps(script.requests[-1])


@each_framework
def test_a_pause_outlives_its_process(desk, outside, launch, next_request, framework):
    twins = [call("refund", order="A1", amount=500) for _ in range(2)]
    script = outside.script(twins, "All done.")
    script.lenient = True

    def example(*request, then=""):
        untraced = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        file = f"pausing/with_{framework}.py"
        return launch(EXAMPLE + then, file, script.key, *request, **untraced)

    first = example(f"My kettle leaks. {script.key}", then="import signal; signal.pause()")
    eventually(lambda: first.stdout.readline() == "Waiting for a decision.\n")
    first.kill()
    edited, rejected = next_request(), next_request()
    card = desk.page(f"/approvals/{edited['id']}/")
    assert "My kettle leaks." in card and "This moves money." in card

    desk.decide(edited, arguments={"order": "A1", "amount": 50})
    too_early = example().communicate()[0]
    assert too_early.endswith("Waiting for a decision.\n") and len(script.requests) == 1
    desk.decide(rejected, "reject", reason="Once is enough.")
    printed = too_early + example().communicate()[0]

    assert printed.endswith("All done.\n")
    assert (printed.count("Refunding"), "Refunding 50.0 for A1." in printed) == (1, True)
    run = Run(desk, edited["run"])
    assert sorted(run.statuses) == ["rejected", "succeeded"]
    assert desk.get(run.path)["session"] == script.key
    assert desk.get(f"/calls/{edited['call']}")["result"] == "Refunded 50.0 for A1."
    for words in ("Refunded 50", "A person edited", "Once is enough."):
        assert words in json.dumps(script.requests[-1])
