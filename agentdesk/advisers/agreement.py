"""How an adviser's verdicts compare with what people decided on the same revisions."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import QuerySet

from agentdesk.advisers.models import Consultation
from agentdesk.providers import prices
from approvals.models import RequestStatus
from traces.models import Call, Step
from traces.steps import Advice, Asking, Decision
from traces.vocabulary import AdviceVerdict, StepKind

LATEST = 1_000
APPROVED, OBJECTED, UNDECIDED = "approved", "objected", "undecided"
_AGREEING = {AdviceVerdict.CLEAR: APPROVED, AdviceVerdict.CONCERN: OBJECTED}


@dataclass(frozen=True)
class Case:
    call: Call
    asking: Asking
    advice: Advice
    people: str  # To reject a call or to edit it is to object.
    decision: Decision | None

    @property
    def agrees(self) -> bool | None:
        """None unless the adviser and people each took a side."""
        if self.people == UNDECIDED or self.advice.verdict not in _AGREEING:
            return None
        return _AGREEING[AdviceVerdict(self.advice.verdict)] == self.people


@dataclass(frozen=True)
class Agreement:
    cases: list[Case]
    waiting: int  # The adviser has yet to answer this many.

    def where(self, verdict: str, people: str) -> list[Case]:
        return [c for c in self.cases if (c.advice.verdict, c.people) == (verdict, people)]

    @property
    def agreed(self) -> list[Case]:
        return [case for case in self.cases if case.agrees]

    @property
    def disagreed(self) -> list[Case]:
        """Those that it cleared and people stopped come first, as they matter most."""
        found = [case for case in self.cases if case.agrees is False]
        return sorted(found, key=lambda case: case.people != OBJECTED)

    @property
    def cost(self) -> float | None:
        """None unless the cost of every reply is known."""
        costs = [c.advice.cost for c in self.cases if c.advice.input_tokens is not None]
        return prices.total(costs) if costs else None


def of(consultations: QuerySet[Consultation]) -> Agreement:
    answered = consultations.filter(due_at=None).order_by("-id")
    latest = list(answered.select_related("request__call", "asked", "step")[:LATEST])
    made = Step.objects.filter(call__in=[c.request.call_id for c in latest], kind=StepKind.DECISION)
    by_digest = defaultdict(list)
    for decision in (step.holding(Decision) for step in made.order_by("position")):
        if not decision.end_user:  # An end user says what they want, which is no review.
            by_digest[decision.digest].append(decision)
    cases = [_case(each, by_digest[each.asked.holding(Asking).digest]) for each in latest]
    return Agreement(cases, consultations.exclude(due_at=None).count())


def _case(consultation: Consultation, decisions: list[Decision]) -> Case:
    request, last = consultation.request, decisions[-1] if decisions else None
    people = UNDECIDED
    if last and last.decision != "approve":
        people = OBJECTED
    elif last and request.status == RequestStatus.APPROVED and not request.end_user:
        people = APPROVED
    assert consultation.advice
    return Case(request.call, consultation.asked.holding(Asking), consultation.advice, people, last)
