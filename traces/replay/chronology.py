"""The order in which things happened to a run's calls, as its recording shows it.

Steps give most of it. The start of an attempt has no step, and is placed among them by its time.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from traces.payloads import Json
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.vocabulary import NEVER_RAN, CallStatus, StepKind

_OPEN = (CallStatus.PENDING, CallStatus.APPROVED, CallStatus.RUNNING)
_Steps = list[tuple[int, RecordedStep]]  # those of one call, each with its position


class Change(Enum):
    PROPOSED = auto()
    HELD = auto()
    EDITED = auto()
    APPROVED_IN_PART = auto()
    APPROVED = auto()  # A person approved it, and the record does not show if that was enough.
    CLEARED = auto()  # It had all the approvals that it needed, or was due to be tried again.
    STARTED = auto()
    ENDED = auto()  # This includes becoming `unknown`, so it can happen to a call again.


@dataclass(frozen=True)
class Moment:
    position: int  # of the step that shows it, or else of the step before it
    number: int  # of the call
    change: Change
    value: Json = None  # the arguments that were proposed or edited, or the status it ended in
    granted: bool = False  # whether a standing grant let a proposal past the inbox
    order: float = 0  # among those of one position; for a start, its time


def moments(recording: Recording) -> list[Moment]:
    own: dict[int, _Steps] = defaultdict(list)
    for position, step in enumerate(recording.steps, 1):
        if step.call:
            own[step.call].append((position, step))
    found: list[Moment] = []
    for number, call in enumerate(recording.calls, 1):
        steps = own[number]
        born = _successor_born(own[call.follows], call) if call.follows else call.turn
        edits = [step.body for _, step in steps if step.body.get("decision") == "edit"]
        arguments = edits[0]["before"] if edits else call.arguments
        found.append(Moment(born, number, Change.PROPOSED, arguments, _was_granted(call, steps)))
        if call.before_edits is not None and not (edits or call.follows):  # as a replay keeps one
            found.append(Moment(born, number, Change.EDITED, call.arguments, order=1))
        found += _starts(recording, number, born, steps)
        found += _changes(number, call, steps)
        if call.outcome is None and call.status not in _OPEN:  # An import may lack a result.
            found.append(Moment(born, number, Change.ENDED, call.status, order=1))
    return sorted(found, key=lambda moment: (moment.position, moment.order))


def is_fallback(recording: Recording, call: RecordedCall) -> bool:
    """As opposed to the model's own call, or a second attempt that a person asked for."""
    return bool(call.follows and recording.calls[call.follows - 1].tool != call.tool)


def _successor_born(predecessors_steps: _Steps, call: RecordedCall) -> int:
    causes = (StepKind.RECOVERY, StepKind.DECISION)
    return max((at for at, step in predecessors_steps if step.kind in causes), default=call.turn)


def _was_granted(call: RecordedCall, steps: _Steps) -> bool:
    """It needed a confirmation, and yet did not go straight to the inbox.

    A request that comes later says why it does, in words that are not among the rules' own.
    """
    requests = (step.body for _, step in steps[:1] if step.kind == StepKind.REQUEST)
    held_at_once = any(body.get("again", "") in ("", *body.get("why", ())) for body in requests)
    return bool(call.needs) and not call.follows and not held_at_once


def _changes(number: int, call: RecordedCall, steps: _Steps) -> Iterator[Moment]:
    for index, (position, step) in enumerate(steps):
        decision = step.body.get("decision")
        if step.kind == StepKind.REQUEST:
            yield Moment(position, number, Change.HELD)
        elif decision == "edit":
            yield Moment(position, number, Change.EDITED, step.body["arguments"])
        elif decision == "approve":
            following = steps[index + 1][1] if index + 1 < len(steps) else None
            yield Moment(position, number, _after_approval(call, following))
        elif "retry_in_s" in step.body:
            yield Moment(position, number, Change.CLEARED)
        elif "status" in step.body and (_ends_attempt(step) or position == call.outcome):
            yield Moment(position, number, Change.ENDED, CallStatus(step.body["status"]))


def _after_approval(call: RecordedCall, following: RecordedStep | None) -> Change:
    """What came next shows whether an approval was the last that the call needed."""
    if following is None:
        return Change.APPROVED_IN_PART if call.status == CallStatus.PENDING else Change.CLEARED
    if following.body.get("status") in (CallStatus.EXPIRED, CallStatus.CANCELLED):
        return Change.APPROVED
    is_waiting = following.kind in (StepKind.DECISION, StepKind.NOTICE)
    return Change.APPROVED_IN_PART if is_waiting else Change.CLEARED


def _ends_attempt(step: RecordedStep) -> bool:
    return step.kind in (StepKind.RESULT, StepKind.ERROR)


def _starts(recording: Recording, number: int, born: int, steps: _Steps) -> Iterator[Moment]:
    """A start lies between two of its call's own steps, whatever the clocks said."""
    call = recording.calls[number - 1]
    attempts = call.attempts or int(call.status not in (*NEVER_RAN, *_OPEN) and bool(call.outcome))
    attempt, earliest = 1, born
    for position, step in [*steps, (len(recording.steps) + 1, None)]:
        if attempt <= attempts and (step is None or _ends_attempt(step)):
            at = call.started_at if attempt == call.attempts else _beginning(step, call)
            yield _start(recording, number, at, range(earliest + 1, position))
            attempt += 1
        earliest = position


def _beginning(step: RecordedStep | None, call: RecordedCall) -> datetime | None:
    """Only the start of a call's last attempt is kept. An earlier one follows from its duration."""
    if call.attempts and step and step.at and step.duration_ms is not None:
        return step.at - timedelta(milliseconds=step.duration_ms)
    return None


def _start(recording: Recording, number: int, at: datetime | None, between: range) -> Moment:
    """`between` holds the positions of the other steps that it may have come after."""
    if at is None:
        return Moment(between.stop - 1, number, Change.STARTED, order=float("inf"))
    passed = bisect_right(between, at, key=lambda position: recording.steps[position - 1].at or at)
    return Moment(between.start + passed - 1, number, Change.STARTED, order=at.timestamp())
