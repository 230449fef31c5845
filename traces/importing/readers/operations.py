"""What one span says about a model or a tool, in the GenAI or OpenInference conventions."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from traces import payloads
from traces.formats.fields import declarations, first, objects, text_of, tokens, word
from traces.importing.readers import conversations
from traces.importing.readers.spans import Span
from traces.messages import Answer, Declaration, Entry, Instruction, ProposedCall, Turn
from traces.payloads import Json, JsonObject

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_MODEL_MARKS = (
    *("llm.request.type", "gen_ai.prompt.0.role", "gen_ai.output.messages"),
    *("ai.prompt.messages", "gcp.vertex.agent.llm_request"),
)
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments"),
    *("ai.toolCall.args", "traceloop.entity.input", "input.value", "tool.parameters"),
)
_TOOL_RESULTS = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response"),
    *("ai.toolCall.result", "traceloop.entity.output", "output.value"),
)


def is_tool(span: Span) -> bool:
    return _kind(span) in ("execute_tool", "tool") or "ai.toolCall.name" in span.attributes


def is_model(span: Span) -> bool:
    if kind := _kind(span):
        return kind in ("llm", *_MODEL_OPERATIONS)
    return first(span.attributes, *_MODEL_MARKS) is not None


def agent_of(span: Span) -> str:
    return word(span.attributes, "gen_ai.agent.name", "agent.name", "graph.node.id")


def call_of(span: Span) -> ProposedCall:
    names = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    arguments = first(span.attributes, *_TOOL_ARGUMENTS)
    if arguments is None:
        arguments = _event_field(span, "gen_ai.tool.message", "content")
    return ProposedCall(
        word(span.attributes, *names) or span.name.removeprefix("execute_tool "),
        payloads.as_text(_python_literal({} if arguments is None else arguments)),
        word(span.attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"),
    )


def answer_of(span: Span) -> Answer:
    value = first(span.attributes, *_TOOL_RESULTS)
    if value is None:
        value = _event_field(span, "gen_ai.choice", "message")
    error = error_of(span)
    return Answer(error if error and value is None else value, failed=bool(error))


def error_of(span: Span) -> str:
    flagged = (
        "error.type" in span.attributes or span.attributes.get("gen_ai.tool.status") == "error"
    )
    if not span.error and not flagged:
        return ""
    raised = _event_field(span, "exception", "exception.message")
    said = span.error if span.error not in ("", "error") else raised
    return payloads.as_text(said or span.attributes.get("error.type") or "error")


def inputs_of(span: Span) -> list[Entry]:
    attributes = span.attributes
    request = payloads.structured(attributes.get("gcp.vertex.agent.llm_request"))
    prompt = first(attributes, "gen_ai.system_instructions")
    prompt = text_of(
        payloads.structured(prompt) or first(first(request, "config"), "system_instruction")
    )
    told = [
        {"role": word(event, "event").split(".")[1]} | event
        for event in span.events
        if word(event, "event").startswith("gen_ai.") and word(event, "event").endswith(".message")
    ]
    messages = (
        _listed(span, "gen_ai.input.messages")
        or _listed(span, "ai.prompt.messages")
        or _flattened(attributes, "llm.input_messages")
        or _flattened(attributes, "gen_ai.prompt")
        or objects(first(request, "contents"))
        or told
    )
    return [*([Instruction(prompt)] if prompt else []), *_entries(messages, "user")]


def reply_of(span: Span) -> Turn:
    attributes = span.attributes
    reply = payloads.structured(attributes.get("gcp.vertex.agent.llm_response"))
    choice = payloads.structured(_event_field(span, "gen_ai.choice", "message"))
    messages = (
        _listed(span, "gen_ai.output.messages")
        or _flattened(attributes, "llm.output_messages")
        or _flattened(attributes, "gen_ai.completion")
        or objects([first(reply, "content")])
        or objects([choice])
        or ([{"content": choice}] if choice else [])
    )
    if word(attributes, "ai.response.text") or _listed(span, "ai.response.toolCalls"):
        calls = [call | {"type": "tool-call"} for call in _listed(span, "ai.response.toolCalls")]
        messages = [{"content": [{"text": word(attributes, "ai.response.text")}, *calls]}]
    return Turn.joined([each for each in _entries(messages, "assistant") if isinstance(each, Turn)])


def tools_of(span: Span) -> list[Declaration]:
    attributes = span.attributes
    schemas = [first(tool, "json_schema") for tool in _flattened(attributes, "llm.tools")]
    return (
        declarations(attributes.get("gen_ai.tool.definitions"))
        or declarations([payloads.structured(schema) for schema in schemas])
        or declarations(_flattened(attributes, "llm.request.functions"))
    )


def about_turn(span: Span) -> JsonObject:
    def count(side: str, older: str) -> int | None:
        keys = (f"gen_ai.usage.{side}_tokens", f"gen_ai.usage.{older}_tokens")
        return tokens(first(span.attributes, *keys, f"llm.token_count.{older}"))

    names = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
    return {
        "model": word(span.attributes, *names),
        "input_tokens": count("input", "prompt"),
        "output_tokens": count("output", "completion"),
    }


def _kind(span: Span) -> str:
    if word(span.attributes, "openinference.span.kind", "traceloop.span.kind").lower() == "tool":
        return "tool"
    return word(span.attributes, "gen_ai.operation.name", "openinference.span.kind").lower()


def _event_field(span: Span, event: str, key: str) -> Json:
    return next((each.get(key) for each in span.events if each["event"] == event), None)


def _listed(span: Span, key: str) -> list[JsonObject]:
    for holder in (span.attributes, *span.events):
        if listed := objects(payloads.structured(holder.get(key))):
            return listed
    return []


def _flattened(attributes: JsonObject, prefix: str) -> list[JsonObject]:
    """`prefix.0.a.b` as a list of objects with the key `a.b`.

    OpenInference repeats the singular of a list's name in each key, which is dropped.
    """
    items: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            index, _, rest = key.removeprefix(f"{prefix}.").partition(".")
            head, _, tail = rest.partition(".")
            if index.isdecimal() and len(index) < 9:
                singular = head in ("message", "message_content", "tool_call", "tool")
                items.setdefault(int(index), {})[tail if singular else rest] = value
    return [items[index] for index in sorted(items)]


def _entries(messages: list[JsonObject], role: str) -> Iterator[Entry]:
    for message in messages:
        with suppress(ValueError):  # A span's other facts are worth keeping without this message.
            yield from conversations.entries_of(_unflattened({"role": role} | message))


def _unflattened(message: JsonObject) -> JsonObject:
    calls = [
        {
            "id": call.get("id"),
            "name": first(call, "name", "function.name"),
            "arguments": first(call, "arguments", "function.arguments"),
        }
        for call in _flattened(message, "tool_calls")
    ]
    content = payloads.structured(message.get("content")) if "event" in message else None
    flat = {"tool_calls": calls, "content": content or _flattened(message, "contents")}
    return message | {key: value for key, value in flat.items() if value}


def _python_literal(value: Json) -> Json:
    """LangChain records a tool's arguments as Python's `repr` of them."""
    if isinstance(value, str) and value.startswith("{'") and len(value) < 100_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return payloads.loads(payloads.dumps(ast.literal_eval(value)))
    return value
