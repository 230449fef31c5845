"""The settings that have been in force, workers, outages, costs, kept answers and what is sent."""

from collections.abc import Collection
from typing import Self

from django.conf import settings
from django.db import models
from django.dispatch import receiver
from django.utils import timezone

from traces import payloads
from traces.actors import Actor
from traces.audit.contents import verifying
from traces.audit.offline import Broken
from traces.erasure import erasing
from traces.expressions import stored_text
from traces.fields import ContentField, PayloadField
from traces.masks import Mask
from traces.models import Run
from traces.models.scope import Scoped


class SettingsVersion(models.Model):
    """The newest row is in force. Older ones stay, because audit records cite their hashes."""

    hash = models.CharField(max_length=64, db_index=True)
    applied_at = models.DateTimeField(default=timezone.now)
    document = PayloadField()


class Heartbeat(models.Model):
    """Each worker that has been alive lately has a row."""

    worker = models.CharField(primary_key=True, max_length=24)
    until = models.DateTimeField()


class Outage(models.Model):
    """A model that is away or busy has a row, so that all its runs back off together."""

    key = models.CharField(primary_key=True, max_length=64)
    failures = models.IntegerField(default=0)  # This many attempts in a row have failed.
    failed_at = models.DateTimeField()
    code = models.IntegerField(null=True)  # This is the last HTTP status, if there was an answer.
    until = models.DateTimeField()  # One run may try again then.


class DailyCost(models.Model):
    """What an agent's turns have cost on one day in UTC. Erasing a run does not lower it."""

    agent = models.CharField(max_length=200)
    day = models.DateField()
    cost = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day"], name="one_cost_each_day")]


class McpSession(models.Model):
    """Where a run's session with an MCP server is, so that its calls go to that worker."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    server = models.CharField(max_length=64)
    worker = models.CharField(max_length=24)
    session = models.CharField(max_length=32, blank=True)  # It is empty until it has been opened.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "server"], name="one_session_each")]


class KeptAnswer(models.Model):
    """What the API answered to one user's `Idempotency-Key`."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False
    )
    key = models.CharField(max_length=64)
    request = models.CharField(max_length=64)  # This is a hash of the path and body.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    answer = PayloadField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_answer_per_key")]


class Access(models.Model):
    """An account's read or refusal within one period. It is kept until the period is over."""

    account = models.ForeignKey(  # A failed sign-in has none.
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+", db_index=False
    )
    period = models.DateTimeField()
    is_refusal = models.BooleanField()
    what = models.CharField(max_length=200)
    is_recorded = models.BooleanField()  # It has an audit record of its own.

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["account", "period", "what", "is_refusal"], name="one_access_each"
            )
        ]


class NoticeQuerySet(Scoped["Notice"]):
    to_run = "run__"

    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        rows = super().clear_of(agents, actor).alias(named=stored_text("agents"))
        for agent in agents:
            rows = rows.exclude(named__contains=payloads.dumps(agent))
        return rows


class Notice(models.Model):
    """One thing to tell one channel. It holds names and ids, and nothing that a model wrote."""

    id = models.CharField(primary_key=True, max_length=24)
    channel = models.CharField(max_length=64)
    topic = models.CharField(max_length=32)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    agents = PayloadField(default=list)  # It tells of these teams' agents, whoever's its run is.
    facts = ContentField(Mask.record)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, default=timezone.now)  # Sending clears it.
    sent_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.CharField(max_length=300, blank=True)

    objects = NoticeQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                fields=["due_at"], condition=models.Q(due_at__isnull=False), name="notice_due"
            ),
            models.Index(fields=["sent_at", "channel"], name="notice_sent"),
        ]


class SpanCursor(models.Model):
    """The one row that says up to which audit record spans have been sent to a collector."""

    seq = models.BigIntegerField()
    # The next batch may go then. While a worker is sending one, this is when its lease lapses.
    due_at = models.DateTimeField(default=timezone.now)


@receiver(erasing)
def _forget(run: Run, **_: object) -> None:
    """The key stays taken, so that a request sent again still starts nothing."""
    KeptAnswer.objects.filter(run=run).update(request="", answer=None)
    Notice.objects.filter(run=run).delete()


@receiver(verifying)
def check_settings(**_: object) -> None:
    for checksum, document in SettingsVersion.objects.values_list("hash", "document").iterator():
        if payloads.sha256(document) != checksum:
            raise Broken(f"The settings {checksum[:12]}, which records cite, were changed.")
