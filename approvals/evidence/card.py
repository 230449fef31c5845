"""Everything that one call's page shows, gathered for one reader."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from django.contrib.auth import get_user_model
from django.db.models import Max
from django.urls import reverse

from approvals import halts, quorum, waiters
from approvals.arguments.schemas import place
from approvals.evidence import oddities, passages
from approvals.evidence.background import Background
from approvals.evidence.clock import Clock
from approvals.evidence.layout import Field, Layout, amounts
from approvals.evidence.oddities import Comparison
from approvals.models import Request
from approvals.policy import Quorum
from traces import masking, payloads
from traces.actors import Ability, Actor, Role
from traces.masks import holds_mask
from traces.models import Call, Run, Step
from traces.models.scope import in_team
from traces.payloads import Json, JsonObject, leaves
from traces.refusals import Forbidden
from traces.steps import Asking, Decision
from traces.vocabulary import CallStatus, Mode, Risk, StepKind

_PRECEDENTS = 4


@dataclass(frozen=True)
class Need:
    """One quorum of a request, and how near it is to being met."""

    quorum: Quorum
    given: int
    candidates: list[str]  # These people may still give an approval.
    attainable: int  # It would have this many if they all did. Some may count as one person.

    @property
    def missing(self) -> int:
        return max(0, self.quorum.approvals - self.given)


@dataclass
class Card:
    call: Call
    request: Request | None
    reader: Actor
    show: Mapping[str, str] = field(default_factory=dict)  # The tool's settings give this.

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

    @property
    def subject(self) -> str:
        """A key for what the card's forms are about. It changes whenever one goes out of date."""
        revision = self.request.revision if self.request else 0
        return f"{self.call.status}-{revision}-{bool(self.call.ended_at)}"

    @cached_property
    def last_step(self) -> int:
        return self.call.steps.aggregate(last=Max("position"))["last"] or 0

    @property
    def version(self) -> str:
        """A key that changes whenever an open card has something new to show."""
        parts = (self.last_step, self.waits_for, self.run.spans_read, self.is_alone)
        return "-".join(map(str, (self.call.status, *parts, len(self.run.queued))))

    @cached_property
    def is_alone(self) -> bool:
        """Whether this is an external call for whose answer nobody is waiting."""
        is_external = self.pending and self.run.mode == Mode.EXTERNAL
        return is_external and waiters.is_gone(waiters.of(self.call))

    @cached_property
    def arguments(self) -> tuple[Field, ...]:
        given = self.call.arguments
        layout = replace(self._layout, clock=self.clock) if self.pending else self._layout
        return layout.fields(given) if isinstance(given, dict) else ()

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.parameters, self.show)

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.run.setup.system, self.call.created_at)

    def laid_out(self, record: JsonObject) -> tuple[Field, ...]:
        return Layout({}, {}, self.clock).fields(record)

    def in_brief(self, other: Call) -> JsonObject:
        """Another call's arguments for one line. Those of this tool have the card's units."""
        given = other.arguments
        is_alike = other.tool == self.call.tool and isinstance(given, dict)
        return self._layout.in_brief(given) if is_alike else given

    def changed_amounts(self, edited: JsonObject) -> dict[str, str]:
        """The amounts that an edit changes, in their units. An editor may have to type cents."""
        before = {path: field.gloss for path, field in amounts(self.arguments)}
        after = amounts(self._layout.fields(edited))
        return {place(path): new.gloss for path, new in after if new.gloss != before.get(path)}

    @property
    def passages(self) -> list[str]:
        names = [each.name for each in self.arguments]
        return passages.about(self.run.setup.system, self.call.tool, names)

    @property
    def tally(self) -> str:
        return quorum.tally(self.request, self.approvers) if self.request else ""

    @property
    def would_be_halted(self) -> bool:
        return self.pending and bool(halts.covering(self.run.agent, self.call.tool))

    @property
    def standards(self) -> str:
        """The tool's declaration, review note and prompt, whose words rank a record's fields."""
        note = self.askings[-1].review_note if self.request else ""
        return f"{payloads.dumps(self.declaration)} {note} {self.run.setup.system}"

    @cached_property
    def waits_for(self) -> str:
        """What an approved call is waiting for: halt, write, caller, retry or worker."""
        call = self.call
        if call.status != CallStatus.APPROVED:
            return ""
        if call.due_at is None and not call.attempts:
            return "write"
        if halts.covering(self.run.agent, call.tool):
            return "halt"
        if call.by_caller or self.run.attended:
            return "caller"
        return "retry" if call.attempts else "worker"

    @property
    def earlier_write(self) -> Call | None:
        earlier = self.run.calls.open().filter(turn=self.call.turn_id, slot__lt=self.call.slot)
        return earlier.exclude(risk=Risk.L1).order_by("slot").first()

    @cached_property
    def successor(self) -> Call | None:
        return Call.objects.filter(follows=self.call).first()

    @property
    def form(self) -> str:
        """The name of the route to which this reader can answer; empty if there is none."""
        if self.pending and not self.cannot_reject:
            return "help" if self.call.is_the_desks else "decide"
        return "settle" if self.call.unsettled and not self.cannot_settle else ""

    @property
    def may_edit(self) -> bool:
        return self.form == "decide" and not self.cannot_approve

    @cached_property
    def askings(self) -> list[Asking]:
        """Each time that the call was put to people, up to the request as it was read."""
        assert self.request
        asked = self.request.asked
        if self.request.revision == 1:
            return [asked.holding(Asking)]
        steps = self.call.steps.filter(kind=StepKind.REQUEST, position__lte=asked.position)
        return [step.holding(Asking) for step in steps.order_by("position")]

    @property
    def revisions(self) -> dict[str, JsonObject]:
        return {asking.digest: asking.arguments for asking in self.askings}

    @cached_property
    def requesters(self) -> list[str]:
        people = get_user_model().objects.in_bulk(self.run.requesters)
        return [people[each].username for each in self.run.requesters]

    @property
    def declaration(self) -> JsonObject:
        return next((tool for tool in self.run.setup.tools if tool["name"] == self.call.tool), {})

    @property
    def parameters(self) -> JsonObject:
        return dict(self.declaration.get("parameters", {}))

    @property
    def described(self) -> JsonObject:
        """What the caller says of its function, where the settings say nothing."""
        return self.askings[0].described if self.request else {}

    @property
    def editable(self) -> JsonObject:
        """The schema from which the editor's fields are made."""
        return dict(self.described.get("parameters") or self.parameters)

    @cached_property
    def approvers(self) -> list[Actor]:
        return quorum.approvers(self.request) if self.request else []

    @cached_property
    def needs(self) -> list[Need]:
        assert self.request
        accounts = get_user_model().objects.filter(is_active=True).exclude(role=Role.AGENT)
        accounts = accounts.exclude(pk__in=[person.id for person in self.approvers])
        others = in_team([user.as_actor() for user in accounts.order_by("username")], self.run)

        def need(demand: Quorum) -> Need:
            asked = (demand, self.run, self.call)
            heard = {hand for p in quorum.qualified(self.approvers, *asked) for hand in p.hands}
            return Need(
                demand,
                quorum.headcount(self.approvers, *asked),
                [p.name for p in quorum.qualified(others, *asked) if p.hands.isdisjoint(heard)],
                quorum.headcount([*self.approvers, *others], *asked),
            )

        return list(map(need, self.request.quorums))

    @cached_property
    def background(self) -> Background:
        return Background(self.call, self._layout)

    @property
    def has_all_that_the_model_heard(self) -> bool:
        """An agent that runs elsewhere may have heard much that the desk was never sent."""
        return self.run.mode != Mode.EXTERNAL and self.background.is_whole

    @cached_property
    def comparison(self) -> Comparison:
        return oddities.compare(self.call, dict(amounts(self.arguments)), self.reader)

    @property
    def precedent(self) -> list[Step]:
        """The most telling decision on each of the latest requests for this tool in other runs."""
        decided = (
            Request.objects.visible_to(self.reader).decided().filter(call__tool=self.call.tool)
        )
        latest = decided.exclude(call__run=self.run).order_by("-created_at")[:_PRECEDENTS]
        steps = Step.objects.filter(
            call__in=list(latest.values_list("call", flat=True)), kind=StepKind.DECISION
        )
        telling: dict[str | None, Step] = {}
        for step in steps.select_related("call").order_by("id"):
            said = step.holding(Decision)
            says_more = said.reason or said.decision == "reject" or step.call_id not in telling
            if says_more and said.decision in ("approve", "edit", "reject"):
                telling[step.call_id] = step
        return sorted(telling.values(), key=lambda step: step.at, reverse=True)

    @property
    def may_grant(self) -> bool:
        suits = self.request is not None and self.request.is_plain
        return suits and self.reader.can(Ability.DECIDE) and not self.cannot_approve

    @property
    def may_reveal(self) -> bool:
        """Whether its request has masked values, which this reader may ask to see."""
        if not (self.request and masking.current()):
            return False
        own = [self.request.asked.body, self.call.before_edits, self.run.context, self.run.user]
        return holds_mask(own) and (self.reader.can(Ability.MANAGE) or not self.cannot_reject)

    @cached_property
    def cannot_reject(self) -> str:
        return _objection(quorum.require_may_reject, self.reader, self.request, self.run)

    @cached_property
    def cannot_approve(self) -> str:
        has_approved = any(person.id == self.reader.id for person in self.approvers)
        if has_approved and any(need.missing for need in self.needs):
            return "You have approved this call. It is waiting for someone else."
        return _objection(quorum.require_may_approve, self.reader, self.request, self.run)

    @cached_property
    def cannot_settle(self) -> str:
        return _objection(quorum.require_may_settle, self.reader, self.call, self.request)

    @cached_property
    def decisions(self) -> list[Step]:
        return list(self.call.steps.filter(kind=StepKind.DECISION).order_by("position"))

    @property
    def was_settled(self) -> bool:
        """Whether a person settled its unknown outcome. Like help, that names no digest."""
        has_no_digest = any(not step.holding(Decision).digest for step in self.decisions)
        return has_no_digest and bool(self.call.risk)

    def has_own(self, decision: str, digest: str = "") -> bool:
        """Whether the reader has already made this decision on the call as it was at `digest`."""
        made = (step.holding(Decision) for step in self.decisions)
        return any(
            (d.decision, d.by, d.digest) == (decision, self.reader.name, digest) for d in made
        )

    def has_own_answer(self, kind: str, said: Json) -> bool:
        """Whether the reader has already given this very "guidance" or "result"."""
        if not (self.call.outcome and self.has_own("answer" if self.call.is_question else kind)):
            return False
        heard = masking.true(self.call.outcome).ending  # Two answers may have the same mask.
        if kind == "guidance":  # The model hears it as an error, after a few words and a colon.
            return bool(heard.complaint.partition(": ")[2] == said.strip())
        return payloads.same(heard.result, said)

    def has_own_edit(self, digest: str, arguments: JsonObject, reason: str) -> bool:
        """Whether the reader has already made this very edit of the call as it was at `digest`."""
        made = ((step, step.holding(Decision)) for step in self.decisions)
        return any(
            _repeats(step, arguments, reason)
            for step, d in made
            if (d.decision, d.by, d.digest) == ("edit", self.reader.name, digest)
        )

    @property
    def earlier_verdicts(self) -> list[tuple[Step, bool]]:
        """Rejections and edits of this tool in this run, and whether this call repeats each."""
        verdicts = self.run.steps.filter(
            kind=StepKind.DECISION, call__tool=self.call.tool, call__number__lt=self.call.number
        )
        found = []
        for step in verdicts.select_related("call").order_by("-position")[:20]:
            said = step.holding(Decision)
            if step.call and said.decision in ("reject", "edit"):
                refused = step.call.arguments if said.before is None else said.before
                found.append((step, self.call.arguments == refused and not holds_mask(refused)))
        return found[:3]


def _objection(require: Callable[..., None], *given: object) -> str:
    """The words in which `require` refuses, or "" if it does not."""
    try:
        require(*given)
    except Forbidden as refusal:
        return str(refusal)
    return ""


def _repeats(edit: Step, arguments: JsonObject, reason: str) -> bool:
    """What the edit changed is compared by its true value, since two values may have one mask.

    The rest is compared as it is shown, so that a guess at a masked value is not confirmed.
    """
    shown, true = edit.holding(Decision), masking.true(edit).holding(Decision)
    before = dict(leaves(true.before))
    typed = {path: value for path, value in leaves(true.arguments) if value != before.get(path)}
    return (
        payloads.same(masking.shown(arguments), shown.arguments)
        and dict(leaves(arguments)) == dict(leaves(shown.arguments)) | typed
        and reason == true.reason
    )
