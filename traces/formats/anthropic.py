"""Anthropic's Messages format."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from traces import payloads
from traces.formats import flaws, pieces
from traces.formats.exchanges import Exchange, OnText, Unfinished, arguments_of, exchanges
from traces.formats.fields import (
    first,
    objects,
    others,
    proposal,
    providers_tool,
    result_of,
    said_by,
    text_of,
    word,
)
from traces.formats.usage import usage_of
from traces.messages import (
    Answer,
    Conversation,
    Declaration,
    Entry,
    Flaw,
    Reply,
    Turn,
    UserMessage,
)
from traces.payloads import Json, JsonObject

NAME = "anthropic"
_CHOICES = {"none": {"type": "none"}, "required": {"type": "any"}}
_FLAWS = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence", "pause_turn")),
    "max_tokens": flaws.CUT_OFF,
    "refusal": Flaw("The model refused."),
    "model_context_window_exceeded": flaws.WINDOW_FULL,
}
_SENT_IN_PIECES = ("text", "thinking", "signature", "partial_json")
_THINKING = ("thinking", "redacted_thinking")


def declare(tool: Declaration) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def write_request(conversation: Conversation) -> JsonObject:
    messages: list[JsonObject] = []
    for each in exchanges(conversation):
        if isinstance(each, UserMessage):
            messages.append({"role": "user", "content": [{"type": "text", "text": each.text}]})
            continue
        results = [
            {
                "type": "tool_result",
                "tool_use_id": _id(call.id),
                "content": r.text,
                "is_error": r.is_error,
            }
            for call, r in each.results
        ]
        messages += [
            {"role": "assistant", "content": _blocks(each)},
            {"role": "user", "content": results},
        ]
    request: JsonObject = {"messages": _merged_by_role(messages)}
    if conversation.system:
        request["system"] = conversation.system
    if conversation.tools:
        request["tools"] = list(map(declare, conversation.tools))
        if (choice := conversation.tool_choice) != "auto":
            request["tool_choice"] = _CHOICES.get(choice, {"type": "tool", "name": choice})
    if schema := conversation.answer_schema:
        request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return request


def read_reply(body: Json) -> Reply:
    if not isinstance(first(body, "content"), list):
        raise ValueError("it holds no content")
    blocks, reason = objects(body["content"]), word(body, "stop_reason")
    flaw = _FLAWS.get(reason, flaws.garbled(f"The reply stopped on {reason or 'nothing'}."))
    turn = replace(read_turn(blocks), opaque={NAME: blocks})
    usage = usage_of(body.get("usage"))
    return Reply(turn, word(body, "model"), usage, flaw, paused=reason == "pause_turn")


def assemble(events: Iterable[JsonObject], on_text: OnText) -> JsonObject:
    body, blocks = JsonObject(), dict[int, JsonObject]()
    for event in events:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                body = message
            case {"type": "content_block_start", "index": int(at), "content_block": dict(block)}:
                blocks[at] = {
                    key: pieces.Text([part]) if key in _SENT_IN_PIECES else part
                    for key, part in block.items()
                    if part is not None or key not in _SENT_IN_PIECES
                }
            case {"index": int(at), "delta": {"citation": citation}}:
                blocks[at]["citations"] = [*objects(blocks[at].get("citations")), citation]
            case {"index": int(at), "delta": dict(delta)}:
                more = {key: word(delta, key) for key in _SENT_IN_PIECES if key in delta}
                pieces.extend(blocks[at], more, _SENT_IN_PIECES)
                on_text(word(delta, "text"))
            case {"type": "message_delta", "delta": dict(delta)}:
                usage = (body.get("usage") or {}) | others(event.get("usage") or {}, set())
                body |= delta | {"usage": usage}
    if not body.get("stop_reason"):
        raise Unfinished
    content = list(map(pieces.joined, blocks.values()))
    for block in content:
        if text := block.pop("partial_json", ""):
            # The gate parses a call's text as strictly as any other.
            block["input"] = text if block.get("type") == "tool_use" else payloads.loads(text)
    return body | {"content": content}


def without_thinking(turn: Turn) -> Turn:
    """Claude's thinking is signed for all that came before it, and is refused once that changes.

    That holds behind a Chat Completions gateway too. Other makers' signatures stay valid.
    """
    opaque = others(turn.opaque, {"thinking_blocks"})
    if NAME in opaque:
        opaque[NAME] = [block for block in opaque[NAME] if block.get("type") not in _THINKING]
    details = objects(opaque.get("reasoning_details"))
    if any("anthropic" in word(each, "format") for each in details):
        del opaque["reasoning_details"]
    return replace(turn, opaque=opaque)


def has_open_object(part: Json) -> bool:
    """Whether a schema allows an object with undeclared keys.

    Anthropic's structured output would let such an object be nothing but empty.
    """
    if isinstance(part, dict):
        if part.get("additionalProperties") or (
            part.get("type") == "object" and "properties" not in part
        ):
            return True
        part = list(part.values())
    return isinstance(part, list) and any(map(has_open_object, part))


def recognises(message: JsonObject) -> bool:
    blocks = objects(message.get("content"))
    return "tool_calls" not in message and any(
        _is_tool_block(block) or block.get("type") in _THINKING for block in blocks
    )


def read_message(message: JsonObject) -> list[Entry]:
    blocks = objects(message["content"])
    if message.get("role") == "assistant":
        theirs = [b for b in blocks if _is_tool_block(b) and b["type"] != "tool_use"]
        return [*map(providers_tool, theirs), read_turn(blocks)]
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


def _blocks(exchange: Exchange) -> list[JsonObject]:
    turn = exchange.turn
    plain = [{"type": "text", "text": turn.text}]
    plain += [{"type": "tool_use", "name": call.name} for call in turn.calls]
    uses = iter([{"id": _id(call.id), "input": arguments_of(call)} for call in turn.calls])
    return [
        block | next(uses, {}) if block.get("type") == "tool_use" else block
        for block in objects(turn.opaque.get(NAME)) or plain
        # The API refuses an empty text.
        if block.get("type") != "text" or word(block, "text").strip()
    ]


def _id(given: str) -> str:
    """Another provider's id may hold characters that this one refuses."""
    return re.sub("[^A-Za-z0-9_-]", "_", given)


def _merged_by_role(messages: list[JsonObject]) -> list[JsonObject]:
    said = (message for message in messages if message["content"])
    return [
        {"role": role, "content": [block for message in row for block in message["content"]]}
        for role, row in groupby(said, lambda message: message["role"])
    ]
