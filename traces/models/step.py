"""A run's steps. They are only ever added, except for those that are read from spans."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from traces import steps
from traces.fields import ContentField, choices, one_of
from traces.masks import Mask
from traces.models.run import REPORTED, Run
from traces.payloads import Json
from traces.text import one_line
from traces.vocabulary import StepKind


class StepQuerySet(models.QuerySet["Step"]):
    def at(self, place: str) -> "Step | None":
        """Find a step by its `place`. A message may since have moved to an earlier span."""
        if place.isdecimal() and len(place) <= len(str(REPORTED)):
            return self.filter(position=min(int(place), 2 * REPORTED)).first()
        span, _, part = one_line(place).rpartition("-")
        found = self.filter(span=span, part=part).first()
        return found or (self.filter(part=part).first() if part.startswith("said") else None)


class Step(steps.Holder, models.Model):
    """One entry of a trajectory. Its `content` is its `body`, read as `traces.steps` says."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    position = models.IntegerField()
    kind = models.CharField(max_length=16, choices=choices(StepKind))
    call = models.ForeignKey("Call", models.CASCADE, null=True, related_name="steps")
    at = models.DateTimeField(default=timezone.now)
    duration_ms = models.BigIntegerField(null=True)  # The work or wait before `at` took this.
    body = ContentField(Mask.record)
    # A step that was read from a span goes by these two, since a late span may move it.
    span = models.CharField(max_length=64, null=True)
    part = models.CharField(max_length=24, null=True)

    objects = StepQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "position"], name="one_per_position"),
            one_of("kind", StepKind, "step_kind_is_known"),
        ]
        indexes = [
            models.Index(
                fields=["run", "span"], condition=Q(span__isnull=False), name="step_of_span"
            )
        ]

    @property
    def place(self) -> str:
        """What links call the step."""
        return f"{self.span}-{self.part}" if self.span else str(self.position)

    @property
    def is_reported(self) -> bool:
        return self.position > REPORTED

    @property
    def public_id(self) -> str:
        return f"{self.run_id}-{self.place}"

    @property
    def whole_result(self) -> Json:
        return self.attachment.value if self.ending.is_cut else self.ending.result


class Attachment(models.Model):
    """A result too long for its step, kept apart so that reading a trajectory stays cheap."""

    step = models.OneToOneField(Step, models.CASCADE, primary_key=True)
    value = ContentField()


class Passage(models.Model):
    """One document of the search index. `traces.search.index` keeps its terms."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    first = models.IntegerField()  # Its text is from the steps `first` to `last`.
    last = models.IntegerField()
    up_to = models.IntegerField()  # The steps up to this one were indexed together.
    checksum = models.BigIntegerField()
