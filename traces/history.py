"""The conversation that a run's steps add up to: each call gets one result, in order."""

from collections.abc import Sequence

from traces import payloads
from traces.messages import Conversation, Message, ProposedCall, ToolResult, Turn, UserMessage
from traces.models import Call, Run, Step, setup_by_hash
from traces.payloads import JsonObject
from traces.prepared import Prepared
from traces.recording import UNRECORDED, Recording
from traces.text import clip
from traces.vocabulary import StepKind

# A step's position, kind and body, and the turn and slot of its call.
_Row = tuple[int, str, JsonObject, int | None, int | None]
_MAX_QUOTED_ARGUMENTS = 4_000
_UNRECORDED = {"error": UNRECORDED.to_json()}
_REMEMBERED_RUNS = 64
_remembered: dict[str, tuple[int, tuple[Message, ...]]] = {}  # by run, up to a position
_rows = Prepared(
    lambda run, after, before: (
        Step.objects.filter(run=run, position__gt=after, position__lt=before)
        .filter(kind__in=[StepKind.MESSAGE, StepKind.TURN, StepKind.RESULT, StepKind.ERROR])
        .order_by("position")
        .values_list("position", "kind", "body", "call__turn__position", "call__slot")
    )
)


def conversation(run: Run, *, before: int) -> Conversation:
    """What the model was sent for the turn at that position."""
    return Conversation(
        run.setup.system, run.setup.declarations, _messages(_rows(run.id, 0, before))
    )


def for_next_turn(run: Run) -> Conversation:
    """Every call has ended by now, so what it gives is final, and the next turn only adds to it."""
    position, known = _remembered.pop(run.id, (0, ()))
    messages = known + _messages(_rows(run.id, position, run.step_count + 1))
    if run.is_real:  # A dry replay may be played by a command, which never calls `forget_ended`.
        _remembered[run.id] = (run.step_count, messages)
    for oldest in list(_remembered)[:-_REMEMBERED_RUNS]:
        _remembered.pop(oldest, None)
    (run.setup,) = setup_by_hash(run.setup_id)
    return Conversation(run.setup.system, run.setup.declarations, messages)


def forget_ended() -> None:
    """Let go of the runs that have ended, since any process may erase those at any moment.

    Every worker does this every few seconds, and so does whoever erases a run.
    """
    ended = Run.objects.filter(pk__in=list(_remembered)).exclude(ended_at=None)
    for run_id in ended.values_list("id", flat=True):
        _remembered.pop(run_id, None)


def conversation_in(recording: Recording) -> Conversation:
    rows: list[_Row] = []
    for position, step in enumerate(recording.steps, 1):
        call = recording.calls[step.call - 1] if step.call else None
        turn, slot = (call.turn, call.slot) if call else (None, None)
        rows.append((position, step.kind, step.body, turn, slot))
    return Conversation(recording.system, tuple(recording.tools), _messages(rows))


def _messages(rows: Sequence[_Row]) -> tuple[Message, ...]:
    # A call that was asked afresh shares its slot with the first one; the last result stands.
    results = {(turn, slot): body for _, kind, body, turn, slot in rows if kind == StepKind.RESULT}
    answered = {turn for turn, _ in results}
    said = [
        row[:3] for row in rows if row[1] in (StepKind.MESSAGE, StepKind.TURN) or "tell" in row[2]
    ]
    messages: list[Message] = []
    for position, kind, body in said:
        if kind != StepKind.TURN:
            messages.append(UserMessage(body.get("tell") or body.get("text", "")))
            continue
        messages.append(turn := Turn.from_json(body))
        messages += [  # only a recording from elsewhere goes on past a call without a result
            _tell(slot, call, results.get((position, slot), _UNRECORDED))
            for slot, call in enumerate(turn.calls)
            if position in answered or position < said[-1][0]
        ]
    return tuple(messages)


def told(call: Call) -> ToolResult:
    """What a model hears of a call that has ended."""
    assert call.outcome
    return _tell(0, Turn.from_json(call.turn.body).calls[call.slot], call.outcome.body)


def _tell(slot: int, call: ProposedCall, body: JsonObject) -> ToolResult:
    notes = {"recovery": body["recovery"]} if "recovery" in body else {}
    if "edited_arguments" in body:
        notes |= {
            "note": "A person edited the arguments of this call while reviewing it.",
            "edited_arguments": body["edited_arguments"],
        }
    if "error" in body and body.get("verbatim"):  # as a recording says that the model heard it
        whole = body.get("excerpt") or body.get("result") or body["error"]["message"]
        return ToolResult(slot, payloads.as_text(whole), is_error=True)
    if "error" in body:
        received = payloads.loads_or_text(clip(call.arguments, _MAX_QUOTED_ARGUMENTS))
        error = body["error"] | {"tool": call.name, "arguments": received}
        return ToolResult(slot, payloads.as_text({"error": error} | notes), is_error=True)
    result = body["excerpt"] if "excerpt" in body else body["result"]
    return ToolResult(slot, payloads.as_text({"result": result} | notes if notes else result))
