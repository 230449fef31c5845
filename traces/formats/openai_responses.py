"""OpenAI's Responses format, in which one turn is a row of items."""

from collections.abc import Iterable
from dataclasses import replace

from traces import payloads
from traces.formats import flaws
from traces.formats.exchanges import OnText, Unfinished, exchanges
from traces.formats.fields import first, objects, proposal, result_of, text_of, word
from traces.formats.usage import usage_of
from traces.messages import (
    TOOL_CHOICES,
    Answer,
    Aside,
    Conversation,
    Declaration,
    Entry,
    Flaw,
    Reply,
    Turn,
    UserMessage,
)
from traces.payloads import Json, JsonObject

NAME = "openai-responses"
_BARE_ITEMS = ("reasoning", "item_reference", "compaction")
_FLAWS = {"max_output_tokens": flaws.CUT_OFF, "content_filter": flaws.FILTERED}


def declare(tool: Declaration) -> JsonObject:
    """Unless told otherwise, OpenAI would make every parameter a required one."""
    return {"type": "function", **vars(tool), "strict": False}


def write_request(conversation: Conversation) -> JsonObject:
    items: list[JsonObject] = []
    for each in exchanges(conversation):
        if isinstance(each, UserMessage):
            items.append({"role": "user", "content": each.text})
            continue
        plain = [{"role": "assistant", "content": each.turn.text}] if each.turn.text else []
        plain += [
            {"type": "function_call", "name": call.name, "arguments": call.arguments}
            for call in each.turn.calls
        ]
        ids = (call.id for call in each.turn.calls)
        for item in objects(each.turn.opaque.get(NAME)) or plain:
            items.append(
                item | {"call_id": next(ids, "")} if item.get("type") == "function_call" else item
            )
        for call, result in each.results:
            items.append(
                {"type": "function_call_output", "call_id": call.id, "output": result.text}
            )
    request: JsonObject = {"input": items}
    if conversation.system:
        request["instructions"] = conversation.system
    if conversation.tools:
        request["tools"] = list(map(declare, conversation.tools))
        if (choice := conversation.tool_choice) != "auto":
            named = {"type": "function", "name": choice}
            request["tool_choice"] = choice if choice in TOOL_CHOICES else named
    if schema := conversation.answer_schema:
        answer = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
        request["text"] = {"format": answer}
    return request


def read_reply(body: Json) -> Reply:
    if not isinstance(first(body, "output"), list):
        raise ValueError("it holds no output")
    items = objects(body["output"])
    messages = [item for item in items if item.get("type") == "message"]
    pieces = [
        e for item in items if recognises(item) for e in read_message(item) if isinstance(e, Turn)
    ]
    answers = [each for each in messages if each.get("phase") != "commentary"]
    if answers and not any(piece.calls for piece in pieces):  # Commentary is no part of an answer.
        pieces += [Turn(reasoning=_said([each])) for each in messages if each not in answers]
        messages = answers
    turn = replace(Turn.joined(pieces), text=_said(messages), opaque={NAME: items})

    flaw = flaws.ONLY_COMMENTARY if messages and not (answers or turn.calls) else None
    if (status := word(body, "status")) not in ("", "completed"):
        why = word(body.get("incomplete_details"), "reason")
        flaw = _FLAWS.get(why) or flaws.garbled(f"The reply is {status}: {why or 'no reason'}.")
    elif any(part.get("refusal") for each in messages for part in objects(each.get("content"))):
        flaw = Flaw(f"The model refused: {turn.text}")
    elif any(each.get("status") == "incomplete" for each in items):
        flaw = flaws.CUT_OFF
    return Reply(turn, word(body, "model"), usage_of(body.get("usage")), flaw)


def assemble(events: Iterable[JsonObject], on_text: OnText) -> JsonObject:
    items: JsonObject = {}
    for event in events:
        match event:
            case {"type": "response.output_text.delta", "delta": str(text)}:
                on_text(text)
            case {"type": "response.output_item.done", "item": item}:
                # An item that is sent twice counts once.
                items[payloads.dumps([event.get("output_index"), item])] = item
            case {"type": "error"}:
                return {"error": event}
            case {
                "type": "response.completed" | "response.incomplete" | "response.failed",
                "response": dict(body),
            }:
                return body | ({"output": list(items.values())} if items else {})
    raise Unfinished


def recognises(item: JsonObject) -> bool:
    """Plain messages are not claimed here, since they read just like those of Chat Completions."""
    kind = word(item, "type")
    is_item = kind in _BARE_ITEMS or kind.endswith(("_call", "_output")) or kind.startswith("mcp_")
    return is_item and "role" not in item


def read_message(item: JsonObject) -> list[Entry]:
    """A turn may come in several pieces, which the caller joins."""
    call_id = word(item, "call_id", "id")
    match item["type"]:
        case "function_call":
            return [Turn(calls=(proposal(item.get("name"), item.get("arguments"), call_id),))]
        case "function_call_output":
            failed = item.get("status") == "failed"
            return [Answer(result_of(first(item, "output")), call_id, failed=failed)]
        case "reasoning":
            reasoning = text_of([item.get("summary"), item.get("content")])
            return [Turn(reasoning=reasoning)] if reasoning else []
    return [Aside(f"The provider's own item: {payloads.as_text(item)}")]


def _said(messages: list[JsonObject]) -> str:
    return "\n\n".join(text_of(message.get("content")) for message in messages)
