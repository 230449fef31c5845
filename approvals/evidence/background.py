"""What a call's run had said, read and done by the time of the call."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from django.db.models import Q

from approvals.evidence import provenance, records
from approvals.evidence.layout import Layout
from approvals.evidence.provenance import Origin
from approvals.evidence.records import Record
from traces import masking, payloads
from traces.models import REPORTED, Call, Step
from traces.models.call import WRITES
from traces.steps import Message, ModelTurn
from traces.vocabulary import NEVER_RAN, OPEN, CallStatus, Risk, StepKind

MAX_STEPS, _MAX_WRITES = 500, 50


@dataclass(frozen=True)
class Exchange:
    """The user's latest message, with what the agent said just before it and since."""

    proposal: Step | None
    answer: Step | None
    since: list[Step]


@dataclass
class Background:
    call: Call
    layout: Layout  # This knows the units of the call's arguments.

    @property
    def _before(self) -> Q:
        """Select the steps before the call. Its agent waits, so all reported steps are earlier."""
        return Q(position__lte=self.call.turn.position) | Q(position__gt=REPORTED)

    @cached_property
    def earlier(self) -> list[Step]:
        """The latest steps that the model had heard or written, latest first.

        Steps that spans report have a limit of their own, so they push none of the gate's out.
        """
        run, kinds = self.call.run, [StepKind.MESSAGE, StepKind.TURN, StepKind.RESULT]
        steps = run.steps.filter(self._before, kind__in=kinds).select_related("call")
        steps = steps.order_by("-position")
        own = list(steps.filter(position__lt=REPORTED)[:MAX_STEPS])
        if not run.is_joined:
            return own
        reported = steps.filter(position__gt=REPORTED)[:MAX_STEPS]
        return sorted([*own, *reported], key=attrgetter(*run.step_order), reverse=True)

    @property
    def is_whole(self) -> bool:
        return len(self.earlier) < MAX_STEPS

    @cached_property
    def conversation(self) -> list[Step]:
        """What the user and the agent said. The user's first and last words are always in it."""
        said = [step for step in reversed(self.earlier) if _text(step).strip()]
        if any(step.kind == StepKind.MESSAGE and not step.is_reported for step in said):
            said = [step for step in said if not step.is_reported]  # Its caller has sent them.
        if not self.is_whole:
            own = self.call.run.steps.filter(self._before, kind=StepKind.MESSAGE)
            own = own.order_by("position")
            ends = dict.fromkeys([own.first(), own.last()])
            said = [step for step in ends if step and step not in said] + said
        return said

    @property
    def messages(self) -> list[Step]:
        return [step for step in self.conversation if step.kind == StepKind.MESSAGE]

    @cached_property
    def exchange(self) -> Exchange:
        if not self.messages:
            return Exchange(None, None, self.conversation)
        at = self.conversation.index(answer := self.messages[-1])
        before = self.conversation[at - 1] if at else None
        proposal = before if before and before.kind == StepKind.TURN else None
        return Exchange(proposal, answer, self.conversation[at + 1 :])

    @cached_property
    def reads(self) -> list[Step]:
        """The latest result of each different read, latest first. The gate's come before spans'."""
        found: dict[str, Step] = {}
        for step in sorted(self.earlier, key=attrgetter("is_reported")):
            if (call := step.call) and (call.risk == Risk.L1 or call.is_reported):
                key = payloads.canonical([call.tool, call.arguments, call.is_reported])
                found.setdefault(key, step)
        return list(found.values())

    @cached_property
    def other_writes(self) -> list[Call]:
        """The run's other writes, in order, whatever became of them."""
        others = self.call.run.calls.filter(WRITES).exclude(pk=self.call.pk)
        return list(others.select_related("outcome").order_by("-number")[:_MAX_WRITES])[::-1]

    @property
    def has_all_writes(self) -> bool:
        return len(self.other_writes) < _MAX_WRITES

    @property
    def writes_that_ran(self) -> list[Call]:
        return [c for c in self.other_writes if c.status not in (*NEVER_RAN, *OPEN) or c.attempts]

    @property
    def setback(self) -> Call | None:
        """An earlier call that gave an error: one with these arguments, or the tool's last."""
        ran = [each for each in self.writes_that_ran if each.tool == self.call.tool]
        same = [each for each in ran if each.arguments == self.call.arguments]
        return next(filter(_complained, [*same[-1:], *ran[-1:]]), None)

    @cached_property
    def records(self) -> list[Record]:
        ran = self.writes_that_ran
        effective = [each for each in ran if each.broke_midway or not _complained(each)]
        last = self.exchange
        said = " ".join(_text(step) for step in (last.proposal, last.answer, *last.since) if step)
        reads = [step for step in self.reads if not step.ending.complaint]
        # Spans may add records beside those that the gate saw, but never take their place.
        return [
            record
            for _, alike in groupby(reads, key=attrgetter("is_reported"))
            for record in records.pointed_to(self.call, list(alike), effective, said)
        ]

    @property
    def other_reads(self) -> list[Step]:
        shown = [record.step for record in self.records if not record.path]
        return [step for step in self.reads if step not in shown]

    @cached_property
    def origins(self) -> list[Origin]:
        """True values are traced, since an account that was swapped keeps the same mask."""
        if self.call.is_the_desks:
            return []
        if not (mask := masking.current()):
            return provenance.trace(self.call, self.earlier, self.layout)
        true = replace(self, call=masking.true(self.call))
        steps = {step.pk: step for step in self.earlier}
        with masking.lifted():
            found = true.origins
        return [
            replace(
                each,
                name=mask.text(each.name),
                value=each.value if each.kind == "unchecked" else mask.at(each.name, each.value),
                step=steps.get(each.step.pk) if each.step else None,
            )
            for each in found
        ]

    def untraced(self, kind: str) -> list[str]:
        """The arguments with that origin that the user was not shown, and that name no record."""
        if self.call.before_edits is not None:  # The origins are those of the model's own values.
            return []
        named = {name for r in self.records if isinstance(r.value, dict) for name, _ in r.pointers}
        found = (each for each in self.origins if each.kind == kind and not each.was_shown)
        return [each.name for each in found if each.name not in named]


def _text(step: Step) -> str:
    return content.text if isinstance(content := step.content, Message | ModelTurn) else ""


def _complained(call: Call) -> bool:
    """Whether the tool itself answered with an error. An unknown outcome has only the desk's."""
    has_answer = call.status in (CallStatus.SUCCEEDED, CallStatus.FAILED)
    return has_answer and bool(call.outcome and call.outcome.ending.complaint)
