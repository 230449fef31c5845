"""OpenAI's Chat Completions format, which llama.cpp, vLLM, Ollama and many hosts also speak."""

from collections.abc import Iterable
from dataclasses import replace

from traces.formats import flaws, pieces
from traces.formats.exchanges import OnText, Unfinished, arguments_of, exchanges
from traces.formats.fields import (
    first,
    objects,
    others,
    proposal,
    result_of,
    said_by,
    text_of,
    word,
)
from traces.formats.usage import usage_of
from traces.messages import (
    TOOL_CHOICES,
    Answer,
    Aside,
    Conversation,
    Declaration,
    Entry,
    Flaw,
    ProposedCall,
    Reply,
    Turn,
    UserMessage,
)
from traces.payloads import Json, JsonObject

# These fields are translated, or only ever appear in replies. All others are opaque.
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "refusal", "annotations", "index"}
_CALL_FIELDS = {"id", "type", "function", "index"}
_REASONING = ("reasoning_content", "reasoning")
_FOREIGN = {"anthropic", "gemini", "openai-responses"}  # Other formats keep their fields here.
_SENT_IN_PIECES = ("content", "refusal", "reasoning_details", *_REASONING)
# With these finish reasons, the model ended its reply by itself.
_SOUND = (
    *("", "stop", "tool_calls", "function_call", "tool_use"),
    *("end_turn", "eos", "eos_token", "stop_sequence"),
)
_FLAWS = {
    **dict.fromkeys(("length", "model_length", "max_tokens"), flaws.CUT_OFF),
    "content_filter": flaws.FILTERED,
    "error": flaws.garbled("The provider reported an error part-way through the reply."),
}


def declare(tool: Declaration) -> JsonObject:
    return {"type": "function", "function": vars(tool)}


def write_request(conversation: Conversation) -> JsonObject:
    messages = [{"role": "system", "content": conversation.system}] if conversation.system else []
    for each in exchanges(conversation):
        if isinstance(each, UserMessage):
            messages.append({"role": "user", "content": each.text})
            continue
        messages.append(_write_turn(each.turn))
        for call, result in each.results:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
    request: JsonObject = {"messages": messages}
    if conversation.tools:
        request["tools"] = list(map(declare, conversation.tools))
        if (choice := conversation.tool_choice) != "auto":
            named = {"type": "function", "function": {"name": choice}}
            request["tool_choice"] = choice if choice in TOOL_CHOICES else named
    if schema := conversation.answer_schema:
        answer = {"name": "answer", "schema": schema, "strict": False}
        request["response_format"] = {"type": "json_schema", "json_schema": answer}
    return request


def assemble(events: Iterable[JsonObject], on_text: OnText) -> JsonObject:
    body, message, calls, reason = JsonObject(), JsonObject(), pieces.Calls(), None
    for event in events:
        body |= others(event, {"choices"})
        for choice in objects(event.get("choices"))[:1]:
            delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
            for piece in objects(delta.get("tool_calls")):
                calls.add(piece)
            pieces.extend(message, others(delta, {"tool_calls"}), _SENT_IN_PIECES)
            on_text(text_of(delta.get("content")))
    if reason is None:
        raise Unfinished
    message = pieces.joined(message) | {"tool_calls": calls.whole()}
    return body | {"choices": [{"message": message, "finish_reason": reason}]}


def read_reply(body: Json) -> Reply:
    """Raises ValueError for a body that is not a chat completion."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            turn, usage = read_turn(message), usage_of(body.get("usage"))
            return Reply(turn, word(body, "model"), usage, _flaw(choice, turn))
    raise ValueError("it holds no choice with a message")


def read_message(message: JsonObject) -> list[Entry]:
    """One message of a recorded history. Frameworks that rename its roles are read too."""
    role, content = first(message, "role", "type"), message.get("content")
    others_role = role in ("user", "human", "system", "developer", "tool", "function")
    if role in ("assistant", "ai", "model", "agent") or (
        message.get("tool_calls") and not others_role
    ):
        return [read_turn(message)]
    if role in ("tool", "function"):
        if message.get("requestor") == "user":
            return [Aside(f"The user's own tool answered: {text_of(content)}")]
        call_id = word(message, "tool_call_id", "id") or text_of(message.get("tool_call_ids"))
        failed = first(message, "error", "is_error") or message.get("status") == "error"
        content = first(message, "content", "error")
        return [Answer(result_of(content), call_id, word(message, "name"), bool(failed))]
    own_calls = map(_read_call, objects(message.get("tool_calls")))
    asides = [Aside(f"The user ran {call.name}({call.arguments})") for call in own_calls]
    return [*said_by(role, text_of(content)), *asides]


def read_turn(message: JsonObject) -> Turn:
    legacy = [message["function_call"]] if word(message.get("function_call"), "name") else []
    calls = message.get("tool_calls") or legacy
    if not isinstance(calls, list):
        raise ValueError("its tool_calls is not a list")
    opaque = others(message, _MESSAGE_FIELDS)
    content, reasoning = first(message, "content", "refusal"), word(message, *_REASONING)
    if isinstance(content, list):
        opaque["content"] = content  # The parts may hold signed thinking beside the text.
        thoughts = [part for part in objects(content) if "thinking" in part]
        reasoning = reasoning or text_of([part["thinking"] for part in thoughts])
        content = [part for part in content if part not in thoughts]
    return Turn(text_of(content), tuple(map(_read_call, calls)), opaque, reasoning)


def _read_call(call: Json) -> ProposedCall:
    if not isinstance(call, dict):
        raise ValueError("one of its tool calls names no function")
    function = first(call, "function", "custom") or call
    if isinstance(function, str):
        function = call | {"name": function}
    arguments = first(function, "arguments", "args", "input")
    read = proposal(first(function, "name"), arguments, first(call, "id"))
    return replace(read, opaque=others(call, _CALL_FIELDS))


def _write_turn(turn: Turn) -> JsonObject:
    message = {"role": "assistant", "content": turn.text or None} | others(turn.opaque, _FOREIGN)
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": call.arguments if arguments_of(call) else "{}",
                },
                **call.opaque,
            }
            for call in turn.calls
        ]
    return message


def _flaw(choice: JsonObject, turn: Turn) -> Flaw | None:
    reason = word(choice, "finish_reason").lower()
    if refusal := choice["message"].get("refusal"):
        return Flaw(f"The model refused: {refusal}")
    if reason == "tool_calls" and not (turn.calls or turn.text.strip()):
        return flaws.garbled("The reply announces a tool call, but holds none.")
    otherwise = None if reason in _SOUND else flaws.garbled(f"The reply stopped on {reason}.")
    return _FLAWS.get(reason, otherwise)
