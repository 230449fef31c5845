"""Finding the runs in a JSON value, through whatever a benchmark or a logger put around them."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from traces import payloads
from traces.formats import native
from traces.formats.fields import first, objects, word
from traces.payloads import Json, JsonObject
from traces.readers import atif, conversations
from traces.readers.transcript import Transcript
from traces.recording import Recording

_MAX_WRAPPING = 3
_MAX_LABELS, _MAX_LABEL = 40, 200
_ENDINGS = ("exit_status", "termination_reason", "terminal_state", "status")
_BAD_ENDING = re.compile("error|fail|crash|max_steps|timeout|exit_", re.IGNORECASE)
_NOT_A_RUN = (
    "it holds no conversation. Expected OpenAI, Anthropic or Gemini messages, an ATIF "
    "trajectory, OpenTelemetry spans, or an AgentDesk export"
)


@dataclass(frozen=True)
class Found:
    place: str  # within the value, such as "item 3"
    value: Json  # what tells this run from others
    read: Callable[[], Recording]  # raises ValueError if it cannot be read


def runs_in(value: Json) -> Iterator[Found]:
    if isinstance(value, list) and not conversations.are_messages(value):
        for number, item in enumerate(value, 1):
            yield from _search(item, f"item {number}", {}, 0) or [_nothing(item, f"item {number}")]
    else:
        yield from _search(value, "", {}, 0) or [_nothing(value, "")]


def holds_runs(value: Json) -> bool:
    return bool(_search(value, "", {}, 0))


def _search(value: Json, place: str, outer: JsonObject, depth: int) -> list[Found]:
    if conversations.are_messages(value):
        return [
            Found(place, value, partial(_finish, partial(conversations.read, {}, value), outer))
        ]
    if not isinstance(value, dict) or depth > _MAX_WRAPPING:
        return []
    if native.recognises(value):
        return [Found(place, value, partial(native.read, value))]
    if read := _reader(value):
        return [Found(place, value, partial(_finish, read, outer | value))]
    for key, inner in value.items():  # a file of results: the runs are in one of its lists
        listed = list(enumerate(inner, 1)) if isinstance(inner, list) else []
        within = f"{place} {key[:40]}".strip()
        found = [_search(item, f"{within} {n}", _shared(value), depth + 1) for n, item in listed]
        if any(found):
            broken = [[_nothing(item, f"{within} {n}")] for n, item in listed]
            return [
                each for runs, fault in zip(found, broken, strict=True) for each in runs or fault
            ]
        if isinstance(inner, dict) and (runs := _search(inner, within, _shared(value), depth + 1)):
            return runs
    return []


def _reader(record: JsonObject) -> Callable[[], Transcript] | None:
    """The request and its reply may each be the record itself, or lie a level or two inside."""
    inner = objects(list(record.values()))
    holders = [record, *inner, *objects([first(holder, "body") for holder in inner])]
    if trajectory := next(filter(atif.recognises, holders), None):
        return partial(atif.read, trajectory)
    reply = next(filter(conversations.reply_in, holders), None)
    for holder in holders:
        if history := conversations.history_in(holder):
            repeated = reply and history[-1:] == conversations.reply_in(reply)[-1:]
            return partial(conversations.read, holder, history, None if repeated else reply)
    return partial(conversations.read, record, [], reply) if reply else None


def _shared(container: JsonObject) -> JsonObject:
    """What a file of results says about all of its runs."""
    info = container.get("info")
    environment, agent = first(info, "environment_info"), first(info, "agent_info")
    return {
        "agent_name": word(environment, "domain_name"),
        "policy": word(environment, "policy"),
        "model": word(agent, "llm"),
    }


def _finish(read: Callable[[], Transcript], wrapper: JsonObject) -> Recording:
    transcript = read()
    recording = transcript.recording
    if not recording.steps:
        raise ValueError("its conversation is empty")
    named = first(wrapper, "agent", "agent_ref", "app_name", "appName", "agent_name")
    recording.agent = recording.agent or (named if isinstance(named, str) else word(named, "name"))
    recording.system = recording.system or word(wrapper, "policy")
    recording.model = recording.model or word(wrapper, "model")

    holders = [wrapper, *(wrapper.get(key) for key in ("reward_info", "info", "metadata", "extra"))]
    labels = {k: v for h in objects(holders) for k, v in h.items() if _is_label(v)}
    recording.context = dict(list(labels.items())[:_MAX_LABELS])
    reward = next((r for h in holders if (r := first(h, "reward", "score")) is not None), None)
    if isinstance(reward, int | float) and abs(reward) < 1e300 and math.isfinite(reward):
        recording.reward = float(reward)
    ending = word(labels, *_ENDINGS)
    if error := first(wrapper, "error") or first(wrapper.get("response"), "error"):
        transcript.fail(word(error, "message") or payloads.as_text(error))
    elif _BAD_ENDING.search(ending):
        transcript.fail(f"The recording says that it ended with: {ending}")
    return transcript.finish()


def _is_label(value: Json) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, str) and 0 < len(value) < _MAX_LABEL
    )


def _nothing(value: Json, place: str) -> Found:
    def refuse() -> Recording:
        raise ValueError(_NOT_A_RUN)

    return Found(place, value, refuse)
