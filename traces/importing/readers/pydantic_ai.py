"""Pydantic AI's requests and responses, as `all_messages_json` writes them."""

from traces.formats.fields import first, objects, proposal, providers_tool, said_by, tokens, word
from traces.messages import Answer, Aside, Entry, Instruction, Omission, Turn
from traces.payloads import Json, JsonObject
from traces.vocabulary import CallStatus

_UNRUN = {"denied": CallStatus.REJECTED, "skipped": CallStatus.CANCELLED}


def knows(message: JsonObject) -> bool:
    return message.get("kind") in ("request", "response") and isinstance(message.get("parts"), list)


def entries_of(message: JsonObject) -> list[Entry]:
    entries = [entry for part in objects(message["parts"]) for entry in _read_part(part)]
    if message["kind"] == "request":
        told = word(message, "instructions")
        return [Instruction(told), *entries] if told else entries
    turn = Turn.joined([entry for entry in entries if isinstance(entry, Turn)])
    attempts = [Omission("failed model request") for _ in objects(message.get("failed_attempts"))]
    return [*(entry for entry in entries if not isinstance(entry, Turn)), *attempts, turn]


def about(message: JsonObject) -> JsonObject:
    def count(*keys: str) -> int | None:
        return tokens(first(message.get("usage"), *keys))

    return {
        "model": word(message, "model_name"),
        "input_tokens": count("input_tokens", "request_tokens"),
        "output_tokens": count("output_tokens", "response_tokens"),
        "cached_tokens": count("cache_read_tokens"),
        "cache_write_tokens": count("cache_write_tokens"),
        "reasoning_tokens": count("output_reasoning_tokens"),
    }


def _read_part(part: JsonObject) -> list[Entry]:
    content, call_id = part.get("content"), word(part, "tool_call_id")
    tool, text = word(part, "tool_name"), word(part, "content")
    match kind := word(part, "part_kind"):
        case "system-prompt":
            return said_by("system", text)
        case "user-prompt":
            return _prompt(content)
        case "text":
            return [Turn(text)]
        case "thinking":
            return [Turn(reasoning=text)]
        case "tool-call":
            arguments = first(part.get("args"), "args_json", "args_dict") or part.get("args")
            return [Turn(calls=(proposal(part.get("tool_name"), arguments, call_id),))]
        case "tool-return" if part.get("outcome") == "interrupted":
            return [Aside(f"{tool} was interrupted, and its outcome is not recorded: {text}")]
        case "tool-return":
            outcome = word(part, "outcome") or "success"
            return [Answer(content, call_id, tool, outcome != "success", _UNRUN.get(outcome))]
        case "retry-prompt" if tool:
            return [Answer(content, call_id, tool, failed=True)]
        case "retry-prompt" | "retry-feedback":
            return [Aside(f"The model was asked to try again: {text}")]
        case "builtin-tool-call" | "builtin-tool-return":
            return [providers_tool(part)]
    return [Omission(f"{kind or 'unknown'} part")]


def _prompt(content: Json) -> list[Entry]:
    said, omitted = [], list[Entry]()
    for item in content if isinstance(content, list) else [content]:
        kind = word(item, "kind")
        if isinstance(item, str) or kind.endswith("-content"):
            said.append(word(item, "content") if kind else item)
        elif kind != "cache-point":
            said.append(f"[{kind or 'file'}]")
            omitted.append(Omission(f"{kind or 'file'} part"))
    return [*said_by("user", "\n".join(said)), *omitted]
