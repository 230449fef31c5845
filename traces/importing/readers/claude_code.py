"""Claude Code's session files, and what it prints with `--output-format stream-json`.

Each block of a reply is a line of its own, and results may come between them. The lines of one
reply share its message's id, and the last of them has its usage.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial

from traces.formats import anthropic
from traces.formats.fields import first, moment, objects, text_of, tokens, word
from traces.formats.usage import usage_of
from traces.importing.readers import conversations, leftovers
from traces.importing.readers.found import Found
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer, Aside, Entry, Omission, UserMessage
from traces.payloads import Json, JsonObject
from traces.recording import Recording
from traces.steps import ModelTurn
from traces.vocabulary import CallStatus, StopReason

_SESSION = ("sessionId", "session_id")
# Claude Code writes these in the user's role, but nobody typed them.
_NOT_TYPED = re.compile(
    r"<(local-command-\w+|bash-\w+|task-notification|system-reminder|ide_\w+)>"
    r"|\[Request interrupted by user"
)
_REJECTED = "The user doesn't want to proceed with this tool use."
_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_LABELS = {"cwd": "cwd", "branch": "gitBranch", "version": "version"}


def knows(line: JsonObject) -> bool:
    is_marked = not line.keys().isdisjoint(("parentUuid", "isSidechain", "parent_tool_use_id"))
    return _is_message(line) and (is_marked or {"sessionId", "uuid"} <= set(line))


def runs_in(lines: list[JsonObject]) -> list[Found]:
    """A line of no session with messages, such as a summary, goes with the one before it."""
    spoken = dict.fromkeys(word(line, *_SESSION) for line in lines if _is_message(line))
    sessions, current = defaultdict(list), next(iter(spoken))
    for line in lines:
        current = named if (named := word(line, *_SESSION)) in spoken else current
        sessions[current].append(line)
    return [
        Found("", list(filter(conversations.is_one_message, own)), partial(_read, session, own))
        for session, own in sessions.items()
    ]


def _read(session: str, lines: list[JsonObject]) -> Recording:
    transcript = Transcript("claude-code")
    distinct = list({word(line, "uuid") or n: line for n, line in enumerate(lines)}.values())
    transcript.passed_over["repeated line"] += len(lines) - len(distinct)
    messages = list(filter(_is_message, distinct))
    if not messages:
        raise ValueError("its conversation is empty")
    # A sub-agent's own file is a run like any other. Older sessions hold their sub-agents' lines.
    has_main = not all(map(_sub_agent, messages))
    replies = defaultdict(list)
    for line in messages:
        replies[_reply_id(line)].append(line)
    # What a local command printed names the line with that command as its parent.
    local = {word(m, "parentUuid") for m in messages if _text(m).startswith("<local-command-std")}

    for line in distinct:
        at, agent = moment(line.get("timestamp")), _sub_agent(line) if has_main else ""
        about: JsonObject = {}
        if not _is_message(line):
            entries = [_event(line)]
        elif line["type"] == "user":
            is_local = "uuid" in line and word(line, "uuid") in local
            entries = _from_the_user(line, is_typed=not (agent or is_local))
        elif word(line["message"], "model") == "<synthetic>":
            entries = [Aside(f"Claude Code: {_text(line)}")]
        elif (pieces := replies[_reply_id(line)])[0] is line:
            blocks = [block for piece in pieces for block in _blocks(piece)]
            entries = [*_reply(blocks), *leftovers.of_parts(blocks)]
            last = pieces[-1]["message"]
            about = {"model": word(last, "model"), "agent": agent}
            about |= vars(usage_of(last.get("usage")))
            if "parent_tool_use_id" in line:  # A stream prints a reply before it has been counted.
                about["output_tokens"] = None
        else:
            continue
        for entry in entries:
            transcript.add(entry, at, **about)
    if failure := _failure(messages[-1], distinct[-1]):
        transcript.fail(failure)
    _add_totals(transcript.recording, distinct)
    return _finish(transcript, session, messages[0])


def _add_totals(recording: Recording, lines: list[JsonObject]) -> None:
    """A stream ends with the counts of each model."""
    results = (line.get("modelUsage") for line in reversed(lines) if line.get("type") == "result")
    by_model = next(results, None)
    for used in by_model.values() if isinstance(by_model, dict) else ():
        recording.input_tokens += sum(tokens(first(used, key)) or 0 for key in _INPUTS)
        recording.output_tokens += tokens(first(used, "outputTokens")) or 0


def _finish(transcript: Transcript, session: str, opening: JsonObject) -> Recording:
    recording = transcript.finish()
    recording.agent, recording.session = "claude-code", session
    labels = {name: word(opening, key) for name, key in _LABELS.items()}
    labels["sub_agent"] = _sub_agent(opening)
    recording.context = {name: value for name, value in labels.items() if value}
    if recording.answer and recording.steps[recording.answer - 1].holding(ModelTurn).agent:
        recording.answer, recording.stop_reason = None, StopReason.END_OF_RECORDING
    return recording


def _is_message(line: JsonObject) -> bool:
    has_content = first(line.get("message"), "content") is not None
    return line.get("type") in ("user", "assistant") and has_content


def _reply_id(line: JsonObject) -> str | int:
    return word(line["message"], "id") or id(line)


def _sub_agent(line: JsonObject) -> str:
    is_theirs = line.get("isSidechain") or line.get("parent_tool_use_id")
    return (word(line, "agentId") or "sub-agent") if is_theirs else ""


def _blocks(line: JsonObject) -> list[JsonObject]:
    content = line["message"]["content"]
    return (
        objects(content) if isinstance(content, list) else [{"type": "text", "text": _text(line)}]
    )


def _text(line: JsonObject) -> str:
    return text_of(line["message"]["content"])


def _reply(blocks: list[JsonObject]) -> list[Entry]:
    return anthropic.read_message({"role": "assistant", "content": blocks})


def _from_the_user(line: JsonObject, is_typed: bool) -> list[Entry]:
    is_typed = is_typed and not (line.get("isMeta") or line.get("isCompactSummary"))
    entries, said = list[Entry](), []
    for block in _blocks(line):
        if block.get("type") == "tool_result":
            entries += _result(block)
        elif is_typed and not _NOT_TYPED.match(text_of(block).lstrip()):
            said.append(block)
        else:
            entries.append(Aside(text_of(block)))
    entries += [UserMessage(text)] if (text := text_of(said)) else []
    return entries + leftovers.of_parts(_blocks(line))


def _result(block: JsonObject) -> list[Entry]:
    content: Json = block.get("content")
    has_media = any(part.get("type") in ("image", "document") for part in objects(content))
    plain = block | {"content": text_of(content)} if has_media else block
    (answer,) = anthropic.read_message({"role": "user", "content": [plain]})
    if isinstance(answer, Answer) and answer.failed and text_of(content).startswith(_REJECTED):
        answer = replace(answer, unrun=CallStatus.REJECTED)
    return [answer, *(leftovers.of_parts(content) if has_media else [])]


def _event(line: JsonObject) -> Entry:
    match line:
        # What the user types while the model works reaches it as an attachment.
        case {"attachment": {"type": "queued_command", "prompt": prompt} as queued}:
            is_typed = word(queued, "commandMode") in ("", "prompt")
            is_typed &= word(queued.get("origin"), "kind") in ("", "human")
            return (UserMessage if is_typed else Aside)(text_of(prompt))
        case {"type": "system", "content": str(text)} if text:
            return Aside(f"Claude Code: {text}")
    return Omission(f"{word(line, 'type') or 'other'} line")


def _failure(last_message: JsonObject, last_line: JsonObject) -> str:
    if last_line.get("type") == "result" and last_line.get("is_error"):
        return word(last_line, "result", "subtype") or "error"
    return _text(last_message) if last_message.get("isApiErrorMessage") else ""
