"""Two runs side by side: what was said, what was called, how the gate took it, and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from traces import payloads
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.steps import Fault, Message, ModelTurn
from traces.text import one_line
from traces.vocabulary import ErrorType, Mode, RunStatus


@dataclass(frozen=True)
class Event:
    kind: str  # The kinds are message, text, call and ending.
    position: int
    identity: str  # Events with the same identity are lined up.
    text: str = ""
    call: RecordedCall | None = None
    outcome: RecordedStep | None = None

    @property
    def error(self) -> Fault | None:
        return self.outcome.ending.error if self.outcome else None

    @property
    def fate(self) -> str:
        if self.call is None:
            return ""
        error, needs, ended = self.error and self.error.type, self.call.needs, str(self.call.status)
        if not self.outcome or error == ErrorType.NO_RECORDING:
            ended = "no result"
        elif error and error != ended:
            ended += f" ({error})"
        return f"held for {needs[0].lower()}{needs[1:]}, {ended}" if needs else ended

    @property
    def summary(self) -> str:
        if self.call:
            arguments = one_line(payloads.as_text(self.call.proposed_arguments), 120)
            why = f". {one_line(self.error.message, 160)}" if self.error else ""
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
        """This also counts a difference in the model's words or in a tool's result."""
        return self.differs_in_deed or not (
            self.old and self.new and self.old.wording == self.new.wording
        )


def compare(old: Recording, new: Recording) -> list[Row]:
    # A recorded replay always plays to the end, and a run that was stopped never reached it.
    endings = Mode.RECORDED not in (old.mode, new.mode) and bool(new.ended_at)
    endings &= old.status in (RunStatus.COMPLETED, RunStatus.FAILED)
    before, after = list(_events(old)), list(_events(new))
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


def _events(recording: Recording) -> Iterator[Event]:
    calls, last_turn = recording.calls_by_slot(), max(recording.contents(ModelTurn), default=1)
    for position, step in enumerate(recording.steps[:last_turn], 1):
        content = step.content
        if isinstance(content, Message):
            yield Event("message", position, f"message {content.text}", content.text)
        elif isinstance(content, ModelTurn):
            if content.text.strip():
                yield Event("text", position, "text", content.text)
            for slot, proposed in enumerate(content.calls):
                written = payloads.loads_or_text(proposed.arguments.strip() or "{}")
                identity = payloads.canonical([proposed.name, written or {}])
                if call := calls.get((position, slot)):
                    outcome = recording.outcome_of(call)
                    yield Event("call", call.outcome or position, identity, "", call, outcome)
