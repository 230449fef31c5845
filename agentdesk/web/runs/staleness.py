"""A run's form says how many steps its page had, so that it cannot undo what came after them."""

from django.db.models import Q

from agentdesk.web.access import PageRequest
from traces.models import Run
from traces.refusals import Conflict
from traces.vocabulary import StepKind

MESSAGES, REVIEWS = Q(kind=StepKind.MESSAGE), Q(kind=StepKind.REVIEW)
DECISIONS_ON_OPEN_CALLS = Q(kind=StepKind.DECISION, call__ended_at=None)
_DEEDS: dict[str, str] = {
    StepKind.MESSAGE: "wrote to this run",
    StepKind.REVIEW: "reviewed this run",
    StepKind.DECISION: "decided a call of this run",
}


def require_seen(request: PageRequest, run: Run, at_stake: Q) -> None:
    """Refuse the form if someone else has added such a step since its page was made."""
    seen = request.POST.get("seen", "")[:9]
    if not seen.isdecimal():
        return
    for step in run.steps.filter(at_stake, position__gt=int(seen)).order_by("-position"):
        if (person := step.body.get("by", "Someone")) != request.actor.name:
            raise Conflict(
                f"{person} {_DEEDS[step.kind]} after you opened the page, so nothing was changed. "
                f"Read step {step.position}, and try again if you still mean to."
            )
