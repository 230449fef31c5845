"""Turning what a recording says, entry by entry, into steps and calls."""

from datetime import datetime

from traces import payloads
from traces.messages import Answer, Aside, Entry, Failure, Instruction, Turn, UserMessage
from traces.payloads import Json, JsonObject
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.steps import result_fields
from traces.text import clip
from traces.vocabulary import CallStatus, ErrorType, RunStatus, StepKind, StopReason

_MAX_OPEN = 1_000  # an answer is not matched with a call from further back than this
_MAX_ASIDE = 40_000


class Transcript:
    def __init__(self, format: str) -> None:
        self.recording = Recording(source={"format": format})
        self._open: dict[int, str] = {}  # unanswered calls by number, with the provider's id

    def add(
        self, entry: Entry, at: datetime | None = None, since: datetime | None = None, **more: Json
    ) -> None:
        """`more` goes into the step's body."""
        step = RecordedStep(StepKind.NOTICE, {}, at=at, duration_ms=_between(since, at))
        match entry:
            case Instruction(text) if not self.recording.steps:
                self.recording.system = f"{self.recording.system}\n\n{text}".removeprefix("\n\n")
            case Instruction(text) | Aside(text):
                label = "System: " if isinstance(entry, Instruction) else ""
                step.body = {"text": clip(label + text, _MAX_ASIDE)}
                self.recording.add(step)
            case UserMessage(text):
                step.kind, step.body = StepKind.MESSAGE, {"text": text}
                self.recording.add(step)
            case Turn():
                step.kind, step.body = StepKind.TURN, {"text": "", "calls": []} | more
                self.recording.add(step)
                self._extend(entry)
            case Answer() if number := self._asker(entry):
                self.answer(number, entry, at, since)
            case Answer():
                self.add(Aside(f"A result without a call: {payloads.as_text(entry.value)}"), at)

    def continues_turn(self, entry: Entry) -> bool:
        """Join a piece of a turn to the piece just before it, if there is one."""
        steps = self.recording.steps
        if not isinstance(entry, Turn) or not steps or steps[-1].kind != StepKind.TURN:
            return False
        self._extend(entry)
        return True

    def answer(
        self, number: int, answer: Answer, at: datetime | None, since: datetime | None
    ) -> None:
        self._open.pop(number, None)
        body: JsonObject = {"status": CallStatus.FAILED if answer.failed else CallStatus.SUCCEEDED}
        said = payloads.as_text(answer.value) if answer.failed else ""
        if answer.failed:
            body |= {"error": Failure(ErrorType.TOOL_ERROR, said).to_json(), "verbatim": True}
        if not answer.failed or body["error"]["message"] != said:  # a long one is kept whole too
            body |= result_fields(answer.value)
        whole = answer.value if "excerpt" in body else None
        step = RecordedStep(StepKind.RESULT, body, number, at, _between(since, at), whole)
        self.recording.end_call(number, step)
        call = self.recording.calls[number - 1]
        call.attempts, call.started_at = 1, since

    def fail(self, message: str, at: datetime | None = None) -> None:
        self.recording.status = RunStatus.FAILED
        self.recording.stop_reason = StopReason.REPORTED_FAILED
        error = Failure(ErrorType.REPORTED_FAILED, message).to_json()
        self.recording.add(RecordedStep(StepKind.ERROR, {"error": error}, at=at))

    def finish(self) -> Recording:
        recording = self.recording
        turns = [(n, s.body) for n, s in enumerate(recording.steps, 1) if s.kind == StepKind.TURN]
        if recording.status == RunStatus.COMPLETED:
            answered = turns and not turns[-1][1]["calls"]
            recording.answer = turns[-1][0] if answered else None
            recording.stop_reason = StopReason.ANSWERED if answered else StopReason.END_OF_RECORDING
        for name in ("input_tokens", "output_tokens"):
            counted = sum(body.get(name) or 0 for _, body in turns)
            setattr(recording, name, getattr(recording, name) or counted)
        recording.model = recording.model or next((b.get("model", "") for _, b in turns), "")
        return recording

    def _extend(self, piece: Turn) -> None:
        """Opaque fields are left out: they were signed for another conversation than a replay's."""
        position, body = len(self.recording.steps), self.recording.steps[-1].body
        for key, text in (("text", piece.text), ("reasoning", piece.reasoning)):
            if text:
                body[key] = "\n\n".join(filter(None, [body.get(key), text]))
        for call in piece.calls:
            read = payloads.loads_or_text(call.arguments.strip() or "{}")
            made = RecordedCall(
                position, len(body["calls"]), call.name, {} if read is None else read
            )
            body["calls"].append({"name": call.name, "arguments": call.arguments, "id": call.id})
            self.recording.calls.append(made)
            self._open[len(self.recording.calls)] = call.id
            self._open.pop(len(self.recording.calls) - _MAX_OPEN, None)

    def _asker(self, answer: Answer) -> int | None:
        """The first fitting call of the latest turn that has one. Ids may repeat or be absent."""
        calls = self.recording.calls
        fitting = [n for n, given in self._open.items() if given and given == answer.id] or [
            number
            for number, given in self._open.items()
            if not (given and answer.id) and answer.name in ("", calls[number - 1].tool)
        ]
        return min(
            fitting,
            key=lambda n: (-calls[n - 1].turn, calls[n - 1].tool != answer.name, n),
            default=None,
        )


def _between(since: datetime | None, at: datetime | None) -> int | None:
    return max(0, round((at - since).total_seconds() * 1000)) if since and at else None
