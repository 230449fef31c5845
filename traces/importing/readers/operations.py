"""What one span says about a model or a tool, in the GenAI or OpenInference conventions.

Spans that follow neither usually still call their input and their output so, which is the fallback.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import from_json

from traces import payloads
from traces.formats.fields import declarations, first, objects, text_of, tokens, word
from traces.importing.readers import conversations
from traces.messages import Answer, Declaration, Entry, Instruction, ProposedCall, Turn, UserMessage
from traces.payloads import Json, JsonObject
from traces.spans import Span

_KIND_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind"),
    *("langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "span.type"),
)
_KINDS = {
    "model": "llm chat chat_model generate_content text_completion generation completion call_llm",
    "tool": "tool execute_tool function",
    "agent": "agent invoke_agent create_agent",
    "retrieval": "retriever retrieval reranker",
    "other": "chain workflow invoke_workflow task embedding embeddings guardrail evaluator prompt",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_INPUTS = (
    *("input.value", "gen_ai.input", "gen_ai.prompt", "traceloop.entity.input"),
    *("langfuse.observation.input", "mlflow.spanInputs", "input"),
)
_OUTPUTS = (
    *("output.value", "gen_ai.output", "gen_ai.completion", "traceloop.entity.output"),
    *("langfuse.observation.output", "mlflow.spanOutputs", "output"),
)
_MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages", "ai.prompt.messages")
# Frameworks raise these to stop for a person, and their tracers record any exception as an error.
_PAUSE = re.compile(r"(\w+\.)*(GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred)\b")
_HANDOVER = re.compile(r"(\w+\.)*ParentCommand\b")
_MODEL_MARKS = (
    *("llm.request.type", "gen_ai.prompt.0.role", "gen_ai.output.messages"),
    *("ai.prompt.messages", "gcp.vertex.agent.llm_request"),
)
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments"),
    *("gen_ai.tool.args", "gen_ai.tool.arguments", "gen_ai.tool.input", "ai.toolCall.args"),
    *(*_INPUTS, "tool.parameters"),
)
_TOOL_RESULTS = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response"),
    *("gen_ai.tool.result", "gen_ai.tool.output", "ai.toolCall.result", *_OUTPUTS),
)


def kind_of(span: Span) -> str:
    """One of model, tool, agent, retrieval and other."""
    attributes = span.attributes
    named = (word(attributes, key).strip('"').lower() for key in _KIND_KEYS if key in attributes)
    kinds = [_KIND_OF[name] for name in named if name in _KIND_OF]
    if "tool" in kinds or "ai.toolCall.name" in attributes:
        return "tool"
    if kinds:
        return kinds[0]
    if first(attributes, "gen_ai.tool.name", "tool.name") and first(attributes, *_TOOL_ARGUMENTS):
        return "tool"
    about = about_turn(span)
    is_metered = about["model"] and about["output_tokens"] is not None
    return "model" if is_metered or first(attributes, *_MODEL_MARKS) is not None else "other"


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
    """Why the span failed. One that paused for a person, or handed over to an agent, did not."""
    return "" if _raised(span, _PAUSE) or _raised(span, _HANDOVER) else _complaint(span)


def pause_of(span: Span) -> str:
    """What the span said as it paused for a person, if it did."""
    return (_complaint(span) or "paused") if _raised(span, _PAUSE) else ""


def losses_of(span: Span) -> list[str]:
    """A sentence for each thing that its sender cut short or left out."""
    keys = (*_MESSAGES, *_TOOL_ARGUMENTS, *_TOOL_RESULTS, "gen_ai.system_instructions")
    cut = [key for key in span.attributes if key in keys and _is_cut(span.attributes[key])]
    said = [f"{key} was cut short at {len(span.attributes[key]):,} characters." for key in cut]
    dropped = f"Its sender dropped {span.dropped:,} of its attributes and events."
    return said + [dropped] * bool(span.dropped)


def input_of(span: Span) -> Json:
    return first(span.attributes, *_INPUTS, "gen_ai.retrieval.query.text")


def output_of(span: Span) -> Json:
    return first(span.attributes, *_OUTPUTS)


def documents_of(span: Span) -> list[JsonObject]:
    """What a retrieval found. Each usually has an id, a score and its content."""
    lists = ("retrieval.documents", "reranker.output_documents")
    flat = next(filter(None, (_flattened(span.attributes, name) for name in lists)), [])
    return flat or _listed(span, "gen_ai.retrieval.documents")


def _raised(span: Span, which: re.Pattern[str]) -> bool:
    raised = _event_field(span, "exception", "exception.type")
    names = (raised, span.attributes.get("error.type"), span.error)
    return any(isinstance(name, str) and which.match(name) for name in names)


def _is_cut(value: Json) -> bool:
    """Whether the value is the beginning of an object or a list in JSON, and lacks its end."""
    if not (isinstance(value, str) and value.startswith(('{"', "[{", '["'))):
        return False
    return isinstance(payloads.structured(value), str) and _salvaged(value) is not None


def _salvaged(text: str) -> Json:
    """As much as can be parsed of JSON that was cut short, or None."""
    try:
        return payloads.shallow(from_json(text, allow_partial="trailing-strings"))
    except (ValueError, TypeError):
        return None


def _complaint(span: Span) -> str:
    """The span's error in its most telling words, even if it only paused or handed over."""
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
        if re.fullmatch(r"gen_ai\.\w+\.message", word(event, "event"))
    ]
    messages = (
        _listed(span, "gen_ai.input.messages")
        or _listed(span, "ai.prompt.messages")
        or _flattened(attributes, "llm.input_messages")
        or _flattened(attributes, "gen_ai.prompt")
        or objects(first(request, "contents"))
        or told
    )
    given = _entries(messages, "user") if messages else _loosely(input_of(span), "user")
    return [*([Instruction(prompt)] if prompt else []), *given]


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
    said = _entries(messages, "assistant") if messages else _loosely(output_of(span), "assistant")
    return Turn.joined([each for each in said if isinstance(each, Turn)])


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


def _loosely(value: Json, role: str) -> list[Entry]:
    """Read an input or an output that may be messages, a provider's body, calls or plain text."""
    if value in (None, ""):
        return []
    value = payloads.structured(value)
    named = ("tool.name", "tool_name")
    if calls := [each for each in objects(value) if first(each, *named)]:
        made = ((word(c, *named), first(c, "tool.args", "arguments", "args") or {}) for c in calls)
        return [Turn(calls=tuple(ProposedCall(n, payloads.as_text(given)) for n, given in made))]
    items = value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        inner = conversations.history_in(value) if role == "user" else conversations.reply_in(value)
        # A graph's output is its whole state, whose last message is the reply.
        items = inner or objects(value.get("messages"))[-1:] or items
    if messages := list(filter(None, map(conversations.message_in, items))):
        return list(_entries(messages, role))
    return [(UserMessage if role == "user" else Turn)(payloads.as_text(value))]


def _event_field(span: Span, event: str, key: str) -> Json:
    return next((each.get(key) for each in span.events if each["event"] == event), None)


def _listed(span: Span, key: str) -> list[JsonObject]:
    for holder in (span.attributes, *span.events):
        value = payloads.structured(holder.get(key))
        if listed := objects(_salvaged(value) if isinstance(value, str) else value):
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
                singular = head in ("message", "message_content", "tool_call", "tool", "document")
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
