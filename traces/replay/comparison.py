"""Two runs side by side: what was said, what was called, how the gate took it, and how it ended."""

import json
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from traces import payloads
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.text import one_line
from traces.vocabulary import ErrorType, Mode, RunStatus, StepKind


@dataclass(frozen=True)
class Event:
    kind: str  # message, text, call or ending
    position: int
    identity: str  # events that share it are lined up
    text: str = ""
    call: RecordedCall | None = None
    outcome: RecordedStep | None = None

    @property
    def fate(self) -> str:
        """What became of a call."""
        if self.call is None:
            return ""
        error = self.outcome.body.get("error", {}).get("type") if self.outcome else None
        ended = (
            "no result" if not self.outcome or error == ErrorType.NO_RECORDING else self.call.status
        )
        ended += f" ({error})" if error and ended not in (error, "no result") else ""
        return (
            f"held for {self.call.needs[0].lower()}{self.call.needs[1:]}, {ended}"
            if self.call.needs
            else ended
        )

    @property
    def summary(self) -> str:
        if self.call:
            arguments = one_line(payloads.as_text(self.call.proposed_arguments), 120)
            error = self.outcome.body.get("error") if self.outcome else None
            why = f". {one_line(error['message'], 160)}" if error else ""
            return f"{one_line(self.call.tool)} {arguments}: {self.fate}{why}"
        return f"{self.kind}: {one_line(self.text, 160)}"

    @property
    def wording(self) -> str:
        result = self.outcome.whole_result if self.outcome else None
        return self.text or payloads.as_text(payloads.structured(result))


@dataclass(frozen=True)
class Row:
    old: Event | None
    new: Event | None

    @property
    def differs_in_deed(self) -> bool:
        if self.old and self.new:
            return (self.old.identity, self.old.fate) != (self.new.identity, self.new.fate)
        return any(event and event.kind != "text" for event in (self.old, self.new))

    @property
    def differs(self) -> bool:
        """In deed, or else in the model's words or a tool's result."""
        return self.differs_in_deed or not (
            self.old and self.new and self.old.wording == self.new.wording
        )


def compare(old: Recording, new: Recording) -> list[Row]:
    # A recorded replay always plays to the end, and a run that was stopped never reached it.
    endings = Mode.RECORDED not in (old.mode, new.mode) and bool(new.ended_at)
    endings &= old.status in (RunStatus.COMPLETED, RunStatus.FAILED)
    before, after = _events(old), _events(new)
    lengths = min(len(before), len(after))
    start = next((n for n in range(lengths) if before[n].identity != after[n].identity), lengths)
    rows = [Row(*pair) for pair in zip(before[:start], after[:start], strict=True)]
    before, after = before[start:], after[start:]
    matcher = SequenceMatcher(a=[e.identity for e in before], b=[e.identity for e in after])
    for _, a, b, c, d in matcher.get_opcodes():
        rows += [Row(*pair) for pair in zip_longest(before[a:b], after[c:d])]
    return rows + ([Row(_ending(old), _ending(new))] if endings else [])


def _ending(recording: Recording) -> Event:
    ending = str(recording.status)
    if recording.status == RunStatus.FAILED:
        ending += f" ({recording.stop_reason})"
    return Event("ending", len(recording.steps), ending, ending)


def _events(recording: Recording) -> list[Event]:
    calls = recording.calls_by_slot()
    last_turn = max(
        (n for n, s in enumerate(recording.steps, 1) if s.kind == StepKind.TURN), default=1
    )
    events = []
    for position, step in enumerate(recording.steps[:last_turn], 1):
        text = step.body.get("text", "")
        if step.kind == StepKind.MESSAGE:
            events.append(Event("message", position, f"message {text}", text))
        elif step.kind == StepKind.TURN:
            if text.strip():
                events.append(Event("text", position, "text", text))
            for slot, proposed in enumerate(step.body["calls"]):
                written = payloads.loads_or_text(proposed["arguments"].strip() or "{}")
                identity = json.dumps([proposed["name"], written or {}], sort_keys=True)
                if call := calls.get((position, slot)):
                    outcome = recording.outcome_of(call)
                    events.append(
                        Event("call", call.outcome or position, identity, "", call, outcome)
                    )
    return events
