"""The conversation that a run's steps add up to: each call gets one result, in order."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from traces import desk_tools, masking, payloads, steps
from traces.messages import Conversation, Message, ProposedCall, ToolResult, UserMessage
from traces.models import Call, Run, Setup, statements
from traces.payloads import JsonObject
from traces.recording import UNRECORDED, Recording
from traces.text import clip
from traces.vocabulary import NEVER_RAN, WRITE_LEVELS, CallStatus, Risk, StepKind

# A row has a step's position, kind and body, and then the turn, slot, tool and risk of its call.
_Row = tuple[int, str, JsonObject, int | None, int | None, str | None, str | None]
_HEARD = (StepKind.MESSAGE, StepKind.TURN, StepKind.RESULT, StepKind.ERROR)
_MAX_QUOTED_ARGUMENTS = 4_000
_REMEMBERED_RUNS = 64
# For each run that this process has lately worked on, this has its messages up to a position.
_remembered: dict[str, tuple[int, tuple[Message, ...]]] = {}


class _Result(NamedTuple):
    content: steps.Result
    position: int = 0
    tool: str = ""  # This is not the model's own choice if a fallback took its place.
    risk: str = ""


_UNRECORDED = _Result(steps.Result(error=steps.Fault.of(UNRECORDED)))


def conversation(run: Run, *, before: int) -> Conversation:
    """The whole history before that position, however much of it the model was sent."""
    return Conversation(run.setup.system, run.setup.declarations, _messages(_rows(run, 0, before)))


def for_next_turn(run: Run) -> Conversation:
    """Every call has ended by now, so these messages are final, and later turns only add more."""
    position, known = _remembered.pop(run.id, (0, ()))
    messages = known + _messages(_rows(run, position, run.step_count + 1))
    if run.is_real:  # A dry replay may be played by a command, which never calls `forget_ended`.
        _remembered[run.id] = (run.step_count, messages)
    for oldest in list(_remembered)[:-_REMEMBERED_RUNS]:
        _remembered.pop(oldest, None)
    setup = setup_of(run.setup_id) if run.is_real else run.setup
    return Conversation(setup.system, setup.declarations, messages)


@lru_cache(maxsize=_REMEMBERED_RUNS)
def setup_of(checksum: str) -> Setup:
    with masking.lifted():  # What is remembered here is sent to models.
        return Setup.objects.get(pk=checksum)


def whole_result(run: Run, number: int) -> str | None:
    """The text of the run's result with this number, counted from 1 as the model heard them."""
    messages = _messages(_rows(run, 0, run.step_count + 1))
    for result in [each for each in messages if isinstance(each, ToolResult)][number - 1 : number]:
        if result.characters:
            return payloads.as_text(run.steps.get(position=result.position).whole_result)
        return result.text
    return None


def forget_ended() -> None:
    """Let go of the runs that have ended, since any process may erase those at any moment.

    Every worker does this every few seconds, and so does whoever erases a run.
    """
    setup_of.cache_clear()
    ended = Run.objects.filter(pk__in=list(_remembered)).exclude(ended_at=None)
    for run_id in ended.values_list("id", flat=True):
        _remembered.pop(run_id, None)


def conversation_in(recording: Recording) -> Conversation:
    rows: list[_Row] = []
    for position, step in enumerate(recording.steps, 1):
        call = recording.calls[step.call - 1] if step.call else None
        turn, slot = (call.turn, call.slot) if call else (None, None)
        tool, risk = (call.tool, call.risk) if call else ("", "")
        rows.append((position, step.kind, step.body, turn, slot, tool, risk))
    return Conversation(recording.system, tuple(recording.tools), _messages(rows))


def told(call: Call) -> ToolResult:
    """What a model hears of a call that has ended."""
    assert call.outcome
    proposed = call.turn.holding(steps.ModelTurn).calls[call.slot]
    return _tell(0, proposed, call.outcome.ending)


def _rows(run: Run, after: int, before: int) -> Iterable[_Row]:
    return statements.steps_with_calls(run.id, after, before, _HEARD)


def _messages(rows: Iterable[_Row]) -> tuple[Message, ...]:
    said: dict[int, UserMessage | steps.ModelTurn] = {}
    results: dict[tuple[int | None, int | None], _Result] = {}
    for position, kind, body, turn, slot, tool, risk in rows:
        match content := steps.read(kind, body):
            case steps.Result():  # Calls that took each other's place share a slot. The last wins.
                results[turn, slot] = _Result(content, position, tool or "", risk or "")
            case steps.ModelTurn():
                said[position] = content
            case steps.Message():
                said[position] = UserMessage(content.text)
            case steps.Error() if content.tell:
                said[position] = UserMessage(content.tell, by_the_desk=True)

    answered, last = {turn for turn, _ in results}, max(said, default=0)
    messages: list[Message] = []
    for position, each in said.items():
        messages.append(each if isinstance(each, UserMessage) else each.turn)
        if isinstance(each, steps.ModelTurn) and (position in answered or position < last):
            messages += [  # Only a recording from elsewhere goes on past a call without a result.
                _recapped(slot, call, results.get((position, slot), _UNRECORDED))
                for slot, call in enumerate(each.calls)
            ]
    return tuple(messages)


def _recapped(slot: int, call: ProposedCall, result: _Result) -> ToolResult:
    """Add to what the model hears all that `traces.window` needs in order to shorten it."""
    outcome, tool = result.content, result.tool or call.name
    is_question = tool == desk_tools.ASK.name and not result.risk
    # An imported call has no risk level, so it may have been a write.
    matters = is_question or (result.risk != Risk.L1 and not desk_tools.is_one(tool, result.risk))
    matters &= outcome.status != CallStatus.INVALID
    edited = outcome.edited_arguments
    arguments = call.arguments if edited is None else payloads.dumps(edited)
    ended = f"{outcome.status}, not run" if outcome.status in NEVER_RAN else outcome.status
    if is_question and not outcome.error:
        ended = f"a person answered {payloads.dumps(outcome.shown)}"
    return replace(
        _tell(slot, call, outcome),
        position=result.position,
        characters=outcome.characters or 0,
        recap=f"{clip(tool, 80)}({clip(arguments, 300 if matters else 80)}): {ended}",
        must_recap=matters or tool != call.name,
        wrote=result.risk in WRITE_LEVELS and outcome.status not in NEVER_RAN,
    )


def _tell(slot: int, call: ProposedCall, outcome: steps.Outcome) -> ToolResult:
    notes: JsonObject = {"recovery": outcome.recovery} if outcome.recovery else {}
    if outcome.edited_arguments is not None:
        notes["note"] = "A person edited the arguments of this call while reviewing it."
        notes["edited_arguments"] = outcome.edited_arguments
    if outcome.error is None:
        result = {"result": outcome.shown} | notes if notes else outcome.shown
        return ToolResult(slot, payloads.as_text(result))
    if outcome.verbatim:
        return ToolResult(slot, payloads.as_text(outcome.shown or outcome.error.message), True)
    received = payloads.loads_or_text(clip(call.arguments, _MAX_QUOTED_ARGUMENTS))
    error = vars(outcome.error) | {"tool": call.name, "arguments": received}
    return ToolResult(slot, payloads.as_text({"error": error} | notes), is_error=True)
