"""OpenAI's Chat Completions format, which llama.cpp, vLLM, Ollama and many hosts also speak."""

from traces import payloads
from traces.messages import Conversation, ProposedCall, Reply, ToolResult, Turn, UserMessage
from traces.payloads import Json, JsonObject

# Fields that we translate, or that only ever appear in replies. All others are opaque.
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "refusal", "annotations", "index"}
_CALL_FIELDS = {"id", "type", "function", "index"}
_FLAWS = {
    "length": "The reply was cut off at the model's length limit.",
    "model_length": "The reply was cut off at the model's length limit.",
    "content_filter": "The provider's content filter stopped the reply.",
    "error": "The provider reported an error part-way through the reply.",
}


def write_request(conversation: Conversation) -> JsonObject:
    messages: list[JsonObject] = []
    if conversation.system:
        messages.append({"role": "system", "content": conversation.system})
    ids: list[str] = []
    for message in conversation.messages:
        match message:
            case UserMessage(text):
                messages.append({"role": "user", "content": text})
            case Turn():
                ids = _distinct_ids(message, len(messages))
                messages.append(_write_turn(message, ids))
            case ToolResult(slot, text):
                messages.append({"role": "tool", "tool_call_id": ids[slot], "content": text})
    tools = [{"type": "function", "function": vars(tool)} for tool in conversation.tools]
    return {"messages": messages} | ({"tools": tools} if tools else {})


def read_reply(body: Json) -> Reply:
    """Raises ValueError for a body that is not a chat completion."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
            flaw = _FLAWS.get(str(choice.get("finish_reason")), "")
            if message.get("refusal"):
                flaw = f"The model refused: {message['refusal']}"
            return Reply(
                turn=read_turn(message),
                model=str(body.get("model") or ""),
                input_tokens=_tokens(usage.get("prompt_tokens")),
                output_tokens=_tokens(usage.get("completion_tokens")),
                flaw=flaw,
            )
    raise ValueError("it holds no choice with a message")


def read_turn(message: JsonObject) -> Turn:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise ValueError("its tool_calls is not a list")
    opaque = _others(message, _MESSAGE_FIELDS)
    content = message.get("content")
    if isinstance(content, list):
        opaque["content"] = content  # may hold signed thinking beside the text
    return Turn(read_text(content), tuple(map(_read_call, calls)), opaque)


def read_text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(read_text(part.get("text")) for part in content if isinstance(part, dict))
    return "" if content is None else payloads.as_text(content)


def _read_call(call: Json) -> ProposedCall:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments")
            return ProposedCall(
                name=name,
                arguments=arguments if isinstance(arguments, str) else payloads.dumps(arguments),
                id=str(call.get("id") or ""),
                opaque=_others(call, _CALL_FIELDS),
            )
    raise ValueError("one of its tool calls names no function")


def _write_turn(turn: Turn, ids: list[str]) -> JsonObject:
    message = {"role": "assistant", "content": turn.text or None, **turn.opaque}
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": _parsable(call.arguments)},
                **call.opaque,
            }
            for call, call_id in zip(turn.calls, ids, strict=True)
        ]
    return message


def _distinct_ids(turn: Turn, place: int) -> list[str]:
    """The provider's ids where they tell the turn's calls apart, and stable ones of ours if not."""
    ids = [call.id for call in turn.calls]
    return [
        given if given and ids.count(given) == 1 else f"call_{place}_{slot}"
        for slot, given in enumerate(ids)
    ]


def _parsable(arguments: str) -> str:
    """Local servers parse the history's arguments, and refuse a whole request over a broken one.

    The model still sees what it wrote, because the call's error quotes it.
    """
    try:
        return arguments if isinstance(payloads.loads_strictly(arguments), dict) else "{}"
    except ValueError:
        return "{}"


def _others(fields: JsonObject, known: set[str]) -> JsonObject:
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def _tokens(value: Json) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None
