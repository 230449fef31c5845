"""A sample agent that runs outside the desk. It sends spans, and asks the gate for one call."""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span

from agentdesk.client.endings import Ending
from agentdesk.runtime import external
from agentdesk.runtime.external_runs import Address
from traces.actors import Actor
from traces.importing import span_runs, span_steps
from traces.importing.readers import protobuf
from traces.models import Call, Run
from traces.payloads import JsonObject

_AGENT = "release-bot"
_ASKED = "Checkout has been failing since the last release. Can you look?"
_ERRORS = {"service": "checkout", "release": "v42", "error_rate": "18%", "before": "0.2% in v41"}
_ROLLBACK = {"service": "checkout", "to": "v41"}


def run(caller: Actor, approve: Callable[[Run], object]) -> Call:
    """Play the agent's one job, in which `approve` is called while the gated call waits."""
    provider = TracerProvider(ALWAYS_ON, Resource({"service.name": _AGENT}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))

    def span(operation: str, subject: str, **said: str) -> AbstractContextManager[Span]:
        named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in said.items()}
        return provider.get_tracer(_AGENT).start_as_current_span(
            f"{operation} {subject}", attributes=named | {"gen_ai.operation.name": operation}
        )

    def chat(**reply: object) -> None:
        asked, said = _says("user", type="text", content=_ASKED), _says("assistant", **reply)
        with span("chat", "scripted", input_messages=asked, output_messages=said):
            time.sleep(0.05)  # This gives the turn a bar that can be seen in the waterfall.

    def tool(name: str, arguments: JsonObject, result: object) -> AbstractContextManager[Span]:
        chat(type="tool_call", name=name, arguments=arguments)
        texts = {
            "tool_call_arguments": json.dumps(arguments),
            "tool_call_result": json.dumps(result),
        }
        return span("execute_tool", name, tool_name=name, **texts)

    with span("invoke_agent", _AGENT, agent_name=_AGENT):
        with tool("read_errors", {"service": "checkout"}, _ERRORS):
            time.sleep(0.02)
        with tool("roll_back", _ROLLBACK, "Rolled back.") as within:
            call = _submit(caller, within)
            approve(call.run)
            claimed = external.claim(Call.objects.get(pk=call.pk), actor=caller)
            external.report(claimed, Ending.RESULT, "Rolled back.", actor=caller)
        chat(type="text", content="Errors rose to 18% with v42, so I rolled checkout back to v41.")
    sent = protobuf.spans_in(encode_spans(kept.get_finished_spans()).SerializeToString())
    span_runs.receive((each for each in sent if not isinstance(each, str)), actor=caller)
    span_steps.catch_up(Run.objects.filter(pk=call.run_id))
    return call


def _submit(caller: Actor, within: Span) -> Call:
    ids = within.get_span_context()
    address = Address(agent=_AGENT, trace=f"{ids.trace_id:032x}")
    submission = external.Submission("roll_back", _ROLLBACK, address, f"{ids.span_id:016x}")
    return external.submit(external.check(submission, actor=caller), actor=caller)


def _says(role: str, **part: object) -> str:
    return json.dumps([{"role": role, "parts": [part]}])
