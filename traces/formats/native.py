"""Our own export: one `Recording` to a line. `docs/reference/formats.md` describes it."""

import math
import re
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, NotRequired

from pydantic import Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from traces import payloads, steps
from traces.formats.fields import moment
from traces.payloads import Json, JsonObject
from traces.recording import RecordedStep, Recording
from traces.vocabulary import AdviceVerdict, CallStatus, Risk, StepKind, Verdict

VERSION = 1
_MARK = "agentdesk_run"
_Count = Annotated[int, Field(ge=0, lt=2**53)]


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


@with_config(strict=True, extra="forbid")
class _Concern(TypedDict):
    text: str
    step: _Count | None


@with_config(strict=True)
class _Body(TypedDict, total=False):
    """The keys that must meet more than the types which `traces.steps` gives them."""

    calls: list[_Call]
    concerns: list[_Concern]
    error: _Error
    excerpt: str
    sent: JsonObject
    wire: JsonObject
    before: JsonObject
    arguments: JsonObject
    characters: _Count
    input_tokens: _Count | None
    output_tokens: _Count | None
    status: Annotated[CallStatus, Field(strict=False)]
    failure_class: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] | None


_REQUIRED = {
    StepKind.MESSAGE: [{"text"}],
    StepKind.TURN: [{"text", "calls"}],
    StepKind.DECISION: [{"decision"}],
    StepKind.RESULT: [{"status", "result"}, {"status", "error"}, {"status", "excerpt"}],
    StepKind.ERROR: [{"error"}],
    StepKind.REVIEW: [{"verdict"}],
    StepKind.ADVICE: [{"verdict"}],
}
_VERDICTS: dict[str, list[str]] = {
    StepKind.REVIEW: list(Verdict),
    StepKind.ADVICE: list(AdviceVerdict),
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
            _check_step(step, recording)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{place}{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    except ValueError as error:
        raise ValueError(f"{place}{error}") from None
    _check_links(recording)
    _check_ranges(recording)
    return recording


def _check_step(step: RecordedStep, recording: Recording) -> None:
    _bodies.validate_python({k: v for k, v in step.body.items() if k.isascii()})
    if not any(keys <= set(step.body) for keys in _REQUIRED.get(step.kind, [set()])):
        raise ValueError(f"its body lacks what a {step.kind} has")
    if step.kind in _VERDICTS and step.body["verdict"] not in _VERDICTS[step.kind]:
        raise ValueError(f"verdict: must be one of {', '.join(_VERDICTS[step.kind])}")
    content = step.content
    shape: Any = type(content)
    _types_of(shape).validate_python(content)
    is_edit = isinstance(content, steps.Decision) and content.decision == "edit"
    if is_edit and {"before", "arguments"} - set(step.body):
        raise ValueError("its body lacks the arguments before and after the edit")
    if "excerpt" in step.body and payloads.sha256(step.attachment) != step.ending.sha256:
        raise ValueError("its attachment does not have the hash that its body gives")
    needs_call = isinstance(content, steps.Asking | steps.Decision | steps.Result | steps.Advice)
    if (needs_call or step.call is not None) and not 0 < (step.call or 0) <= len(recording.calls):
        raise ValueError("it names no call of this run")


@cache
def _types_of(shape: Any) -> TypeAdapter[Any]:
    """Pydantic takes no configuration for a bare dataclass, hence the `| None`."""
    return TypeAdapter(shape | None, config={"strict": True, "revalidate_instances": "always"})


def _check_links(recording: Recording) -> None:
    turns, followed = recording.contents(steps.ModelTurn), set()
    outcomes = {at for at, step in enumerate(recording.steps, 1) if step.ending.status}
    if recording.answer is not None and recording.answer not in turns:
        raise ValueError("its answer is not one of its turns")
    for number, call in enumerate(recording.calls, 1):
        if (
            not (call.turn in turns and 0 <= call.slot < len(turns[call.turn].calls))
            or (call.outcome is not None and call.outcome not in outcomes)
            or (call.follows is not None and not 0 < call.follows < number)
            or call.follows in followed
            or call.risk not in ("", *Risk)
        ):
            raise ValueError(f"call {number} does not fit the run's steps")
        followed |= {call.follows} - {None}


def _check_ranges(recording: Recording) -> None:
    recorded, calls = recording.steps, recording.calls
    numbers = [recording.input_tokens, recording.output_tokens]
    times = [recording.created_at, recording.ended_at]
    times += [step.at for step in recorded] + [call.started_at for call in calls]
    bounded = [(n, 2**40) for n in numbers] + [(call.attempts, 2**24) for call in calls]
    bounded += [(step.duration_ms or 0, 10**13) for step in recorded]  # That is 300 years.
    bounded += [(len(recording.belongs_to), 1000)]
    if not all(0 <= n < limit for n, limit in bounded):
        raise ValueError("one of its counts or durations is out of range")
    if not all(time.tzinfo and moment(time.isoformat()) for time in times if time):
        raise ValueError("one of its times has no zone, or is out of range")
    if not recording.id or not recording.steps:
        raise ValueError("it has no id, or no steps")
    if not 0 <= recording.inherited <= len(recorded):
        raise ValueError("it has fewer steps than it says that it inherited")
    if not all(math.isfinite(number or 0) for number in (recording.reward, recording.cost)):
        raise ValueError("its reward or cost is not a finite number")
    if not re.fullmatch("[a-z_]{0,32}", recording.stop_reason):
        raise ValueError("its stop_reason is not a word")


def _plain(value: Json) -> Json:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value
