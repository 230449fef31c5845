"""Requests in the inbox, and people's decisions on them. Both change under their run's lock."""

from typing import Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from approvals.policy import Quorum
from traces.actors import Ability, Actor
from traces.fields import PayloadField
from traces.models import Call, Step
from traces.refusals import NotFound


class RequestQuerySet(models.QuerySet["Request"]):
    def pending(self) -> Self:
        return self.filter(status=Request.Status.PENDING)

    def visible_to(self, actor: Actor) -> Self:
        return self if actor.can(Ability.READ_ALL) else self.filter(call__run__started_by=actor.id)

    def find(self, request_id: str, actor: Actor) -> "Request":
        try:
            return self.visible_to(actor).select_related("call__run").get(pk=request_id)
        except Request.DoesNotExist:
            raise NotFound("There is no such request.") from None


class Request(models.Model):
    """A call's place in the inbox. It keeps its id through edits and fresh askings."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REJECTED = "rejected"
        EXPIRED = "expired"
        CANCELLED = "cancelled"

    id = models.CharField(primary_key=True, max_length=24)
    call = models.OneToOneField(Call, models.CASCADE)
    status = models.CharField(max_length=16, choices=Status)
    revision = models.IntegerField(default=0)
    digest = models.CharField(max_length=64)
    asked = models.ForeignKey(Step, models.CASCADE, related_name="+")  # what the digest covers
    demands = PayloadField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    closed_by = models.CharField(max_length=150, blank=True)

    objects = RequestQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["created_at", "id"], name="request_by_time"),
            models.Index(fields=["status", "created_at", "id"], name="request_by_status"),
            models.Index(fields=["status", "expires_at"], name="request_by_expiry"),
        ]

    @property
    def quorums(self) -> tuple[Quorum, ...]:
        return tuple(map(Quorum.from_json, self.demands))

    @property
    def overdue(self) -> bool:
        return self.expires_at <= timezone.now()


class Approval(models.Model):
    """One person's yes to one digest. Its reason and time are in the run's decision step."""

    request = models.ForeignKey(Request, models.CASCADE, related_name="approvals", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["request", "digest", "user"], name="one_yes_each")
        ]


class Halt(models.Model):
    """The stop switch, for as long as it is pulled. With no agent and no tool, it stops all."""

    agent = models.CharField(max_length=64, blank=True)
    tool = models.CharField(max_length=64, blank=True)
    reason = models.CharField(max_length=200, blank=True)
    by = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)
    after_restore = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "tool"], name="one_halt_each")]

    @property
    def scope(self) -> str:
        if self.tool:
            return f"the tool {self.tool}"
        return f"the agent {self.agent}" if self.agent else "everything"
