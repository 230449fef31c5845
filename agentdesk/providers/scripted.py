"""A model that plays a script, for demos and tests. `docs/reference/settings.md` has its format."""

import re
from itertools import takewhile
from string import Template

from agentdesk.config import Model, ScriptedTurn
from agentdesk.providers.errors import ModelError
from traces import payloads
from traces.formats.flaws import CUT_OFF
from traces.messages import (
    Conversation,
    Message,
    ProposedCall,
    Reply,
    ToolResult,
    Turn,
    UserMessage,
)
from traces.payloads import Json


def complete(model: Model, conversation: Conversation) -> Reply:
    messages = conversation.messages
    start = next(n for n in reversed(range(len(messages))) if _is_the_users(messages[n]))
    asked, *since = messages[start:]
    assert isinstance(asked, UserMessage)
    played = list(map(type, since)).count(Turn)
    latest = takewhile(lambda each: not isinstance(each, Turn), reversed(since))
    failed = any(isinstance(each, ToolResult) and each.is_error for each in latest)

    for scene in model.scenes:
        if found := re.search(scene.when, asked.text, re.IGNORECASE | re.DOTALL):
            turn = scene.turns[min(played, len(scene.turns) - 1)]
            if failed and turn.on_error is not None:
                turn = ScriptedTurn(say=turn.on_error)
            values: dict[str, str] = {}
            for each in since if "$" in repr(turn) else ():
                values |= _values(each) if isinstance(each, ToolResult) else {}
            return _play(turn, values | found.groupdict(""))
    examples = "".join(f"\n- {scene.example}" for scene in model.scenes if scene.example)
    sorry = "I am a scripted model, and my script has nothing for that message."
    return Reply(Turn(sorry + (f" Try one of these:\n{examples}" if examples else "")), "scripted")


def _is_the_users(message: Message) -> bool:
    return isinstance(message, UserMessage) and not message.by_the_desk


def _play(turn: ScriptedTurn, values: dict[str, str]) -> Reply:
    def fill(leaf: Json) -> Json:
        return Template(leaf).safe_substitute(values) if isinstance(leaf, str) else leaf

    if turn.fault == "model_error":
        raise ModelError(turn.say or "The script calls for an error here.")
    calls = tuple(
        ProposedCall(call.tool, payloads.as_text(payloads.map_leaves(call.arguments, fill)))
        for call in turn.calls
    )
    flaw = CUT_OFF if turn.fault else None
    return Reply(Turn(fill(turn.say), calls), "scripted", flaw=flaw)


def _values(result: ToolResult) -> dict[str, str]:
    """A script may quote a whole result, its fields, or its error."""
    match payloads.loads_or_text(result.text):
        case {"error": {"message": message}} if result.is_error:
            return {"error": message}
        case {"result": value, "edited_arguments": _} | {"result": value, "recovery": _} | value:
            fields = value if isinstance(value, dict) else {}
    return {key: payloads.as_text(item) for key, item in ({"result": value} | fields).items()}
