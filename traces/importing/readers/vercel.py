"""The UI messages of Vercel's AI SDK. One message holds all the steps of a reply, with results."""

from itertools import groupby

from traces.formats.fields import first, objects, proposal, providers_tool, said_by, word
from traces.importing.readers import leftovers
from traces.messages import Answer, Aside, Entry, Omission, Turn
from traces.payloads import JsonObject
from traces.vocabulary import CallStatus


def knows(message: JsonObject) -> bool:
    parts = objects(message.get("parts"))
    if "role" not in message or any(_is_a_models_call(part) for part in parts):
        return False
    marked = (
        _is_tool(part) or part.get("type") == "step-start" or {"type", "text"} <= set(part)
        for part in parts
    )
    return any(marked) or bool(objects(message.get("toolInvocations")))


def entries_of(message: JsonObject) -> list[Entry]:
    parts = objects(message.get("parts")) or _parts_of_version_3(message)
    omitted: list[Entry] = [
        Omission(f"{word(part, 'type') or 'unknown'} part")
        for part in parts
        if part.get("type") not in ("text", "reasoning", "step-start") and not _is_tool(part)
    ]
    omitted += [Omission("file part") for _ in objects(message.get("experimental_attachments"))]
    if (role := leftovers.role_of(message)) != "assistant":
        return [*said_by(role, _text(parts)), *omitted]
    return [*(entry for step in _steps(parts) for entry in _read_step(step)), *omitted]


def about(message: JsonObject) -> JsonObject:
    """Each application decides what a message's metadata holds, so only the model is read."""
    return {"model": word(message.get("metadata"), "model", "modelId")}


def _is_tool(part: JsonObject) -> bool:
    kind = word(part, "type")
    is_named = kind.startswith("tool-") or kind == "dynamic-tool"
    return is_named and ("state" in part or "toolInvocation" in part)


def _is_a_models_call(part: JsonObject) -> bool:
    """The messages that the SDK sends to a model have parts too, which `parts` reads."""
    return word(part, "type").startswith(("tool-", "tool_")) and not _is_tool(part)


def _parts_of_version_3(message: JsonObject) -> list[JsonObject]:
    made = objects(message.get("toolInvocations"))
    parts: list[JsonObject] = [{"type": "tool-invocation", "toolInvocation": each} for each in made]
    return [*parts, {"type": "text", "text": word(message, "content")}]


def _steps(parts: list[JsonObject]) -> list[list[JsonObject]]:
    """Some applications drop the parts that begin steps. Text after a call then begins one."""
    if any(part.get("type") == "step-start" for part in parts):
        runs = groupby(parts, lambda part: part.get("type") == "step-start")
        return [list(step) for is_start, step in runs if not is_start]
    steps: list[list[JsonObject]] = [[]]
    for part in parts:
        if steps[-1] and _is_tool(steps[-1][-1]) and not _is_tool(part):
            steps.append([])
        steps[-1].append(part)
    return steps


def _read_step(parts: list[JsonObject]) -> list[Entry]:
    tools = [part for part in parts if _is_tool(part)]
    theirs = [providers_tool(part) for part in tools if part.get("providerExecuted")]
    own = [_invocation(part) for part in tools if not part.get("providerExecuted")]
    calls = tuple(
        proposal(first(c, "toolName"), first(c, "input", "args", "rawInput"), c.get("toolCallId"))
        for c in own
    )
    thoughts = (word(p, "text", "reasoning") for p in parts if p.get("type") == "reasoning")
    turn = Turn(_text(parts), calls, reasoning="\n\n".join(filter(None, thoughts)))
    return [*theirs, *([turn] if turn != Turn() else []), *map(_outcome, own)]


def _invocation(part: JsonObject) -> JsonObject:
    if isinstance(inner := part.get("toolInvocation"), dict):
        return inner
    return {"toolName": word(part, "type").removeprefix("tool-")} | part


def _outcome(call: JsonObject) -> Entry:
    call_id, tool, state = word(call, "toolCallId"), word(call, "toolName"), word(call, "state")
    approval = call.get("approval")
    if state == "output-denied" or first(approval, "approved") is False:
        reason = word(approval, "reason") or "The call was denied."
        return Answer(reason, call_id, tool, unrun=CallStatus.REJECTED)
    if state == "output-error":
        return Answer(word(call, "errorText"), call_id, tool, failed=True)
    if state in ("output-available", "result") and not call.get("preliminary"):
        return Answer(first(call, "output", "result"), call_id, tool)
    return Aside(f"{tool} has no final result. It was saved in the state {state}.")


def _text(parts: list[JsonObject]) -> str:
    said = (
        word(part, "text") if part["type"] == "text" else f"[{word(part, 'mediaType') or 'file'}]"
        for part in parts
        if part.get("type") in ("text", "file")
    )
    return "\n".join(filter(None, said))
