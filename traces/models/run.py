"""A run: one agent working on one input. Its `due_at` says when a worker should next look."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from traces import payloads
from traces.fields import ContentField, LabelField, PayloadField, choices, new_salt, one_of
from traces.masks import Mask
from traces.messages import Declaration
from traces.models.scope import Scoped
from traces.vocabulary import (
    AT_THE_MODEL,
    LOOP_MODES,
    REAL_MODES,
    Mode,
    Pause,
    RunStatus,
    StopReason,
    Verdict,
)

if TYPE_CHECKING:
    from traces.models.step import Step

RETRIABLE = Q(mode__in=LOOP_MODES, stop_reason__in=AT_THE_MODEL, erased_at=None)
UNINDEXED = Q(indexed__lt=F("step_count")) | Q(spans_indexed__lt=F("span_count"))
HAS_CAUSE = Q(failure__isnull=False)
LOW_REWARD = 0.5
# A reviewer's mark outweighs all else. A dry replay that took another path has not failed.
_HAS_FAILED = Q(status=RunStatus.FAILED) & ~Q(stop_reason=StopReason.DIVERGED)
_SCORED_LOW = Q(reward__isnull=False, reward__lt=LOW_REWARD)
BAD = Q(verdict=Verdict.BAD) | (Q(verdict="") & (_HAS_FAILED | _SCORED_LOW))
GOOD = Q(verdict=Verdict.GOOD) | (Q(verdict="", status=RunStatus.COMPLETED) & ~_SCORED_LOW)
UNREAD = Q(spans_read__lt=F("span_count"))
# What spans report of an external run is numbered from here on, and so stays clear of the steps
# and calls that the gate recorded. Those are sealed, and are all that rules see.
REPORTED = 1_000_000_000
_PASSAGES = ("first_passage", "penultimate_passage", "last_passage")


class Setup(models.Model):
    """The prompt and tool declarations that a run began with, shared by all runs that match."""

    hash = models.CharField(primary_key=True, max_length=64)
    system = ContentField()
    tools = ContentField(Mask.record)

    @classmethod
    def of(cls, system: str, tools: Sequence[Declaration]) -> Self:
        declared = [vars(tool) for tool in tools]
        return cls(payloads.sha256([system, declared]), system, declared)

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        return tuple(Declaration(**tool) for tool in self.tools)


class RunQuerySet(Scoped["Run"]):
    to_run = ""


class Run(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    agent = models.CharField(max_length=200)
    mode = models.CharField(max_length=16, choices=choices(Mode), default=Mode.LIVE.value)
    title = LabelField(max_length=200)
    status = models.CharField(
        max_length=16, choices=choices(RunStatus), default=RunStatus.QUEUED.value
    )
    stop_reason = models.CharField(max_length=32, blank=True)
    failure = models.CharField(max_length=12, null=True)  # This is the key of its own `Cause`.
    context = ContentField(default=dict)
    setup = models.ForeignKey(Setup, models.PROTECT, related_name="+")
    model = models.CharField(max_length=200, blank=True)
    max_steps = models.IntegerField(default=0)
    answer = models.ForeignKey("Step", models.SET_NULL, null=True, related_name="+")
    salt = models.CharField(max_length=64, default=new_salt)

    started_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    started_with_token = models.CharField(max_length=24, blank=True)
    # These hold the ids of all users who started the run or wrote to it, and of their tokens.
    requesters = PayloadField(default=list)
    requester_tokens = PayloadField(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)  # Erasure leaves only this row, without content.

    # A replay was made from its origin, and its first `inherited` steps are copies.
    origin = models.ForeignKey("self", models.PROTECT, null=True, related_name="replays")
    inherited = models.IntegerField(default=0)
    follows_origin = models.BooleanField(default=False)  # It gets the origin's later messages.

    # An external run, or an approved call of it that nobody comes for, may lie idle this long.
    idle_s = models.FloatField(default=0)
    attended = models.BooleanField(default=False)  # Its calls start only while a client waits.

    # An import keeps where it came from, and a hash by which a second copy is recognised.
    source = ContentField(default=dict)
    import_key = models.CharField(max_length=64, null=True)
    reward = models.FloatField(null=True)

    # The caller names the conversation and its end user, who is not one of the desk's accounts.
    session = LabelField(max_length=200, null=True)
    user = LabelField(max_length=200, null=True)
    has_named_user = models.BooleanField(default=False)  # A call named them, and not just a span.
    trace = models.CharField(max_length=64, null=True)
    span_count = models.IntegerField(default=0)
    spans_read = models.IntegerField(default=0)  # Its steps were read from this many spans.
    spans_indexed = models.IntegerField(default=0)
    reading_until = models.DateTimeField(null=True)  # No other worker reads its spans before then.
    reported_calls = models.IntegerField(default=0)  # Only spans tell of these, and not the gate.
    twins = PayloadField(default=dict)  # This maps a tool's span to the gated call that it is.

    # These two repeat the latest review step.
    verdict = models.CharField(max_length=8, blank=True)
    verdict_class = models.CharField(max_length=64, blank=True)

    indexed = models.IntegerField(default=0)  # The search index holds this many of its steps.
    # These bound the ids of its passages. The last is apart, since a review may add it much later.
    first_passage = models.BigIntegerField(default=0)
    penultimate_passage = models.BigIntegerField(default=0)  # This is 0 unless there are several.
    last_passage = models.BigIntegerField(default=0)
    step_count = models.IntegerField(default=0)
    call_count = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True)
    unpriced = models.BooleanField(default=False)  # One reply's cost is unknown, and so is the sum.
    active_ms = models.BigIntegerField(default=0)  # Its model and its tools took this long.
    draft = ContentField(Mask.draft, default=str)  # This much of the next turn has been streamed.
    queued = PayloadField(default=list)  # The notices at these positions wait to become messages.
    recoveries = models.IntegerField(default=0)  # This counts retries and fallbacks in the round.
    round = models.IntegerField(default=0)  # Each user message begins a round.
    turns = models.IntegerField(default=0)  # This counts the model's turns in the round.

    # The next model turn is due then. While it is `leased`, this is when the lease lapses.
    due_at = models.DateTimeField(null=True)
    leased = models.BooleanField(default=False)
    epoch = models.IntegerField(default=0)  # Each lease raises this, which fences off the last.
    takeovers = models.IntegerField(default=0)  # This many leases in a row lapsed without a turn.
    model_failures = models.IntegerField(default=0)
    corrections = models.IntegerField(default=0)  # This many replies in a row were no answer.
    room = models.IntegerField(default=0)  # After an overflow, requests keep to this many tokens.
    paused_for = models.CharField(max_length=16, blank=True, choices=choices(Pause))
    stalled_at = models.DateTimeField(null=True)  # Its model has been out of reach since then.

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [
            # This holds all that a search needs to pass over a run without reading its row.
            models.Index(fields=["created_at", "id", *_PASSAGES, "erased_at"], name="run_by_time"),
            models.Index(fields=["status", "created_at", "id"], name="run_by_status"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(fields=["id"], condition=UNINDEXED, name="run_unindexed"),
            models.Index(fields=["id"], condition=UNREAD, name="run_unread"),
            models.Index(fields=["failure"], condition=HAS_CAUSE, name="run_by_failure"),
            *(
                models.Index(fields=[n], condition=Q((f"{n}__isnull", False)), name=f"run_by_{n}")
                for n in ("trace", "session", "user")
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["import_key"], condition=Q(import_key__isnull=False), name="imported_once"
            ),
            one_of("mode", Mode, "run_mode_is_known"),
            one_of("status", RunStatus, "run_status_is_known"),
        ]

    @property
    def is_real(self) -> bool:
        return self.mode in REAL_MODES

    @property
    def has_low_reward(self) -> bool:
        return self.reward is not None and self.reward < LOW_REWARD

    @property
    def is_joined(self) -> bool:
        """Whether it has both gated calls and spans."""
        return self.mode == Mode.EXTERNAL and self.span_count > 0

    @property
    def is_unread(self) -> bool:
        return self.spans_read < self.span_count

    @property
    def step_order(self) -> list[str]:
        """Only their times can merge the gate's steps with those that spans report."""
        return ["at", "position"] if self.is_joined else ["position"]

    @property
    def is_retriable(self) -> bool:
        """Whether it failed at the model, and so can go on from where it stopped."""
        return self.mode in LOOP_MODES and self.stop_reason in AT_THE_MODEL and not self.erased_at

    @property
    def queued_messages(self) -> "models.QuerySet[Step]":
        return self.steps.filter(position__in=self.queued).order_by("position")

    @property
    def resumes_at(self) -> datetime | None:
        return self.due_at if self.paused_for else None

    @property
    def is_timed(self) -> bool:
        """Whether `duration_ms` is all the time it took. A joined run may begin before its row."""
        return bool(self.ended_at and self.duration_ms and not self.is_joined)

    @property
    def duration_ms(self) -> int:
        return int(((self.ended_at or timezone.now()) - self.created_at).total_seconds() * 1000)


def in_lock_order(runs: models.QuerySet[Run]) -> models.QuerySet[Run]:
    """Lock the runs as they are fetched. Whoever locks several goes by id, or two may deadlock."""
    return runs.select_for_update(no_key=True).order_by("id")
