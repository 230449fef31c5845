"""Messages made of typed parts, as frameworks write them, in the Chat Completions form.

OpenTelemetry's conventions, Vercel's AI SDK and Bedrock each spell the same few parts differently.
"""

from traces.formats.fields import first, objects, text_of, word
from traces.payloads import Json, JsonObject

_CALLS, _RESULTS = ("tool_call", "tool-call"), ("tool_call_response", "tool-result")
_THOUGHTS = ("reasoning", "thinking")
_WRAPPED = {"toolUse": "tool_call", "toolResult": "tool_call_response"}
_ID = ("id", "toolCallId", "toolUseId")


def as_chat(message: JsonObject) -> list[JsonObject]:
    """One message with typed parts may stand for several. Any other stands for itself."""
    parts = list(map(_unwrapped, objects(first(message, "parts", "content"))))

    def typed(*kinds: str) -> list[JsonObject]:
        return [part for part in parts if part.get("type") in kinds]

    if not typed(*_CALLS, *_RESULTS) and not (message.get("parts") and typed("text", *_THOUGHTS)):
        return [message]
    answers = list(map(_answer, typed(*_RESULTS)))
    apart = typed(*_CALLS, *_RESULTS, *_THOUGHTS)
    rest = {
        "role": message.get("role"),
        "content": text_of([part for part in parts if part not in apart]),
        "tool_calls": [
            part | {"id": first(part, *_ID), "name": first(part, "name", "toolName")}
            for part in typed(*_CALLS)
        ],
        "reasoning": text_of([first(part, "content", "text") for part in typed(*_THOUGHTS)]),
    }
    return answers if message.get("role") == "tool" else [*answers, rest]


def _unwrapped(part: JsonObject) -> JsonObject:
    for key, kind in _WRAPPED.items():
        if isinstance(part.get(key), dict):
            return {**part[key], "type": kind}
    return part


def _answer(part: JsonObject) -> JsonObject:
    value: Json = first(part, "response", "result", "output", "content")
    failed = part.get("isError") or "error" in word(part, "status") + word(value, "type")
    match value:
        case {"type": "text" | "json" | "error-text" | "error-json", "value": inner}:
            value = inner
        case [{"json": inner}] | [{"text": inner}]:
            value = inner
    return {"role": "tool", "id": first(part, *_ID), "content": value, "is_error": bool(failed)}
