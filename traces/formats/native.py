"""Our own export: one `Recording` to a line. `docs/trajectories.md` describes it."""

import math
import re
from dataclasses import is_dataclass
from datetime import datetime
from typing import Annotated, NotRequired

from pydantic import Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from traces import payloads
from traces.formats.fields import moment
from traces.payloads import Json, JsonObject
from traces.recording import Recording
from traces.vocabulary import CallStatus, FailureClass, Risk, StepKind, Verdict

VERSION = 1
_MARK = "agentdesk_run"
_Count = Annotated[int, Field(ge=0, lt=2**53)]


# What pages, history and replay rely on in a step's body. A file may come from anywhere.
@with_config(strict=True)
class _Error(TypedDict):
    type: Annotated[str, Field(pattern="^[a-z_]{1,32}$")]
    message: str


@with_config(strict=True, extra="forbid")
class _Call(TypedDict):
    name: str
    arguments: str
    id: NotRequired[str]
    opaque: NotRequired[JsonObject]


@with_config(strict=True)
class _Body(TypedDict, total=False):
    text: str
    reasoning: str
    reason: str
    note: str
    decision: str
    excerpt: str
    calls: list[_Call]
    error: _Error
    why: list[str]
    recovery: list[str]
    tell: str
    cost: float
    opaque: JsonObject
    before: JsonObject
    arguments: JsonObject
    characters: _Count
    input_tokens: _Count | None
    output_tokens: _Count | None
    status: Annotated[CallStatus, Field(strict=False)]
    verdict: Annotated[Verdict, Field(strict=False)]
    failure_class: Annotated[FailureClass, Field(strict=False)] | None


_REQUIRED = {
    StepKind.MESSAGE: [{"text"}],
    StepKind.TURN: [{"text", "calls"}],
    StepKind.DECISION: [{"decision"}],
    StepKind.RESULT: [{"status", "result"}, {"status", "error"}, {"status", "excerpt"}],
    StepKind.ERROR: [{"error"}],
    StepKind.REVIEW: [{"verdict"}],
}
_recordings, _bodies = TypeAdapter(Recording), TypeAdapter(_Body)


def write(recording: Recording) -> JsonObject:
    return {_MARK: VERSION, **_plain(recording)}


def recognises(record: JsonObject) -> bool:
    return _MARK in record


def read(record: JsonObject) -> Recording:
    """Raises ValueError, naming the place, for anything that a desk could not have written."""
    if record[_MARK] != VERSION:
        raise ValueError(f"it is an export of version {record[_MARK]}; this desk reads {VERSION}")
    place = ""
    try:
        recording = _recordings.validate_python({k: v for k, v in record.items() if k.isascii()})
        for position, step in enumerate(recording.steps, 1):
            place = f"step {position}: "
            _bodies.validate_python({k: v for k, v in step.body.items() if k.isascii()})
            needs_call = step.kind in (StepKind.REQUEST, StepKind.DECISION, StepKind.RESULT)
            if not any(keys <= set(step.body) for keys in _REQUIRED.get(step.kind, [set()])):
                raise ValueError(f"{place}its body lacks what a {step.kind} has")
            if step.body.get("decision") == "edit" and {"before", "arguments"} - set(step.body):
                raise ValueError(f"{place}its body lacks the arguments before and after the edit")
            if "excerpt" in step.body and payloads.sha256(step.attachment) != step.body.get(
                "sha256"
            ):
                raise ValueError(
                    f"{place}its attachment does not have the hash that its body gives"
                )
            if (needs_call or step.call is not None) and not _within(step.call, recording.calls):
                raise ValueError(f"{place}it names no call of this run")
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{place}{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    _check_links(recording)
    _check_ranges(recording)
    return recording


def _check_links(recording: Recording) -> None:
    def kind_at(position: int | None) -> StepKind | None:
        return recording.steps[position - 1].kind if position and _within(position, steps) else None

    steps, followed = recording.steps, set()
    if recording.answer is not None and kind_at(recording.answer) != StepKind.TURN:
        raise ValueError("its answer is not one of its turns")
    for number, call in enumerate(recording.calls, 1):
        outcome = recording.outcome_of(call) if kind_at(call.outcome) else None
        if (
            kind_at(call.turn) != StepKind.TURN
            or not _within(call.slot + 1, steps[call.turn - 1].body["calls"])
            or (call.outcome is not None and not (outcome and "status" in outcome.body))
            or (call.follows is not None and (not 0 < call.follows < number))
            or call.follows in followed
            or call.risk not in ("", *Risk)
        ):
            raise ValueError(f"call {number} does not fit the run's steps")
        followed |= {call.follows} - {None}


def _check_ranges(recording: Recording) -> None:
    steps, calls = recording.steps, recording.calls
    numbers = [recording.input_tokens, recording.output_tokens]
    numbers += [step.duration_ms or 0 for step in steps]
    times = [recording.created_at, recording.ended_at]
    times += [step.at for step in steps] + [call.started_at for call in calls]
    if not all(0 <= n < 2**40 for n in numbers) or not all(0 <= c.attempts < 2**24 for c in calls):
        raise ValueError("one of its counts or durations is out of range")
    if not all(time.tzinfo and moment(time.isoformat()) for time in times if time):
        raise ValueError("one of its times has no zone, or is out of range")
    if not recording.id or not recording.steps:
        raise ValueError("it has no id, or no steps")
    if not 0 <= recording.inherited <= len(steps):
        raise ValueError("it has fewer steps than it says that it inherited")
    if not all(math.isfinite(number or 0) for number in (recording.reward, recording.cost)):
        raise ValueError("its reward or cost is not a finite number")
    if not re.fullmatch("[a-z_]{0,32}", recording.stop_reason):
        raise ValueError("its stop_reason is not a word")


def _within(number: int | None, items: list[Json]) -> bool:
    return number is not None and 0 < number <= len(items)


def _plain(value: Json) -> Json:
    if is_dataclass(value):
        return {name: _plain(item) for name, item in vars(value).items()}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value
