"""A run's form says how many steps its page had, so that it cannot undo what came after them."""

from django.db.models import Q

from agentdesk.web.forms import Form, Number
from traces.models import REPORTED, Run
from traces.refusals import Conflict
from traces.vocabulary import StepKind

MESSAGES, REVIEWS = Q(kind=StepKind.MESSAGE), Q(kind=StepKind.REVIEW)
DECISIONS_ON_OPEN_CALLS = Q(kind=StepKind.DECISION, call__ended_at=None)
_DEEDS: dict[str, str] = {
    StepKind.MESSAGE: "wrote to this run",
    StepKind.REVIEW: "reviewed this run",
    StepKind.DECISION: "decided a call of this run",
}


class RunForm(Form):
    seen = Number()

    def require_seen(self, run: Run, at_stake: Q) -> None:
        """Refuse the form if someone else has added a step at stake since its page was made."""
        if (seen := self.cleaned()["seen"]) is None:
            return
        since = run.steps.filter(at_stake, position__gt=seen, position__lt=REPORTED)
        for step in since.order_by("-position"):
            if (person := step.content.by or "Someone") != self.request.actor.name:
                raise Conflict(
                    f"{person} {_DEEDS[step.kind]} after you opened the page, so nothing was "
                    f"changed. Read step {step.position}, and try again if you still mean to."
                )
