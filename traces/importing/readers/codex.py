"""Codex's rollout files: the items of OpenAI's Responses format, with Codex's events between."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from traces import payloads
from traces.formats import openai_responses
from traces.formats.fields import (
    error_text,
    first,
    moment,
    objects,
    proposal,
    text_of,
    tokens,
    word,
)
from traces.importing.readers import conversations, leftovers
from traces.importing.readers.found import Found
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer, Aside, Entry, Instruction, Omission, Turn, UserMessage
from traces.payloads import Json, JsonObject
from traces.recording import Recording
from traces.vocabulary import CallStatus

_LINES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cached_input_tokens",
    "cache_write_tokens": "cache_write_input_tokens",
    "reasoning_tokens": "reasoning_output_tokens",
}
# Codex writes these in the user's role, but nobody typed them.
_CONTEXT = re.compile(r"# AGENTS\.md instructions|<([a-z]+(?:_[a-z]+)+|skill)\b.*</\1>\s*\Z", re.S)
# A rollout has no flag for a call that failed. Codex says so at the start of the output.
_FAILED = re.compile(
    r"((Chunk ID|Wall time): .*\n)*(Exit code:|Process exited with code) -?[1-9]"
    r"|Script failed|\w+ (verification )?failed( for|:)|failed (to parse function|in sandbox)"
    r"|unsupported (custom tool )?call|execution error:"
)
_REJECTED = re.compile(r"(exec command|patch) rejected by user")
_ABORTED = re.compile(r"(Wall time: .*\n)?aborted( by user.*)?\Z")


def knows(line: JsonObject) -> bool:
    is_wrapped = line.get("type") in _LINES and isinstance(line.get("payload"), dict)
    return is_wrapped or line.get("record_type") == "state" or _is_old_header(line)


def runs_in(lines: list[JsonObject]) -> list[Found]:
    """A fork repeats the opening line of its parent, which begins no further run."""
    rollouts, known = [list[JsonObject]()], set[str]()
    for line in lines:
        if line.get("type") == "session_meta":
            meta, latest = line.get("payload"), rollouts[-1]
            is_new = known and word(meta, "id") not in known
            if is_new and any(each.get("type") != "session_meta" for each in latest):
                rollouts, known = [*rollouts, []], set()
            known |= {word(meta, "id"), word(meta, "forked_from_id")}
        rollouts[-1].append(line)
    return [
        Found("", list(filter(conversations.is_one_message, own)), partial(_read, own))
        for own in rollouts
    ]


def _is_old_header(line: JsonObject) -> bool:
    """Early rollouts begin with this line, and do not wrap their items."""
    return set(line) - {"git"} == {"id", "timestamp", "instructions"}


def _read(lines: list[JsonObject]) -> Recording:
    rollout = _Rollout(set(filter(None, map(_failed_call, lines))))
    rollout.transcript.recording.agent = "codex"
    for line in lines:
        rollout.take(line, moment(line.get("timestamp")))
    rollout.transcript.require_steps()
    if rollout.error:
        rollout.transcript.fail(rollout.error)
    return rollout.transcript.finish()


@dataclass
class _Rollout:
    failed: set[str]  # Events say that the calls with these ids failed.
    transcript: Transcript = field(default_factory=lambda: Transcript("codex"))
    model: str = ""
    error: str = ""  # The model has not answered since this error.
    totals: Json = None
    open_turn: int = 0  # No count of tokens has followed the turn at this position yet.
    early: JsonObject = field(default_factory=dict)  # Some versions count a turn before it.

    def take(self, line: JsonObject, at: datetime | None) -> None:
        kind, payload = word(line, "type"), line.get("payload")
        if kind == "session_meta" or _is_old_header(line):
            self._begin(payload or line)
        elif kind == "turn_context":
            self.model = word(payload, "model") or self.model
        elif kind == "event_msg":
            self._event(payload, at)
        elif kind == "compacted":
            said = f"Codex compacted the history. {word(payload, 'message')}"
            self.transcript.add(Aside(said.strip()), at)
        elif item := conversations.message_in(line) or (kind == "response_item" and payload):
            for entry in self._entries(item):
                self._add(entry, at)
        else:
            self.transcript.add(Omission(f"{kind or 'other'} line"))

    def _begin(self, meta: Json) -> None:
        recording = self.transcript.recording
        if recording.session:
            self.transcript.add(Omission("session_meta line"))
            return
        recording.session = word(meta, "session_id", "id")
        recording.created_at = moment(first(meta, "timestamp"))
        recording.system = text_of(first(meta, "base_instructions", "instructions"))
        labels = {
            "cwd": word(meta, "cwd"),
            "branch": word(first(meta, "git"), "branch"),
            "version": word(meta, "cli_version"),
            "forked_from": word(meta, "forked_from_id"),
        }
        recording.context = {name: value for name, value in labels.items() if value}

    def _add(self, entry: Entry, at: datetime | None) -> None:
        transcript = self.transcript
        if not isinstance(entry, Turn):
            transcript.add(entry, at)
        elif transcript.ends_in_turn and self.open_turn:
            transcript.extend_turn(entry)
        else:
            transcript.add(entry, at, model=self.model)
            self.open_turn, self.error = len(transcript.recording.steps), ""
            transcript.meter(self.open_turn, self.early)
            self.early = {}

    def _event(self, event: Json, at: datetime | None) -> None:
        match kind := word(event, "type"):
            case "token_count":
                self._count(first(event, "info"))
            case "turn_aborted":
                self.transcript.add(Aside(f"The turn was aborted: {word(event, 'reason')}"), at)
            case "thread_rolled_back":
                said = f"Turns were taken back, {word(event, 'num_turns')} in all."
                self.transcript.add(Aside(said), at)
            case _ if error := event if kind == "error" else first(event, "error"):
                self.error = error_text(error)
                self.transcript.add(Aside(f"Codex: {self.error}"), at)
            case _:
                self.transcript.add(Omission(f"{kind or 'other'} event"))

    def _count(self, info: Json) -> None:
        """Codex repeats a count whenever its rate limits change, with the same totals."""
        totals, last = first(info, "total_token_usage"), first(info, "last_token_usage")
        if not totals or totals == self.totals:
            return
        used = {name: tokens(first(last or totals, key)) or 0 for name, key in _COUNTS.items()}
        if not last:
            before = {name: tokens(first(self.totals, key)) or 0 for name, key in _COUNTS.items()}
            used = {name: max(0, used[name] - before[name]) for name in used}
        recording, self.totals = self.transcript.recording, totals
        recording.input_tokens += used["input_tokens"]
        recording.output_tokens += used["output_tokens"]
        if self.open_turn and not self.transcript.is_metered(self.open_turn):
            self.transcript.meter(self.open_turn, used)
            self.open_turn = 0
        else:
            self.early, self.open_turn = used, 0

    def _entries(self, item: Json) -> list[Entry]:
        kind, call_id = word(item, "type"), word(item, "call_id", "id")
        if role := word(item, "role"):
            return _message(role, item.get("content"))
        if kind in _CALLS:
            name = word(item, "name") or kind.removesuffix("_call")
            name = "__".join(filter(None, [word(item, "namespace").rstrip("_"), name]))
            arguments = first(item, "arguments", "input", "action")
            return [Turn(calls=(proposal(name, arguments, call_id),))]
        if kind in _OUTPUTS:
            return _result(first(item, "output", "tools"), call_id, call_id in self.failed)
        if kind == "reasoning":
            return openai_responses.read_message(item) or [Omission("encrypted reasoning item")]
        if kind == "web_search_call":
            return openai_responses.read_message(item)
        if kind == "agent_message":
            return [Aside(f"From {word(item, 'author')}: {text_of(item.get('content'))}")]
        return [Omission(f"{kind or 'other'} item")]


def _message(role: str, content: Json) -> list[Entry]:
    omitted = leftovers.of_parts(content)
    if role == "assistant":
        return [Turn(text_of(content)), *omitted]
    texts = [text_of(part) for part in objects(content) or [content]]
    told = [text for text in texts if role != "user" or _CONTEXT.match(text.lstrip())]
    typed = "\n".join(text for text in texts if text not in told)
    return [*map(Instruction, told), *([UserMessage(typed)] if typed else []), *omitted]


def _result(output: Json, call_id: str, failed: bool) -> list[Entry]:
    is_parts = any(word(part, "type").startswith("input_") for part in objects(output))
    value = text_of(output) if is_parts else output
    text, fields = payloads.as_text(value), payloads.structured(value)
    if _ABORTED.match(text):
        return [Aside(f"A call was aborted, and its outcome is not recorded: {text}")]
    failed = failed or bool(_FAILED.match(text) or first(first(fields, "metadata"), "exit_code"))
    unrun = CallStatus.REJECTED if _REJECTED.match(text) else None
    omitted = leftovers.of_parts(output) if is_parts else []
    return [Answer(value, call_id, failed=failed, unrun=unrun), *omitted]


def _failed_call(line: JsonObject) -> str:
    event = line.get("payload") if line.get("type") == "event_msg" else None
    ended, result = first(event, "item") or event, first(event, "result")
    flagged = first(ended, "success") is False or first(ended, "status") == "failed"
    flagged = flagged or first(result, "Err") or first(first(result, "Ok"), "isError")
    return word(ended, "call_id", "id") if flagged else ""
