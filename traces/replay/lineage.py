"""Where a replay parts from its origin, and what it takes along."""

from collections.abc import Sequence
from dataclasses import replace

from traces.models import Run
from traces.payloads import JsonObject
from traces.recording import UNRECORDED, RecordedCall, RecordedStep, Recording
from traces.refusals import Invalid
from traces.steps import Error, Message, ModelTurn, Result
from traces.vocabulary import CallStatus, StepKind


def position_of(run: Run, step: str | None) -> int:
    """A step is named by its id, or by its position alone. 0 is the start."""
    number = (step or "0").removeprefix(f"{run.id}-")
    if "-" in number and (found := run.steps.at(number)):
        number = str(found.position)
    if not (number.isdecimal() and len(number) < 10 and int(number) <= run.step_count):
        raise Invalid(f"The run has no such step. They go from {run.id}-1 to -{run.step_count}.")
    return int(number)


def fork_point(old: Recording, position: int) -> int:
    """The first position that is not copied. A fork starts at a turn's boundary.

    A step that belongs to a turn stands for that turn. Any other stands for the next turn,
    or for the last one if the run went no further.
    """
    messages = old.contents(Message)
    turns = {at: turn for at, turn in old.contents(ModelTurn).items() if not turn.given}
    if not messages:
        return 1
    if position and (number := old.steps[position - 1].call):
        position = old.calls[number - 1].turn
    last = max([*messages, *turns])
    end = last if last in turns and not turns[last].calls else len(old.steps) + 1
    earliest = max(position, min(messages))
    return next((turn for turn in turns if turn >= earliest), end)


def history_before(old: Recording, point: int) -> Recording:
    """What the model had heard before `point`. Requests and decisions are left behind."""
    new = Recording(agent=old.agent, context=old.context, system=old.system, tools=old.tools)
    calls, turns = old.calls_by_slot(), old.contents(ModelTurn)
    unrecorded = RecordedStep.of(Result.of(CallStatus.CANCELLED, UNRECORDED))
    for position, step in enumerate(old.steps[: point - 1], 1):
        is_correction = isinstance(content := step.content, Error) and content.tell
        if step.kind not in (StepKind.MESSAGE, StepKind.TURN) and not is_correction:
            continue
        turn = new.add(RecordedStep(step.kind, step.body))
        for slot in range(len(turns[position].calls) if position in turns else 0):
            if call := calls.get((position, slot)):
                new.calls.append(
                    replace(call, id="", turn=turn, follows=None, attempts=0, started_at=None)
                )
                outcome = old.outcome_of(call) or unrecorded
                result = RecordedStep(StepKind.RESULT, outcome.body, attachment=outcome.attachment)
                new.end_call(len(new.calls), result)
    return new


def splice(
    old: Recording, heard: int, turn: JsonObject, matches: Sequence[RecordedCall | None]
) -> Recording:
    """Make a recording of one new turn, whose calls each go as their match went in `old`.

    Its requesters are the people who had written the first `heard` messages.
    """
    messages = list(old.contents(Message))
    requesters = list(old.requesters_at(max(messages[:heard], default=0)))
    steps = [RecordedStep(StepKind.TURN, turn)]
    new = replace(old, steps=steps, calls=[], inherited=0, requesters=requesters)
    proposals = steps[0].holding(ModelTurn).calls
    for slot, (proposed, match) in enumerate(zip(proposals, matches, strict=True)):
        if match is None:
            new.calls.append(RecordedCall(1, slot, proposed.name, {}, CallStatus.PENDING))
            continue
        place = [
            n for n, c in enumerate(old.calls, 1) if (c.turn, c.slot) == (match.turn, match.slot)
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


def next_messages(old: Recording, heard: int, after_turns: int | None) -> list[str]:
    """The user's messages after the first `heard`, up to the turn in which the model heard them.

    With `after_turns`, there are none unless they came in mid-work, after just so many turns.
    """
    messages, turns = old.contents(Message), old.contents(ModelTurn)
    if not (later := list(messages)[heard:]):
        return []
    began = max(list(messages)[:heard], default=0)
    between = [turn for at, turn in turns.items() if began < at < later[0]]
    if after_turns and not (len(between) == after_turns and between[-1].calls):
        return []
    answered_at = next((at for at in turns if at > later[0]), 0)
    return [messages[at].text for at in later if at < answered_at]


def descendants(run: Run) -> list[Run]:
    found, level = [], [run]
    while level := list(Run.objects.filter(origin__in=level).order_by("created_at")):
        found += level
    return found


def family(run: Run) -> list[Run]:
    while run.origin:
        run = run.origin
    return [run, *descendants(run)]
