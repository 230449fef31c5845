"""LangChain's messages, as `dumps`, `messages_to_dict` and `model_dump` write them."""

from dataclasses import replace

from traces.formats.fields import (
    first,
    objects,
    proposal,
    result_of,
    said_by,
    text_of,
    tokens,
    word,
)
from traces.formats.usage import usage_of
from traces.importing.readers import leftovers
from traces.messages import Answer, Entry, Omission, ProposedCall, Turn
from traces.payloads import Json, JsonObject

_KINDS = ("human", "ai", "system", "tool", "function", "chat", "remove")
_THOUGHTS = ("thinking", "reasoning")
_CALLS = ("tool_use", "tool_call", "function_call")


def unwrapped(item: Json) -> Json:
    """The fields of a serialised message, with its kind as `type`. Anything else stays as it is."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)} if "Message" in name:
            pass
        case {"type": str(name), "data": {"content": _} as fields}:
            pass
        case {"type": "AIMessageChunk" as name, "content": _}:
            fields = item
        case _:
            return item
    kind = name.removesuffix("Chunk").removesuffix("Message").lower()
    blank = {"content": "", "additional_kwargs": {}}
    return {**blank, **fields, "type": kind} if kind in _KINDS else item


def knows(message: JsonObject) -> bool:
    kind = message.get("type")
    is_marked = kind in ("human", "ai", "remove") or "additional_kwargs" in message
    return "content" in message and (is_marked or (kind == "tool" and "tool_call_id" in message))


def entries_of(message: JsonObject) -> list[Entry]:
    kind, content = word(message, "type"), message["content"]
    kind = kind if kind in _KINDS and kind != "chat" else word(message, "role").lower()
    # Langfuse's handler for JavaScript gives a result the name of its tool as its role.
    is_renamed = "type" not in message and kind not in leftovers.SPEAKERS
    if kind in ("tool", "function") or is_renamed:
        failed = message.get("status") == "error"
        tool = word(message, "role" if is_renamed else "name")
        answer = Answer(result_of(content), word(message, "tool_call_id"), tool, failed)
        return [answer, *([Omission("tool artifact")] if message.get("artifact") else [])]
    if kind == "remove":
        return [Omission("removed message")]
    if kind not in ("ai", "assistant", "model"):
        return [*said_by(kind, text_of(content)), *leftovers.of_parts(content)]
    thoughts = [part for part in objects(content) if part.get("type") in _THOUGHTS]
    if isinstance(content, list):
        content = [part for part in content if word(part, "type") not in (*_THOUGHTS, *_CALLS)]
    reasoning = text_of([first(part, *_THOUGHTS, "summary") for part in thoughts])
    reasoning = reasoning or word(message.get("additional_kwargs"), "reasoning_content")
    turn = Turn(text_of(content), _calls(message), reasoning=reasoning)
    return [turn, *leftovers.of_parts(content)]


def about(message: JsonObject) -> JsonObject:
    reply, counts = message.get("response_metadata"), message.get("usage_metadata")
    used = usage_of(counts or first(reply, "token_usage", "usage"))
    if counts:
        sent, written = first(counts, "input_token_details"), first(counts, "output_token_details")
        used = replace(
            used,
            cached_tokens=tokens(first(sent, "cache_read")) or 0,
            cache_write_tokens=tokens(first(sent, "cache_creation")) or 0,
            reasoning_tokens=tokens(first(written, "reasoning")) or 0,
        )
    return {"model": word(reply, "model_name", "model"), **vars(used)}


def _calls(message: JsonObject) -> tuple[ProposedCall, ...]:
    """A message repeats its calls in the provider's own form. Older ones have only that."""
    extra = message.get("additional_kwargs")
    calls = (
        objects(message.get("tool_calls")) + objects(message.get("invalid_tool_calls"))
        or objects(first(extra, "tool_calls"))
        or objects([first(extra, "function_call")])
        or [part for part in objects(message["content"]) if part.get("type") in _CALLS]
    )
    return tuple(
        proposal(
            first(function := first(call, "function") or call, "name"),
            first(function, "args", "arguments", "input"),
            first(call, "call_id", "id"),
        )
        for call in calls
    )
