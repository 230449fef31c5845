"""What an adviser is shown: the request, and the run as it stood when people were asked.

It is one JSON document, so that no text in a run can pass itself off as another part of it.
"""

from dataclasses import dataclass

from django.db.models import Q

from traces import payloads, steps
from traces.models import REPORTED, Step
from traces.payloads import JsonObject
from traces.vocabulary import StepKind

_MAX_STEPS = 1_000
_TOLD = (StepKind.MESSAGE, StepKind.TURN, StepKind.RESULT, StepKind.DECISION)


@dataclass(frozen=True)
class Dossier:
    text: str
    positions: frozenset[int]  # These steps are in it.
    unread: int  # This many were left out or cut short.


def gather(asked: Step, room: int) -> Dossier:
    """The request is always whole. Steps fill what is left of `room` characters."""
    assert asked.call
    run, tool, asking = asked.run, asked.call.tool, asked.holding(steps.Asking)
    declared: JsonObject = next((each for each in run.setup.tools if each["name"] == tool), {})
    request = {"step": asked.position, "tool": tool, "arguments": asking.arguments}
    for name in ("risk", "preview", "review_note", "defaults", "cwd"):
        request[name] = getattr(asking, name)
    request |= {f"tool_{name}": declared.get(name) for name in ("description", "parameters")}
    document: JsonObject = {
        "agent": run.agent,
        "agent_instructions": run.setup.system,
        "context": run.context,
    }
    room -= len(payloads.dumps([document, request]))
    told, unread = _steps(asked, room)
    document |= {"steps_left_out_or_cut": unread, "steps": told, "request": request}
    positions = frozenset([asked.position, *(each["step"] for each in told if "step" in each)])
    return Dossier(payloads.as_text(document), positions, unread)


def _steps(asked: Step, room: int) -> tuple[list[JsonObject], int]:
    """Where room is short, the user's words go in first, and then the latest of the rest."""
    before = Q(position__lt=asked.position) | Q(position__gt=REPORTED, at__lte=asked.at)
    earlier = asked.run.steps.filter(before, kind__in=_TOLD).order_by(*asked.run.step_order)
    latest = list(earlier.select_related("call").reverse()[:_MAX_STEPS])
    kept, whole, longest = {}, 0, max(room // 4, 200)
    for step in sorted(latest, key=lambda step: step.kind != StepKind.MESSAGE):
        # A reported step has no number, since late spans may move it.
        name = {"reported_by_caller": True} if step.is_reported else {"step": step.position}
        told: JsonObject = name | _told(step)
        if is_cut := len(text := payloads.dumps(told)) > longest:
            told = {**name, "cut_short": text[:longest]}
        if (size := len(payloads.dumps(told))) <= room:
            kept[step] = told
            room, whole = room - size, whole + (not is_cut and not step.ending.is_cut)
    return [kept[step] for step in reversed(latest) if step in kept], earlier.count() - whole


def _told(step: Step) -> JsonObject:
    told: JsonObject = {"reported_by_caller": step.body.get("given")}
    match step.content:
        case steps.Message(text=text):
            told["user_said"] = text
        case steps.ModelTurn(text=text, calls=calls):
            told["agent_said"] = text
            told["agent_proposed"] = [{"tool": c.name, "arguments": c.arguments} for c in calls]
        case steps.Result() as result if step.call:
            told |= {"tool": step.call.tool, "arguments": step.call.arguments}
            told |= {"status": result.status, "error": result.error and result.error.message}
            told["result"] = payloads.structured(result.shown)
        case steps.Decision() as said if step.call:
            who = "the_end_user" if said.end_user else "a_person"
            told |= {"tool": step.call.tool, f"{who}_decided": said.decision}
            told["reported_by_caller"] = bool(said.end_user) or None
            told["reason"] = said.reason
    return {key: value for key, value in told.items() if value not in (None, "", [])}
