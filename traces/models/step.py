"""A run's steps. They are only ever added, except that the run of a trace is rebuilt."""

from django.db import models
from django.utils import timezone

from traces import steps
from traces.fields import PayloadField, choices, one_of
from traces.models.run import Run
from traces.payloads import Json
from traces.vocabulary import StepKind


class Step(steps.Holder, models.Model):
    """One entry of a trajectory. Its `content` is its `body`, read as `traces.steps` says."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    position = models.IntegerField()
    kind = models.CharField(max_length=16, choices=choices(StepKind))
    call = models.ForeignKey("Call", models.CASCADE, null=True, related_name="steps")
    at = models.DateTimeField(default=timezone.now)
    duration_ms = models.BigIntegerField(null=True)  # The work or wait before `at` took this.
    body = PayloadField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "position"], name="one_per_position"),
            one_of("kind", StepKind, "step_kind_is_known"),
        ]

    @property
    def public_id(self) -> str:
        return f"{self.run_id}-{self.position}"

    @property
    def whole_result(self) -> Json:
        return self.attachment.value if self.ending.is_cut else self.ending.result


class Attachment(models.Model):
    """A result too long for its step, kept apart so that reading a trajectory stays cheap."""

    step = models.OneToOneField(Step, models.CASCADE, primary_key=True)
    value = PayloadField()


class Passage(models.Model):
    """One document of the search index. `traces.search.index` keeps its terms."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    first = models.IntegerField()  # Its text is from the steps `first` to `last`.
    last = models.IntegerField()
    up_to = models.IntegerField()  # The steps up to this one were indexed together.
    checksum = models.BigIntegerField()


class TraceSpan(models.Model):
    """A span is kept, since its run is read afresh from all spans whenever another arrives."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    span_id = models.CharField(max_length=64)
    deflated = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "span_id"], name="one_per_span")]
