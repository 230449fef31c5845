"""The conversation that a run's steps add up to: each call gets one result, in order."""

from traces import payloads
from traces.messages import Conversation, Message, ProposedCall, ToolResult, Turn, UserMessage
from traces.models import Run
from traces.payloads import JsonObject
from traces.text import clip
from traces.vocabulary import StepKind

_MAX_QUOTED_ARGUMENTS = 4_000


def conversation(run: Run) -> Conversation:
    steps = run.steps.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN, StepKind.RESULT])
    rows = list(
        steps.order_by("position").values_list("id", "kind", "body", "call__turn", "call__slot")
    )
    # A call that was asked afresh shares its slot with the first one; the last result stands.
    results = {(turn, slot): body for _, kind, body, turn, slot in rows if kind == StepKind.RESULT}

    messages: list[Message] = []
    for step_id, kind, body, _, _ in rows:
        if kind == StepKind.MESSAGE:
            messages.append(UserMessage(body["text"]))
        elif kind == StepKind.TURN:
            turn = Turn.from_json(body)
            messages.append(turn)
            messages += [
                _tell(slot, call, results[step_id, slot])
                for slot, call in enumerate(turn.calls)
                if (step_id, slot) in results
            ]
    return Conversation(run.setup.system, run.setup.declarations, tuple(messages))


def _tell(slot: int, call: ProposedCall, body: JsonObject) -> ToolResult:
    edit = {}
    if "edited_arguments" in body:
        edit = {
            "note": "A person edited the arguments of this call while reviewing it.",
            "edited_arguments": body["edited_arguments"],
        }
    if "error" in body:
        received = payloads.loads_or_text(clip(call.arguments, _MAX_QUOTED_ARGUMENTS))
        error = body["error"] | {"tool": call.name, "arguments": received}
        return ToolResult(slot, payloads.as_text({"error": error} | edit), is_error=True)
    result = body["excerpt"] if "excerpt" in body else body["result"]
    return ToolResult(slot, payloads.as_text({"result": result} | edit if edit else result))
