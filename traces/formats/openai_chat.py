"""OpenAI's Chat Completions format, which llama.cpp, vLLM, Ollama and many hosts also speak."""

from dataclasses import replace

from traces import payloads
from traces.formats.fields import (
    first,
    objects,
    others,
    proposal,
    result_of,
    said_by,
    text_of,
    usage_of,
    word,
)
from traces.messages import (
    Answer,
    Aside,
    Conversation,
    Entry,
    ProposedCall,
    Reply,
    ToolResult,
    Turn,
    UserMessage,
)
from traces.payloads import Json, JsonObject

# Fields that we translate, or that only ever appear in replies. All others are opaque.
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "refusal", "annotations", "index"}
_CALL_FIELDS = {"id", "type", "function", "index"}
_REASONING = ("reasoning_content", "reasoning")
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
            flaw = _FLAWS.get(str(choice.get("finish_reason")), "")
            if message.get("refusal"):
                flaw = f"The model refused: {message['refusal']}"
            usage = usage_of(body.get("usage"))
            return Reply(read_turn(message), word(body, "model"), *usage, flaw=flaw)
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
        opaque["content"] = content  # may hold signed thinking beside the text
        thoughts = [part for part in objects(content) if "thinking" in part]
        reasoning = reasoning or text_of([part["thinking"] for part in thoughts])
        content = [part for part in content if part not in thoughts]
    return Turn(text_of(content), tuple(map(_read_call, calls)), opaque, reasoning)


def _read_call(call: Json) -> ProposedCall:
    function = first(call, "function", "custom") or call
    if isinstance(function, str):
        function = call | {"name": function}
    arguments = first(function, "arguments", "args", "input")
    read = proposal(first(function, "name"), arguments, first(call, "id"))
    return replace(read, opaque=others(call, _CALL_FIELDS))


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
