"""Traces, made with OpenTelemetry's own SDK."""

import json

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.harness.driver import Run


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


def run_of(desk, spans):
    (found,) = desk.search(f"{spans[0].context.trace_id:032x}", by="agent")
    return Run(desk, found)
