"""Finding the runs in a JSON value, through whatever a benchmark or a logger put around them."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from traces import payloads
from traces.formats import native
from traces.formats.fields import error_text, first, number, objects, word
from traces.importing.readers import atif, conversations, table, tasks
from traces.importing.readers.conversations import REPLIES, history_in
from traces.importing.readers.found import Found, UnknownShape
from traces.importing.readers.transcript import Transcript
from traces.payloads import Json, JsonObject
from traces.recording import Recording

_MAX_WRAPPING = 5
_EXCHANGE = ("request", "response", "input", "output")  # Loggers keep these as JSON strings.
_MAX_LABELS, _MAX_LABEL = 40, 200
_ABOUT = ("reward_info", "info", "metadata", "extra", "result", "verifier_result")
_ENDINGS = ("exit_status", "termination_reason", "terminal_state", "status")
_BAD_ENDING = re.compile("(?<!no.)(error|fail|crash|max_steps|timeout|exit_)", re.IGNORECASE)


def runs_in(value: Json) -> list[Found]:
    return _search(value, "", {}, 0) or [Found.refused("", UnknownShape())]


def is_piece(value: Json) -> bool:
    """Whether the value makes a run only with its neighbours, as a log's message or event does."""
    if reader := table.reader_of(value):
        return reader.gathers
    is_event = isinstance(value, dict) and "type" in value
    return conversations.is_one_message(value) or (is_event and not _search(value, "", {}, 0))


def gathered(pieces: list[JsonObject]) -> list[Found]:
    """A piece that no reader knows goes to the reader of the piece before it."""
    readers = [table.reader_of(piece) for piece in pieces]
    current, own = next(filter(None, readers)), defaultdict(list)
    for piece, reader in zip(pieces, readers, strict=True):
        own[current := reader or current].append(piece)
    return [found for reader, theirs in own.items() for found in reader.runs_in(theirs)]


def runs_in_log(lines: list[JsonObject]) -> list[Found]:
    """A log with a message to a line makes one run of each session."""
    sessions = defaultdict(list)
    for line in lines:
        sessions[word(line, *conversations.SESSION)].append(line)
    found = []
    for own in sessions.values():
        # Where nobody else speaks, the lines are a provider's separate replies.
        are_replies = all(line.get("role") == "assistant" for line in own)
        found += [run for each in (own if are_replies else [own]) for run in runs_in(each)]
    return found


def _search(value: Json, place: str, outer: JsonObject, depth: int) -> list[Found]:
    """`place` says where the value lies in its file, and `outer` what its container told of it."""
    if reader := table.reader_of(value):
        return _placed(place, reader.runs_in([value]))
    readers = list(filter(None, map(table.reader_of, value))) if isinstance(value, list) else []
    if any(reader.gathers for reader in readers):
        rest = [item for item in value if not is_piece(item)]
        found = [run for item in rest for run in runs_in(item)]
        return _placed(place, gathered(list(filter(is_piece, value))) + found)
    if not readers and conversations.are_messages(value):
        read = partial(conversations.read, {}, value)
        return [Found(place, value, partial(_finish, read, outer))]
    if depth > _MAX_WRAPPING:
        return []
    if isinstance(value, list):  # In a list of runs, an item that holds none is refused.
        places = [f"{place or 'item'} {n}" for n in range(1, len(value) + 1)]
        inside = [_search(*item, outer, depth + 1) for item in zip(value, places, strict=True)]
        listed = (
            runs or [Found.refused(at, UnknownShape())]
            for runs, at in zip(inside, places, strict=True)
        )
        return [each for runs in listed for each in runs] if any(inside) else []
    if not isinstance(value, dict):
        return []
    if native.recognises(value):
        return [Found(place, value, partial(native.read, value))]
    if not _holds_known(value) and (reading := _reader(value)):
        return [Found(place, value, partial(_finish, reading, outer | value))]
    # A file of simulations lists its tasks too, whose messages are no runs.
    keys = ["simulations"] if "simulations" in value else value
    return [
        each
        for key in keys
        for each in _search(value[key], f"{place} {key[:40]}".strip(), _shared(value), depth + 1)
    ]


def _placed(place: str, runs: list[Found]) -> list[Found]:
    return [replace(run, place=f"{place} {run.place}".strip()) for run in runs]


def _holds_known(record: JsonObject) -> bool:
    """A tool's own records may look like plain messages, which would be a poorer reading."""
    lists = (value for value in record.values() if isinstance(value, list))
    return any(table.reader_of(item) for value in lists for item in value[:20])


def _reader(record: JsonObject) -> Callable[[], Transcript] | None:
    """Give a reader if the record is one run. Its request and reply may lie a level or two in."""
    if atif.recognises(record):
        return partial(atif.read, record)
    inner = {key: payloads.structured(v) if key in _EXCHANGE else v for key, v in record.items()}
    inner = {key: payloads.structured(first(v, "body")) or v for key, v in inner.items()}
    holders = {key: holder for key, holder in inner.items() if isinstance(holder, dict)}
    nested = (
        holder
        for key, holder in holders.items()
        if atif.recognises(holder) or (key not in REPLIES and history_in(holder))
    )
    requests = [record] if history_in(record) else list(nested)
    reply = next(filter(conversations.reply_in, [*holders.values(), record]), None)
    if not requests:
        return partial(conversations.read, record, [], reply) if reply else None
    if len(requests) > 1 and (not reply or reply in requests):
        return None
    if atif.recognises(requests[0]):
        return partial(atif.read, requests[0])
    unread = [] if reply else [key for key in REPLIES if _is_unread(record.get(key))]
    return partial(_read_exchange, requests[0], reply, unread)


def _is_unread(reply: Json) -> bool:
    """An error is read with the run's ending."""
    return bool(reply) and not first(reply, "error")


def _read_exchange(request: JsonObject, reply: Json, unread: list[str]) -> Transcript:
    transcript = conversations.read(request, history_in(request) or [], reply)
    transcript.passed_over.update(f"{key} field" for key in unread)
    return transcript


def _shared(container: JsonObject) -> JsonObject:
    """What a file of results says about all of its runs."""
    info = container.get("info")
    environment, agent = first(info, "environment_info"), first(info, "agent_info")
    return {
        "agent_name": word(environment, "domain_name"),
        "policy": word(environment, "policy"),
        "model": word(agent, "llm"),
        "tasks": objects(container.get("tasks")),
    }


def _finish(read: Callable[[], Transcript], wrapper: JsonObject) -> Recording:
    transcript = read()
    transcript.require_steps()
    recording = transcript.recording
    named = first(wrapper, "agent", "agent_ref", "app_name", "appName", "agent_name")
    recording.agent = recording.agent or (named if isinstance(named, str) else word(named, "name"))
    recording.system = recording.system or word(wrapper, "policy")
    recording.model = recording.model or word(wrapper, "model")

    recording.session = recording.session or word(wrapper, *conversations.SESSION)
    recording.user = word(wrapper, "user_id", "userId")

    holders = [wrapper, *(wrapper.get(key) for key in _ABOUT)]
    labels = {k: v for h in objects(holders) for k, v in h.items() if _is_label(v)}
    recording.context = dict(list(labels.items())[:_MAX_LABELS])
    recording.reward = next((r for r in map(_reward, holders) if r is not None), None)
    if task := tasks.told_by(wrapper):
        recording.source["task"] = task
    ending = word(labels, *_ENDINGS)
    if error := first(wrapper, "error") or first(wrapper.get("response"), "error"):
        transcript.fail(error_text(error))
    elif wrapper.get("is_error") is True or _BAD_ENDING.search(ending):
        transcript.fail(f"The recording says that it ended with: {ending or 'an error'}")
    return transcript.finish()


def _reward(holder: Json) -> float | None:
    reward = first(holder, "reward", "rewards", "score")
    if isinstance(reward, dict):
        reward = first(reward, "reward", "score", "value", "total")
    return number(reward)


def _is_label(value: Json) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, str) and 0 < len(value) < _MAX_LABEL
    )
