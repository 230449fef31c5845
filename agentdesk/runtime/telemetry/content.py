"""The attributes that hold what was said. Spans get them only if the operator asks for that."""

from collections.abc import Iterable, Iterator

from traces import history, payloads, steps, window
from traces.messages import Message, ToolResult, Turn, UserMessage
from traces.models import Call, Run, Step
from traces.payloads import JsonObject


def of_invocation(opening: steps.Content | None, answer: steps.Content | None) -> JsonObject:
    said = {}
    if isinstance(opening, steps.Message):
        said["gen_ai.input.messages"] = _as_text(_messages([UserMessage(opening.text)]))
    if isinstance(answer, steps.ModelTurn):
        said["gen_ai.output.messages"] = _reply(answer.turn)
    return said


def of_turn(run: Run, step: Step) -> JsonObject:
    turn = step.holding(steps.ModelTurn).turn
    sent = window.as_sent(history.conversation(run, before=step.position), turn.sent)
    tools = ({"type": "function"} | vars(tool) for tool in sent.tools)
    return {
        "gen_ai.system_instructions": _as_text(_text(sent.system)) if sent.system else None,
        "gen_ai.tool.definitions": _as_text(tools) if sent.tools else None,
        "gen_ai.input.messages": _as_text(_messages(sent.messages)),
        "gen_ai.output.messages": _reply(turn),
    }


def of_call(call: Call, ending: steps.Outcome) -> JsonObject:
    """The arguments are those that ran, which after an edit are not the model's."""
    return {
        "gen_ai.tool.call.arguments": payloads.as_text(call.arguments),
        "gen_ai.tool.call.result": None if ending.error else payloads.as_text(ending.shown),
    }


def finish_reason(turn: Turn) -> str:
    return "tool_call" if turn.calls else "stop"


def _reply(turn: Turn) -> str:
    return _as_text([_assistant(turn) | {"finish_reason": finish_reason(turn)}])


def _messages(messages: Iterable[Message]) -> Iterator[JsonObject]:
    latest = Turn()
    for message in messages:
        match message:
            case UserMessage(text):
                yield {"role": "user", "parts": _text(text)}
            case Turn():
                yield _assistant(latest := message)
            case ToolResult(slot, text):
                named = {"type": "tool_call_response", "id": latest.calls[slot].id or None}
                yield {"role": "tool", "parts": [named | {"response": text}]}


def _assistant(turn: Turn) -> JsonObject:
    calls = [
        {
            "type": "tool_call",
            "id": call.id or None,
            "name": call.name,
            "arguments": payloads.structured(call.arguments),
        }
        for call in turn.calls
    ]
    parts = [*_text(turn.reasoning, "reasoning"), *_text(turn.text), *calls]
    return {"role": "assistant", "parts": parts}


def _text(text: str, kind: str = "text") -> list[JsonObject]:
    return [{"type": kind, "content": text}] if text else []


def _as_text(items: Iterable[JsonObject]) -> str:
    return payloads.as_text(list(items))
