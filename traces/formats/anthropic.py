"""Anthropic's Messages format."""

from traces import payloads
from traces.formats.fields import objects, proposal, result_of, said_by, text_of, word
from traces.messages import Answer, Aside, Entry, Turn
from traces.payloads import JsonObject

_THINKING = ("thinking", "redacted_thinking")


def recognises(message: JsonObject) -> bool:
    blocks = objects(message.get("content"))
    return "tool_calls" not in message and any(
        _is_tool_block(block) or block.get("type") in _THINKING for block in blocks
    )


def read_message(message: JsonObject) -> list[Entry]:
    blocks = objects(message["content"])
    if message.get("role") == "assistant":
        theirs = [b for b in blocks if _is_tool_block(b) and b["type"] != "tool_use"]
        asides = [Aside(f"The provider's own tool: {payloads.as_text(b)}") for b in theirs]
        return [*asides, read_turn(blocks)]
    answers = [
        Answer(result_of(b.get("content")), word(b, "tool_use_id"), failed=bool(b.get("is_error")))
        for b in blocks
        if b.get("type") == "tool_result"
    ]
    said = text_of([block for block in blocks if not _is_tool_block(block)])
    return [*answers, *said_by(message.get("role"), said)]


def read_turn(blocks: list[JsonObject]) -> Turn:
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    return Turn(
        "".join(word(block, "text") for block in blocks),
        tuple(proposal(call.get("name"), call.get("input"), call.get("id")) for call in calls),
        reasoning=text_of([block.get("thinking") for block in blocks]),
    )


def _is_tool_block(block: JsonObject) -> bool:
    return word(block, "type").endswith(("tool_use", "tool_result"))
