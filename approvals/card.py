"""Everything that one call's page shows, gathered for one reader."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse

from approvals import quorum
from approvals.models import Request
from traces.actors import Actor
from traces.models import Call, Run, Step
from traces.payloads import JsonObject
from traces.refusals import Forbidden
from traces.vocabulary import CallStatus, StepKind

_STEPS_BEFORE = 6


@dataclass
class Card:
    call: Call
    request: Request | None
    reader: Actor

    @property
    def run(self) -> Run:
        return self.call.run

    @property
    def url(self) -> str:
        page, row = ("request", self.request) if self.request else ("call", self.call)
        return reverse(page, args=[row.pk])

    @property
    def pending(self) -> bool:
        return self.request is not None and self.call.status == CallStatus.PENDING

    @cached_property
    def version(self) -> str:
        """Changes whenever something happens to the call."""
        return f"{self.call.status}-{self.call.steps.count()}"

    @property
    def declaration(self) -> JsonObject:
        return next((tool for tool in self.run.setup.tools if tool["name"] == self.call.tool), {})

    @property
    def parameters(self) -> JsonObject:
        return dict(self.declaration.get("parameters", {}))

    @cached_property
    def approvers(self) -> list[Actor]:
        return quorum.approvers(self.request) if self.request else []

    @property
    def needs(self) -> list[tuple[str, int, int]]:
        """Each quorum in words, with the approvals that it has and that it takes."""
        return [
            (
                demand.describe(self.call.risk),
                sum(quorum.counts(p, demand, self.run, self.call) for p in self.approvers),
                demand.approvals,
            )
            for demand in (self.request.quorums if self.request else ())
        ]

    @cached_property
    def cannot_reject(self) -> str:
        return self._objection(quorum.require_may_reject)

    @cached_property
    def cannot_approve(self) -> str:
        if any(person.id == self.reader.id for person in self.approvers):
            return "You have approved this call. It is waiting for someone else."
        return self._objection(quorum.require_may_approve)

    @cached_property
    def cannot_settle(self) -> str:
        try:
            quorum.require_may_settle(self.reader, self.call, self.request)
        except Forbidden as refusal:
            return str(refusal)
        return ""

    @property
    def decisions(self) -> list[Step]:
        return list(self.call.steps.filter(kind=StepKind.DECISION).order_by("position"))

    @property
    def earlier_verdicts(self) -> list[tuple[Step, bool]]:
        """Rejections and edits of this tool in this run, and whether this call repeats each."""
        verdicts = self.run.steps.filter(
            kind=StepKind.DECISION, call__tool=self.call.tool, call__number__lt=self.call.number
        )
        return [
            (
                step,
                self.call.arguments == step.body.get("before", step.call and step.call.arguments),
            )
            for step in verdicts.select_related("call").order_by("-position")[:20]
            if step.body["decision"] in ("reject", "edit")
        ][:3]

    @cached_property
    def last_message(self) -> Step | None:
        before = self.run.steps.filter(position__lt=self.call.turn.position)
        return before.filter(kind=StepKind.MESSAGE).order_by("position").last()

    @property
    def steps_before(self) -> list[Step]:
        steps = self.run.steps.filter(
            position__lte=self.call.turn.position, kind__in=[StepKind.TURN, StepKind.RESULT]
        )
        latest = steps.select_related("call").order_by("-position")[: 2 * _STEPS_BEFORE]
        telling = [step for step in latest if step.call or step.body["text"]]
        return telling[:_STEPS_BEFORE][::-1]

    @property
    def next_waiting(self) -> Request | None:
        others = Request.objects.visible_to(self.reader).pending().exclude(call=self.call)
        return others.order_by("created_at", "id").first()

    def _objection(self, require: Callable[[Actor, Request, Run], None]) -> str:
        assert self.request
        try:
            require(self.reader, self.request, self.run)
        except Forbidden as refusal:
            return str(refusal)
        return ""
