"""Turning what a recording says, entry by entry, into steps and calls."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from traces import payloads, steps
from traces.messages import Answer, Aside, Entry, Failure, Instruction, Omission, Turn, UserMessage
from traces.payloads import Json, JsonObject
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.text import clip, one_line
from traces.vocabulary import CallStatus, ErrorType, RunStatus, StepKind, StopReason

_MAX_OPEN = 1_000  # An answer is not matched with a call from further back than this.
_MAX_ASIDE = 40_000
_MAX_KINDS = 20


class Transcript:
    """A turn may come in pieces, so the bodies of turns are only written by `finish`."""

    def __init__(self, format: str) -> None:
        self.recording = Recording(source={"format": format})
        self.passed_over = Counter[str]()
        self._unanswered: dict[int, str] = {}  # This maps a call's number to the provider's id.
        self._turns: dict[int, tuple[list[Turn], JsonObject]] = {}

    def add(
        self, entry: Entry, at: datetime | None = None, since: datetime | None = None, **about: Json
    ) -> None:
        """For a turn, `since` is when it began, and `about` holds further fields of its step."""
        recording = self.recording
        match entry:
            case Instruction(text) if not recording.steps:
                recording.system = f"{recording.system}\n\n{text}".removeprefix("\n\n")
            case Instruction(text):
                self.add(Aside(f"System: {text}"), at)
            case Aside(text):
                recording.add(RecordedStep.of(steps.Notice(text=clip(text, _MAX_ASIDE)), at=at))
            case Omission(what):
                self.passed_over[what] += 1
            case UserMessage(text):
                recording.add(RecordedStep.of(steps.Message(text=text), at=at))
            case Turn():
                took = steps.duration_ms(since, at)
                step = RecordedStep(StepKind.TURN, {}, at=at, duration_ms=took)
                self._turns[recording.add(step)] = ([], about)
                self.extend_turn(entry)
            case Answer() if number := self._asker(entry):
                self.answer(number, entry, at, since)
            case Answer():
                self.add(Aside(f"A result without a call: {payloads.as_text(entry.value)}"), at)

    @property
    def ends_in_turn(self) -> bool:
        return len(self.recording.steps) in self._turns

    def is_metered(self, position: int) -> bool:
        return "input_tokens" in self._turns[position][1]

    def meter(self, position: int, used: JsonObject) -> None:
        """Give an earlier turn its counts of tokens."""
        self._turns[position][1].update(used)

    def extend_turn(self, piece: Turn) -> None:
        position, calls = len(self.recording.steps), self.recording.calls
        # Opaque fields were signed for another conversation than a replay's, so they are dropped.
        plain = tuple(replace(call, opaque={}) for call in piece.calls)
        self._turns[position][0].append(replace(piece, calls=plain))
        for call in piece.calls:
            read = payloads.loads_or_text(call.arguments.strip() or "{}")
            slot = calls[-1].slot + 1 if calls and calls[-1].turn == position else 0
            calls.append(RecordedCall(position, slot, call.name, {} if read is None else read))
            self._unanswered[len(calls)] = call.id
            self._unanswered.pop(len(calls) - _MAX_OPEN, None)

    def answer(
        self, number: int, answer: Answer, at: datetime | None, since: datetime | None
    ) -> None:
        self._unanswered.pop(number, None)
        if answer.unrun:
            failure = Failure(ErrorType(answer.unrun), payloads.as_text(answer.value))
            result = steps.Result.of(answer.unrun, failure, verbatim=True)
        elif answer.failed:
            failure = Failure(ErrorType.TOOL_ERROR, payloads.as_text(answer.value))
            result = steps.Result.of(CallStatus.FAILED, failure, verbatim=True)
            if steps.Fault.of(failure).message != failure.message:  # A clipped error is kept whole.
                result = replace(result, **steps.result_fields(answer.value))
        else:
            result = steps.Result.of(CallStatus.SUCCEEDED, answer.value)
        whole, took = answer.value if result.is_cut else None, steps.duration_ms(since, at)
        step = RecordedStep.of(result, at=at, duration_ms=took, attachment=whole)
        self.recording.end_call(number, step)
        call = self.recording.calls[number - 1]
        call.attempts, call.started_at = (0, None) if answer.unrun else (1, since)

    def require_steps(self) -> None:
        if not self.recording.steps:
            raise ValueError("its conversation is empty")

    def fail(self, message: str, at: datetime | None = None) -> None:
        self.recording.status = RunStatus.FAILED
        self.recording.stop_reason = StopReason.REPORTED_FAILED
        error = steps.Fault.of(Failure(ErrorType.REPORTED_FAILED, message))
        self.recording.add(RecordedStep.of(steps.Error(error=error), at=at))

    def finish(self) -> Recording:
        recording, turns = self.recording, []
        for position, (pieces, about) in self._turns.items():
            turns.append(turn := steps.ModelTurn(**vars(Turn.joined(pieces)), **about))
            # A count of tokens is stored as null only if the reader gave it as None.
            stored = {k: v for k, v in turn.to_json().items() if v is not None or k in about}
            recording.steps[position - 1].body = stored
        if recording.status == RunStatus.COMPLETED:
            answered = turns and not turns[-1].calls
            recording.answer = max(self._turns) if answered else None
            recording.stop_reason = StopReason.ANSWERED if answered else StopReason.END_OF_RECORDING
        for name in ("input_tokens", "output_tokens"):
            counted = sum(getattr(turn, name) or 0 for turn in turns)
            setattr(recording, name, getattr(recording, name) or counted)
        recording.model = recording.model or next((t.model for t in turns if t.model), "")
        if omitted := tallied(self.passed_over):
            recording.source["passed_over"] = omitted
        return recording

    def _asker(self, answer: Answer) -> int | None:
        """The first fitting call of the latest turn that has one. Ids may repeat or be absent."""
        calls = self.recording.calls
        fitting = [n for n, given in self._unanswered.items() if given and given == answer.id] or [
            number
            for number, given in self._unanswered.items()
            if not (given and answer.id) and answer.name in ("", calls[number - 1].tool)
        ]
        return min(
            fitting,
            key=lambda n: (-calls[n - 1].turn, calls[n - 1].tool != answer.name, n),
            default=None,
        )


def tallied(counts: Counter[str]) -> dict[str, int]:
    """The commonest kinds come first. A file names them, so their number and length are limited."""
    kept = Counter[str]()
    for place, (what, number) in enumerate((+counts).most_common()):
        kept[one_line(what, 60) if place < _MAX_KINDS else "other item"] += number
    return dict(kept)
