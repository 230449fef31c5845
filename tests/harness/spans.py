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
    return read(desk, f"{spans[0].context.trace_id:032x}")


TRACE = "ab" * 16
_BEGAN = 1_780_000_000


def span(number, parent=0, *, at=None, lasting=0.5, error="", name="", trace=TRACE, **attributes):
    """A span in OTLP's JSON. Unless `at` says otherwise, it starts `number` seconds in."""
    start = _BEGAN + (number if at is None else at)
    named = {key.replace("__", "."): value for key, value in attributes.items()}
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name or f"span {number}",
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int((start + lasting) * 1e9)),
        "attributes": [{"key": k, "value": {"stringValue": str(v)}} for k, v in named.items()],
        "status": {"code": 2, "message": error} if error else {},
    }


def chat(number, asked, reply, parent=1, **more):
    """`reply` is an answer, or the name and the arguments of a call."""
    part = {"type": "text", "content": reply}
    if not isinstance(reply, str):
        part = {"type": "tool_call", "id": f"c{number}", "name": reply[0], "arguments": reply[1]}
    return span(
        number,
        parent,
        gen_ai__operation__name="chat",
        gen_ai__input__messages=says("user", type="text", content=asked),
        gen_ai__output__messages=says("assistant", **part),
        **more,
    )


def tool(number, named, arguments, result="done", parent=1, **more):
    return span(
        number,
        parent,
        gen_ai__operation__name="execute_tool",
        gen_ai__tool__name=named,
        gen_ai__tool__call__arguments=json.dumps(arguments),
        gen_ai__tool__call__result=json.dumps(result),
        **more,
    )


def post(desk, *spans, by="agent"):
    """Send the spans, and return the run of the first once it has been read."""
    body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    headers = {"Content-Type": "application/json"}
    answer = desk.api("POST", "/v1/traces", body, headers=headers, by=by)
    assert (answer.status_code, answer.json()) == (200, {})
    return read(desk, spans[0]["traceId"], by)


def read(desk, trace, by="agent"):
    unread = "SELECT count(*) FROM traces_run WHERE spans_read < span_count"
    desk.eventually(lambda: desk.sql(unread) == [(0,)], "the spans to be read")
    found = desk.list("/runs", q=f"trace:{trace}")
    return Run(desk, next(run["id"] for run in reversed(found) if run["started_by"] == by))


def traceparent(number, trace=TRACE):
    return {"traceparent": f"00-{trace}-{number:016x}-01"}
