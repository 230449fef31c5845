"""Requests in the inbox, and people's decisions on them. Both change under their run's lock."""

from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from functools import reduce
from operator import or_
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import OuterRef
from django.dispatch import receiver
from django.utils import timezone

from approvals.policy import Quorum
from traces import desk_tools
from traces.actors import Actor, speaker
from traces.audit.contents import verifying
from traces.audit.events import Event
from traces.audit.offline import Broken
from traces.expressions import unindexed
from traces.fields import ContentField, LabelField, PayloadField, one_of
from traces.models import AuditRecord, Call, Run, Step
from traces.models.scope import Scoped
from traces.models.team import hidden_from
from traces.vocabulary import HELP_TOOL, Risk


class RequestStatus(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class RequestKind(StrEnum):
    CALL = "call"
    HELP = "help"
    QUESTION = "question"


class RequestQuerySet(Scoped["Request"]):
    to_run = "call__run__"

    def pending(self) -> Self:
        return self.filter(status=RequestStatus.PENDING)

    def decided(self) -> Self:
        """Requests to approve a call, which the desk's own people have approved or rejected."""
        closed = [RequestStatus.APPROVED, RequestStatus.REJECTED]
        return self.filter(status__in=closed, end_user="").of_kinds(RequestKind.CALL)

    def of_kinds(self, *kinds: RequestKind) -> Self:
        tests = {
            RequestKind.CALL: ~models.Q(call__risk=""),
            RequestKind.HELP: models.Q(call__risk="", call__tool=HELP_TOOL),
            RequestKind.QUESTION: models.Q(call__risk="", call__tool=desk_tools.ASK.name),
        }
        return self.filter(reduce(or_, (tests[kind] for kind in kinds)))


class Request(models.Model):
    """A call's place in the inbox. It keeps its id through edits and fresh askings."""

    id = models.CharField(primary_key=True, max_length=24)
    call = models.OneToOneField(Call, models.CASCADE)
    status = models.CharField(max_length=16, choices=RequestStatus)
    revision = models.IntegerField(default=0)
    digest = models.CharField(max_length=64)
    asked = models.ForeignKey(Step, models.CASCADE, related_name="+")  # It has what was shown.
    demands = PayloadField()  # These are its quorums as JSON, before any escalation.
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    escalates_at = models.DateTimeField(null=True)
    escalated = PayloadField(default=list)  # The further groups of these rules may decide by now.
    closed_at = models.DateTimeField(null=True)
    closed_by = models.CharField(max_length=150, blank=True)
    end_user = LabelField(max_length=200, blank=True)  # This end user's word closed it.

    objects = RequestQuerySet.as_manager()

    class Meta:
        constraints = [one_of("status", RequestStatus, "request_status_is_known")]
        indexes = [
            models.Index(fields=["created_at", "id"], name="request_by_time"),
            models.Index(fields=["status", "created_at", "id"], name="request_by_status"),
            models.Index(fields=["status", "expires_at"], name="request_by_expiry"),
            models.Index(fields=["status", "escalates_at"], name="request_by_escalation"),
        ]

    @property
    def kind(self) -> RequestKind:
        if self.call.is_question:
            return RequestKind.QUESTION
        return RequestKind.HELP if self.call.is_help_request else RequestKind.CALL

    @property
    def quorums(self) -> tuple[Quorum, ...]:
        return self.widened(map(Quorum.from_json, self.demands))

    def widened(self, quorums: Iterable[Quorum]) -> tuple[Quorum, ...]:
        """Add their further groups to those quorums whose rules have escalated this request."""
        return tuple(each.widened() if each.rule in self.escalated else each for each in quorums)

    @property
    def groups(self) -> list[str]:
        """The groups that its quorums name. If there are any, only their members may decide."""
        return sorted({group for quorum in self.quorums for group in quorum.groups})

    @property
    def needs_passkey(self) -> bool:
        return any(quorum.passkey for quorum in self.quorums)

    @property
    def is_plain(self) -> bool:
        """Whether it asks only for an L2 call's confirmation, with no rule demanding people."""
        return self.call.risk == Risk.L2 and self.quorums == (Quorum(),)

    @property
    def closer(self) -> str:
        return speaker(self.closed_by, self.end_user)

    @property
    def overdue(self) -> bool:
        return self.expires_at <= timezone.now()


class Approval(models.Model):
    """One person's yes to one digest. Its reason and time are in the run's decision step."""

    request = models.ForeignKey(Request, models.CASCADE, related_name="approvals", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64)
    end_user = LabelField(max_length=200, blank=True)  # The account spoke for this end user.
    passkey = models.CharField(max_length=40, blank=True)  # The passkey with this id signed it.

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["request", "digest", "user"], name="one_yes_each")
        ]

    @property
    def giver(self) -> Actor:
        return replace(Actor.of(self.user), end_user=self.end_user)


class Viewing(models.Model):
    """Someone has a call's card open, and is taken to have left it by `until`."""

    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=150)
    until = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "name"], name="one_viewing_each")]


class Waiter(models.Model):
    """The caller of an external call, as the desk last saw it waiting for the answer."""

    # Without a constraint, noting a caller never locks its call or fails on an erased one.
    call = models.OneToOneField(
        Call, models.CASCADE, primary_key=True, related_name="+", db_constraint=False
    )
    seen_at = models.DateTimeField()
    has_left = models.BooleanField(default=False)  # It closed its connection then.


class GrantQuerySet(Scoped["Grant"]):
    to_run = "run__"


class Grant(models.Model):
    """A standing confirmation of L2 calls that are like the one that it was made from."""

    id = models.CharField(primary_key=True, max_length=24)
    tool = models.CharField(max_length=200)
    agent = models.CharField(max_length=200)
    fixed = ContentField()  # A call must have these very arguments.
    free = ContentField()  # The arguments of these names may differ, and a call may have no others.
    cwd = ContentField(default=str)  # A call must run in this folder.
    uses = models.IntegerField()
    used = models.IntegerField(default=0)
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)
    revoked_at = models.DateTimeField(null=True)

    objects = GrantQuerySet.as_manager()

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.used >= self.uses:
            return "spent"
        return "active" if self.expires_at > timezone.now() else "expired"


class HaltQuerySet(models.QuerySet["Halt"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.exclude(agent__in=hidden_from(actor) - {actor.agent})


class Halt(models.Model):
    """The stop switch, for as long as it is pulled. With no agent and no tool, it stops all."""

    agent = models.CharField(max_length=64, blank=True)
    tool = models.CharField(max_length=200, blank=True)
    reason = models.CharField(max_length=200, blank=True)
    by = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)
    after_restore = models.BooleanField(default=False)
    change = PayloadField(null=True)  # Its server or document now describes the tool like this.

    objects = HaltQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "tool"], condition=models.Q(change=None), name="one_halt_each"
            )
        ]

    @property
    def scope(self) -> str:
        if self.tool:
            return f"the tool {self.tool}"
        return f"the agent {self.agent}" if self.agent else "everything"


@receiver(verifying)
def _check_decisions(**_: object) -> None:
    """Every stored decision must have its audit record."""

    def recorded(call: str, person: str, *actions: Event) -> models.Exists:
        of_run = AuditRecord.objects.filter(run=OuterRef(f"{call}__run"), call=OuterRef(call))
        return models.Exists(
            of_run.alias(by=unindexed("actor"), did=unindexed("action")).filter(
                by=OuterRef(person), did__in=actions
            )
        )

    approved = (Event.CALL_APPROVED, Event.CALL_HELPED)
    requests = Request.objects.values_list("call", flat=True)
    for unrecorded in (
        Approval.objects.exclude(
            recorded("request__call", "user__username", *approved)
        ).values_list("request__call", flat=True),
        requests.filter(status="approved").exclude(recorded("call", "closed_by", *approved)),
        requests.filter(status="rejected").exclude(
            recorded("call", "closed_by", Event.CALL_REJECTED)
        ),
    ):
        for call in unrecorded[:1]:
            raise Broken(f"A decision on {call} is stored that no record matches.")
