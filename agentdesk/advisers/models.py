"""What advisers have been asked. Erasing a run removes these rows along with its requests."""

from collections.abc import Collection
from typing import Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from agentdesk.config import Adviser
from approvals.models import Request
from traces import steps
from traces.actors import Actor
from traces.fields import ContentField, PayloadField
from traces.masks import Mask
from traces.models import Step
from traces.models.scope import Scoped
from traces.vocabulary import StepKind


class AdviserTrialQuerySet(Scoped["Trial"]):
    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        """A trial that has read a team's requests is that team's, and so is its draft."""
        tried = Consultation.objects.exclude(trial=None)
        hidden = tried.exclude(pk__in=tried.clear_of(agents, actor))
        return self.exclude(pk__in=hidden.values("trial"))


class Trial(models.Model):
    """A draft of an adviser, which reads requests that people have already decided."""

    id = models.CharField(primary_key=True, max_length=24)
    draft = PayloadField()
    by = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)

    objects = AdviserTrialQuerySet.as_manager()

    @property
    def adviser(self) -> Adviser:
        return Adviser.model_validate(self.draft)


class ConsultationQuerySet(Scoped["Consultation"]):
    to_run = "asked__run__"

    def current(self) -> Self:
        """People are shown only the consultations about each request's present revision."""
        found = self.filter(trial=None, asked=F("request__asked"))
        return found.select_related("step").order_by("adviser")


class Consultation(models.Model):
    """One adviser's reading of one revision of a request."""

    request = models.ForeignKey(Request, models.CASCADE, related_name="+")
    # This step put the revision to people, and holds its arguments.
    asked = models.ForeignKey(Step, models.CASCADE, related_name="+")
    adviser = models.CharField(max_length=64, db_index=True)  # A trial goes by its id.
    trial = models.ForeignKey(Trial, models.CASCADE, null=True, related_name="consultations")
    # A worker should ask the model then. While one is asking, this is when its lease lapses.
    due_at = models.DateTimeField(null=True, default=timezone.now)
    attempts = models.IntegerField(default=0)
    overflows = models.IntegerField(default=0)  # This many attempts did not fit the model's window.
    step = models.ForeignKey(Step, models.CASCADE, null=True, related_name="+")
    # A trial's advice is kept here instead of in a step, since nobody who decided ever saw it.
    tried = ContentField(Mask.record, null=True)

    objects = ConsultationQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="advice_due")
        ]

    @property
    def advice(self) -> steps.Advice | None:
        body = self.step.body if self.step else self.tried
        content = steps.read(StepKind.ADVICE, body) if body else None
        return content if isinstance(content, steps.Advice) else None
