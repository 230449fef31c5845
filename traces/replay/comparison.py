"""Two runs side by side: what was said, what was proposed, what really ran, and how it ended."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

from traces import payloads
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.replay import diff
from traces.steps import Fault, Message, ModelTurn
from traces.text import one_line
from traces.vocabulary import NEVER_RAN, REAL_MODES, ErrorType, Mode, RunStatus


@dataclass(frozen=True)
class Event:
    kind: str  # The kinds are message, text, call and ending.
    position: int
    identity: str  # Events with the same identity are lined up.
    text: str = ""
    call: RecordedCall | None = None
    outcome: RecordedStep | None = None
    # These are the fallbacks and the help that took the call's place. Only a run that really made
    # the call has them on record, so a copied or replayed call has None.
    stand_ins: tuple[RecordedCall, ...] | None = None

    @property
    def then(self) -> list[str]:
        return [
            "a person helped"
            if each.is_the_desks
            else f"{each.tool} {payloads.dumps(payloads.ordered(each.arguments))}"
            for each in self.stand_ins or ()
        ]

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
        if self.outcome and self.outcome.ending.sandbox:
            ended += " in its sandbox"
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
    true: "Row | None" = None  # Where the events are masked, this row says whether they differ.

    @property
    def ran(self) -> tuple[str, str] | None:
        """What each run really did, if they made the same proposal and did different things."""
        old, new = self.old, self.new
        if not (old and new and old.call and new.call) or old.identity != new.identity:
            return None
        before, after = [], []
        if changes := _changes(old.call, new.call):
            before.append(f"with {_given({each.name: each.before for each in changes})}")
            after.append(f"with {_given({each.name: each.after for each in changes})}")
        if old.stand_ins is not None and new.stand_ins is not None:
            if old.call.cwd != new.call.cwd:
                before.append(f"in {old.call.cwd or 'no named folder'}")
                after.append(f"in {new.call.cwd or 'no named folder'}")
            if old.then != new.then:
                before.append(f"then {', '.join(old.then) or 'nothing else'}")
                after.append(f"then {', '.join(new.then) or 'nothing else'}")
        return ("; ".join(before), "; ".join(after)) if before else None

    @property
    def summaries(self) -> list[str | None]:
        """Each side in one line, or None where that run has nothing."""
        notes = [f" ({one_line(each, 300)})" for each in self.ran] if self.ran else ["", ""]
        sides = zip((self.old, self.new), notes, strict=True)
        return [event.summary + note if event else None for event, note in sides]

    @property
    def differs_in_deed(self) -> bool:
        if self.true:
            return self.true.differs_in_deed
        if self.old and self.new:
            is_alike = (self.old.identity, self.old.fate) == (self.new.identity, self.new.fate)
            return not is_alike or self.ran is not None
        return any(event and event.kind != "text" for event in (self.old, self.new))

    @property
    def differs(self) -> bool:
        """This also counts a difference in the model's words or in a tool's result."""
        if self.true:
            return self.true.differs
        return self.differs_in_deed or not (
            self.old and self.new and self.old.wording == self.new.wording
        )


def shown_as(rows: list[Row], old: Recording, new: Recording) -> list[Row]:
    """Give the rows the events of these two recordings, which are the masked ones."""

    def shown(true: Event | None, events: Iterator[Event]) -> Event | None:
        return next(events, None) if true and true.kind != "ending" else true

    before, after = _events(old), _events(new)
    rows = [Row(shown(row.old, before), shown(row.new, after), row) for row in rows]
    return [row for row in rows if row.old or row.new]  # A run may have gone on meanwhile.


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


def _changes(old: RecordedCall, new: RecordedCall) -> list[diff.Change]:
    """How edits, repairs and defaults made two calls differ that were proposed alike.

    A call without a risk level met no gate, so only an edit shows that it ran as something else.
    """
    is_known = (old.risk and new.risk) or (old.before_edits, new.before_edits) != (None, None)
    if not is_known or old.status in NEVER_RAN or new.status in NEVER_RAN:
        return []
    if not (isinstance(old.arguments, dict) and isinstance(new.arguments, dict)):
        return []
    return diff.changes(payloads.ordered(old.arguments), payloads.ordered(new.arguments))


def _given(values: dict[str, str]) -> str:
    return ", ".join(f"{name} = {text}" if text else f"no {name}" for name, text in values.items())


def _ending(recording: Recording) -> Event:
    ending = str(recording.status)
    if recording.has_diverged:
        ending = "took another path (diverged)"
    elif recording.status == RunStatus.FAILED:
        ending += f" ({recording.stop_reason})"
    return Event("ending", len(recording.steps), ending, ending)


def _events(recording: Recording) -> Iterator[Event]:
    calls, last_turn = recording.calls_by_slot(), max(recording.contents(ModelTurn), default=1)
    stand_ins = defaultdict(list)
    for each in recording.calls:
        own = calls[each.turn, each.slot]
        if each.tool != own.tool and each.status not in NEVER_RAN:
            stand_ins[each.turn, each.slot].append(each)
    for position, step in enumerate(recording.steps[:last_turn], 1):
        is_real = recording.first_mode in REAL_MODES and position > recording.inherited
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
                    then = tuple(stand_ins[position, slot]) if is_real else None
                    yield Event("call", call.outcome or position, identity, "", call, outcome, then)
