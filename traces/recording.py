"""A whole run as plain values, outside the database. It is also the format of an export.

Steps and calls name each other by their places in the two lists, counted from 1. Fields may be
added here, with defaults, but never removed: old exports must keep opening.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from traces import desk_tools, steps
from traces.messages import Declaration, Failure
from traces.payloads import Json, JsonObject
from traces.steps import Shape
from traces.vocabulary import CallStatus, ErrorType, Mode, RunStatus, StepKind, StopReason

UNRECORDED = Failure(ErrorType.NO_RECORDING, "The recording has no result for this call.")


@dataclass
class RecordedStep(steps.Holder):
    kind: StepKind
    body: JsonObject
    call: int | None = None
    at: datetime | None = None
    duration_ms: int | None = None
    attachment: Json = None  # This is the whole result, where the body holds only an excerpt.

    @classmethod
    def of(cls, content: steps.Content, **more: Json) -> Self:
        return cls(content.kind, content.to_json(), **more)

    @property
    def whole_result(self) -> Json:
        return self.attachment if self.ending.is_cut else self.ending.result


@dataclass
class RecordedCall:
    turn: int
    slot: int
    tool: str
    arguments: Json
    status: CallStatus = CallStatus.UNKNOWN
    id: str = ""
    risk: str = ""
    needs: str = ""
    repairs: list[str] = field(default_factory=list)
    before_edits: JsonObject | None = None
    follows: int | None = None
    outcome: int | None = None  # This is the position of the step that holds its result.
    attempts: int = 0
    started_at: datetime | None = None
    cwd: str = ""
    broke_midway: bool = False

    @property
    def proposed_arguments(self) -> Json:
        return self.arguments if self.before_edits is None else self.before_edits

    @property
    def is_the_desks(self) -> bool:
        return desk_tools.is_one(self.tool, self.risk)


@dataclass
class Recording:
    id: str = ""
    agent: str = ""
    mode: Mode = Mode.IMPORTED
    status: RunStatus = RunStatus.COMPLETED
    stop_reason: str = ""
    model: str = ""
    system: str = ""
    tools: list[Declaration] = field(default_factory=list)
    context: JsonObject = field(default_factory=dict)
    source: JsonObject = field(default_factory=dict)  # This says where an import came from.
    started_by: str = ""
    created_at: datetime | None = None
    ended_at: datetime | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    reward: float | None = None
    answer: int | None = None  # This is the position of the turn that answered.
    steps: list[RecordedStep] = field(default_factory=list)
    calls: list[RecordedCall] = field(default_factory=list)
    # A replay counts the first steps that it copied, and names whose requests it repeats.
    inherited: int = 0
    requesters: list[str] = field(default_factory=list)
    # In an external run, only its caller's spans tell of these steps, and of their calls.
    reported: list[int] = field(default_factory=list)
    session: str = ""
    user: str = ""  # This is the end user, who is not one of the desk's accounts.
    # An export names the teams' agents whose content it holds, so that an import stays theirs.
    belongs_to: list[str] = field(default_factory=list)

    @property
    def first_mode(self) -> str:
        """The mode that the run had where it was made. An export keeps that through an import."""
        return str(self.source.get("mode", self.mode))

    @property
    def has_diverged(self) -> bool:
        return self.stop_reason == StopReason.DIVERGED

    def requesters_at(self, position: int) -> Iterator[str]:
        """All who had asked for something by then. Whoever imported the run is not one of them."""
        starter = str(self.source.get("started_by", "")) if self.source else self.started_by
        before = self.steps[:position]
        messages = (s for s in before if s.kind == StepKind.MESSAGE or s.body.get("queued"))
        writers = (str(step.content.by) for step in messages)
        yield from filter(None, dict.fromkeys([*(self.requesters or [starter]), *writers]))

    def contents(self, shape: type[Shape]) -> dict[int, Shape]:
        """The contents of the steps of one kind, by position."""
        numbered = enumerate(self.steps, 1)
        return {at: step.holding(shape) for at, step in numbered if step.kind == shape.kind}

    def add(self, step: RecordedStep) -> int:
        """Append the step, and return its position."""
        self.steps.append(step)
        return len(self.steps)

    def end_call(self, number: int, step: RecordedStep) -> None:
        call, step.call = self.calls[number - 1], number
        call.status, call.outcome = CallStatus(step.ending.status), self.add(step)

    def calls_by_slot(self) -> dict[tuple[int, int], RecordedCall]:
        """The model's own calls by turn and slot, each ending as the last one in its place did."""
        found: dict[tuple[int, int], RecordedCall] = {}
        for call in self.calls:
            own = found.get(slot := (call.turn, call.slot), call)
            if own.tool != call.tool:  # A fallback only lends its outcome to the model's call.
                call = replace(own, status=call.status, outcome=call.outcome)
            found[slot] = call
        return found

    def outcome_of(self, call: RecordedCall) -> RecordedStep | None:
        return self.steps[call.outcome - 1] if call.outcome else None

    def error_of(self, call: RecordedCall) -> str:
        outcome = self.outcome_of(call)
        return error.type if outcome and (error := outcome.ending.error) else ""
