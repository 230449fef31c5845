"""The order in which things happened to a run's calls, as its recording shows it.

Steps give most of it. The start of an attempt has no step, and is placed among them by its time.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from math import isfinite

from traces.payloads import Json
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.steps import Asking, Decision, Error, Outcome
from traces.vocabulary import NEVER_RAN, CallStatus, StepKind

_OPEN = (CallStatus.PENDING, CallStatus.APPROVED, CallStatus.RUNNING)
_Steps = list[tuple[int, RecordedStep]]  # These are one call's steps, with their positions.


class Change(Enum):
    PROPOSED = auto()
    HELD = auto()
    EDITED = auto()
    APPROVED_IN_PART = auto()
    APPROVED = auto()  # A person approved it, and the record does not show if that was enough.
    CLEARED = auto()  # It had all the approvals that it needed, or was due to be tried again.
    STARTED = auto()
    ENDED = auto()  # This includes becoming `unknown`, so it can happen to a call again.


_LEAVES = {
    **dict.fromkeys([Change.HELD, Change.EDITED, Change.APPROVED_IN_PART], CallStatus.PENDING),
    **dict.fromkeys([Change.APPROVED, Change.CLEARED], CallStatus.APPROVED),
    Change.STARTED: CallStatus.RUNNING,
}


@dataclass(frozen=True)
class Moment:
    position: int  # This is the step that shows the change, or else the step before it.
    number: int  # This is the call's number.
    change: Change
    value: Json = None  # This is the proposed or edited arguments, or the final status.
    granted: bool = False  # A standing grant let the proposal past the inbox.
    order: float = 0  # This sorts the moments of one position. A start has its time here.


def moments(recording: Recording) -> list[Moment]:
    own: dict[int, _Steps] = defaultdict(list)
    for position, step in enumerate(recording.steps, 1):
        if step.call and step.kind != StepKind.ADVICE:  # Advice changes nothing for its call.
            own[step.call].append((position, step))
    found: list[Moment] = []
    for number, call in enumerate(recording.calls, 1):
        steps = own[number]
        born = _proposed_at(own[call.follows], call) if call.follows else call.turn
        contents = (step.content for _, step in steps)
        edits = [c for c in contents if isinstance(c, Decision) and c.decision == "edit"]
        arguments = edits[0].before if edits else call.arguments
        found.append(Moment(born, number, Change.PROPOSED, arguments, _was_granted(call, steps)))
        # A replay keeps an edit's effect, but not its step.
        if call.before_edits is not None and not (edits or call.follows):
            found.append(Moment(born, number, Change.EDITED, call.arguments, order=1))
        found += _starts(recording, number, born, steps)
        found += _changes(number, call, steps)
        if call.outcome is None and call.status not in _OPEN:  # An import may lack a result.
            found.append(Moment(born, number, Change.ENDED, call.status, order=1))
    return sorted(found, key=lambda moment: (moment.position, moment.order))


def time_of(recording: Recording, moment: Moment) -> datetime | None:
    if moment.change == Change.STARTED and isfinite(moment.order):
        return datetime.fromtimestamp(moment.order, UTC)
    return recording.steps[moment.position - 1].at


def standing(recording: Recording, its_moments: list[Moment], at: datetime) -> RecordedCall:
    """A call with the arguments, status and attempts that it had at a time when it was open."""
    proposed, *later = its_moments
    call = recording.calls[proposed.number - 1]
    then = replace(call, arguments=proposed.value, status=CallStatus.APPROVED, attempts=0)
    if call.status == CallStatus.INVALID or (call.needs and not proposed.granted):
        then.status = CallStatus.PENDING
    for moment in later:
        if (time := time_of(recording, moment)) and time > at:
            break
        then.status = moment.value if moment.change == Change.ENDED else _LEAVES[moment.change]
        then.arguments = moment.value if moment.change == Change.EDITED else then.arguments
        then.attempts += moment.change == Change.STARTED
    return then


def is_fallback(recording: Recording, call: RecordedCall) -> bool:
    """A second attempt that a person asked for follows a call too, but has the same tool."""
    return bool(call.follows and recording.calls[call.follows - 1].tool != call.tool)


def _proposed_at(predecessors_steps: _Steps, call: RecordedCall) -> int:
    causes = (StepKind.RECOVERY, StepKind.DECISION)
    return max((at for at, step in predecessors_steps if step.kind in causes), default=call.turn)


def _was_granted(call: RecordedCall, steps: _Steps) -> bool:
    """A grant was used if the call needed a confirmation, yet was not held at once.

    A request that comes only later gives a reason, `again`, that is not among the rules' own.
    """
    first = steps[0][1].content if steps else None
    held_at_once = isinstance(first, Asking) and first.again in ("", *first.why)
    return bool(call.needs) and not call.follows and not held_at_once


def _changes(number: int, call: RecordedCall, steps: _Steps) -> Iterator[Moment]:
    for index, (position, step) in enumerate(steps):
        match step.content:
            case Asking():
                yield Moment(position, number, Change.HELD)
            case Decision(decision="edit", arguments=arguments):
                yield Moment(position, number, Change.EDITED, arguments)
            case Decision(decision="approve"):
                following = steps[index + 1][1] if index + 1 < len(steps) else None
                yield Moment(position, number, _after_approval(call, following))
            case Error(retry_in_s=delay) if delay is not None:
                yield Moment(position, number, Change.CLEARED)
            case Outcome(status=end) if end and (_ends_attempt(step) or position == call.outcome):
                yield Moment(position, number, Change.ENDED, CallStatus(end))


def _after_approval(call: RecordedCall, following: RecordedStep | None) -> Change:
    """What came next shows whether an approval was the last that the call needed."""
    if following is None:
        return Change.APPROVED_IN_PART if call.status == CallStatus.PENDING else Change.CLEARED
    if following.ending.status in (CallStatus.EXPIRED, CallStatus.CANCELLED):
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
