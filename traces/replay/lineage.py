"""Where a replay parts from its origin, and what it takes along."""

from collections.abc import Sequence
from dataclasses import replace

from traces.models import Run
from traces.payloads import JsonObject
from traces.recording import UNRECORDED, RecordedCall, RecordedStep, Recording, outcome_body
from traces.refusals import Invalid
from traces.vocabulary import CallStatus, StepKind


def position_of(run: Run, step: str | None) -> int:
    """A step is named by its id, or by its position alone. 0 is the start."""
    number = (step or "0").removeprefix(f"{run.id}-")
    if not (number.isdecimal() and len(number) < 10 and int(number) <= run.step_count):
        raise Invalid(f"The run has no such step. They go from {run.id}-1 to -{run.step_count}.")
    return int(number)


def fork_point(old: Recording, position: int) -> int:
    """The first position that is not copied. A fork starts at a turn's boundary.

    A step that belongs to a turn stands for that turn. Any other stands for the next turn,
    or for the last one if the run went no further.
    """
    kinds = [step.kind for step in old.steps]
    if StepKind.MESSAGE not in kinds:
        return 1
    first_message = kinds.index(StepKind.MESSAGE) + 1
    if position and (number := old.steps[position - 1].call):
        position = old.calls[number - 1].turn
    turns = [n for n, kind in enumerate(kinds, 1) if kind == StepKind.TURN and n > first_message]
    said = max(n for n, kind in enumerate(kinds, 1) if kind in (StepKind.MESSAGE, StepKind.TURN))
    ends_in_answer = kinds[said - 1] == StepKind.TURN and not old.steps[said - 1].body["calls"]
    end = said if ends_in_answer and turns else len(kinds) + 1
    return next((turn for turn in turns if turn >= position), end)


def history_before(old: Recording, point: int) -> Recording:
    """What the model had heard by then. Requests and decisions are left behind."""
    new = Recording(agent=old.agent, context=old.context, system=old.system, tools=old.tools)
    calls = old.calls_by_slot()
    for position, step in enumerate(old.steps[: point - 1], 1):
        if step.kind not in (StepKind.MESSAGE, StepKind.TURN):
            continue
        turn = new.add(RecordedStep(step.kind, step.body))
        for slot in range(len(step.body["calls"]) if step.kind == StepKind.TURN else 0):
            if call := calls.get((position, slot)):
                outcome = old.outcome_of(call)
                body = outcome.body if outcome else outcome_body(CallStatus.CANCELLED, UNRECORDED)
                new.calls.append(
                    replace(call, id="", turn=turn, follows=None, attempts=0, started_at=None)
                )
                whole = outcome.attachment if outcome else None
                new.end_call(len(new.calls), RecordedStep(StepKind.RESULT, body, attachment=whole))
    return new


def splice(
    old: Recording, heard: int, turn: JsonObject, twins: Sequence[RecordedCall | None]
) -> Recording:
    """A recording of one turn that never was, whose calls go one by one as their twins in `old`.

    Its requesters are those who had written the first `heard` messages.
    """
    messages = [n for n, step in enumerate(old.steps, 1) if step.kind == StepKind.MESSAGE]
    requesters = list(old.requesters_at(max(messages[:heard], default=0)))
    steps = [RecordedStep(StepKind.TURN, turn)]
    new = replace(old, steps=steps, calls=[], inherited=0, requesters=requesters)
    for slot, (proposed, twin) in enumerate(zip(turn["calls"], twins, strict=True)):
        if twin is None:
            new.calls.append(RecordedCall(1, slot, proposed["name"], {}, CallStatus.PENDING))
            continue
        place = [
            n for n, c in enumerate(old.calls, 1) if (c.turn, c.slot) == (twin.turn, twin.slot)
        ]
        numbers = {number: len(new.calls) + count for count, number in enumerate(place, 1)}
        positions = {
            position: new.add(replace(step, call=numbers[step.call], at=None))
            for position, step in enumerate(old.steps, 1)
            if step.call in numbers
        }
        for call in (old.calls[number - 1] for number in place):
            follows, outcome = numbers.get(call.follows or 0), positions.get(call.outcome or 0)
            moved = replace(call, turn=1, slot=slot, follows=follows, outcome=outcome)
            new.calls.append(replace(moved, started_at=None))
    return new


def next_message(old: Recording, heard: int) -> str | None:
    """The user's message after the first `heard`, if the model went on to answer it."""
    said = [step for step in old.steps if step.kind in (StepKind.MESSAGE, StepKind.TURN)]
    while said and said[-1].kind == StepKind.MESSAGE:
        said.pop()
    messages = [str(step.body["text"]) for step in said if step.kind == StepKind.MESSAGE]
    return next(iter(messages[heard:]), None)


def descendants(run: Run) -> list[Run]:
    """Its replays, and theirs."""
    found, level = [], [run]
    while level := list(Run.objects.filter(origin__in=level).order_by("created_at")):
        found += level
    return found


def family(run: Run) -> list[Run]:
    """The run that it all began with, and every replay that came of that."""
    while run.origin:
        run = run.origin
    return [run, *descendants(run)]
