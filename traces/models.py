"""Runs, their steps and calls, and the audit chain.

Steps and audit records are only ever added, except that a trace's run is rebuilt. Runs and calls
change only inside `traces.lifecycle.locked`. A `due_at` says when a worker should next look.
"""

import json
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from traces import payloads, steps
from traces.actors import Ability, Actor
from traces.fields import PayloadField, new_salt
from traces.messages import Declaration
from traces.payloads import Json, JsonObject
from traces.prepared import Prepared, Row
from traces.refusals import NotFound
from traces.text import one_line
from traces.vocabulary import HELP_TOOL, REAL_MODES, CallStatus, Mode, RunStatus

WANTED_FOR = timedelta(seconds=1)
UNINDEXED = Q(indexed__lt=F("step_count"))
_PASSAGES = ("first_passage", "penultimate_passage", "last_passage")


class Setup(models.Model):
    """The prompt and tool declarations that a run began with, shared by all runs that match."""

    hash = models.CharField(primary_key=True, max_length=64)
    system = PayloadField()
    tools = PayloadField()

    @classmethod
    def of(cls, system: str, tools: Sequence[Declaration]) -> Self:
        declared = [vars(tool) for tool in tools]
        return cls(payloads.sha256([system, declared]), system, declared)

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        return tuple(Declaration(**tool) for tool in self.tools)


setup_by_hash = Prepared(lambda hash: Setup.objects.filter(pk=hash))


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, actor: Actor) -> Self:
        return self if actor.can(Ability.READ_ALL) else self.filter(started_by=actor.id)

    def find(self, run_id: str, actor: Actor) -> "Run":
        try:
            return self.visible_to(actor).get(pk=one_line(run_id))
        except Run.DoesNotExist:
            raise NotFound("There is no such run.") from None


class Run(Row):
    id = models.CharField(primary_key=True, max_length=24)
    agent = models.CharField(max_length=200)
    mode = models.CharField(max_length=16, default=Mode.LIVE.value)
    title = models.CharField(max_length=200)
    status = models.CharField(max_length=16, default=RunStatus.QUEUED.value)
    stop_reason = models.CharField(max_length=32, blank=True)
    context = PayloadField(default=dict)
    setup = models.ForeignKey(Setup, models.PROTECT, related_name="+")
    model = models.CharField(max_length=200, blank=True)
    max_steps = models.IntegerField(default=0)
    answer = models.ForeignKey("Step", models.SET_NULL, null=True, related_name="+")
    salt = models.CharField(max_length=64, default=new_salt)

    started_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"
    )
    started_with_token = models.CharField(max_length=24, blank=True)
    requesters = PayloadField(default=list)  # ids of all users who started it or wrote to it
    requester_tokens = PayloadField(default=list)  # ids of the tokens with which they did so
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)  # then only this row is left, without content

    # A replay: the run that it was made from, and how many of its first steps are copies.
    origin = models.ForeignKey("self", models.PROTECT, null=True, related_name="replays")
    inherited = models.IntegerField(default=0)
    follows_origin = models.BooleanField(default=False)  # it gets the origin's later messages too

    # An external run: how long it, or an approval that nobody comes for, may lie idle.
    idle_s = models.FloatField(default=0)
    attended = models.BooleanField(default=False)  # its calls start only while a client waits

    # An import: where it came from, and what tells that it is here already.
    source = PayloadField(default=dict)
    import_key = models.CharField(max_length=64, null=True)
    reward = models.FloatField(null=True)

    # From the latest review step.
    verdict = models.CharField(max_length=8, blank=True)
    verdict_class = models.CharField(max_length=16, blank=True)

    indexed = models.IntegerField(default=0)  # the steps that the search index holds
    # Passages' ids. A review may come much later than the rest, so the last is kept apart.
    first_passage = models.BigIntegerField(default=0)
    penultimate_passage = models.BigIntegerField(default=0)  # 0 unless there are several
    last_passage = models.BigIntegerField(default=0)
    step_count = models.IntegerField(default=0)
    call_count = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True)
    active_ms = models.BigIntegerField(default=0)  # spent by its model and its tools
    draft = PayloadField(default=str)  # what has been streamed of the next turn
    recoveries = models.IntegerField(default=0)  # rungs climbed in this round
    round = models.IntegerField(default=0)  # user messages so far
    turns = models.IntegerField(default=0)  # model turns in this round

    # The lease on the next model turn. While it is held, `due_at` is when it lapses.
    due_at = models.DateTimeField(null=True)
    leased = models.BooleanField(default=False)
    epoch = models.IntegerField(default=0)
    takeovers = models.IntegerField(default=0)
    model_failures = models.IntegerField(default=0)

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [
            # With all that a search needs to pass over a run without reading its row.
            models.Index(fields=["created_at", "id", *_PASSAGES, "erased_at"], name="run_by_time"),
            models.Index(fields=["status", "created_at", "id"], name="run_by_status"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(fields=["id"], condition=UNINDEXED, name="run_unindexed"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["import_key"], condition=Q(import_key__isnull=False), name="imported_once"
            )
        ]

    @property
    def is_real(self) -> bool:
        return self.mode in REAL_MODES

    @property
    def duration_ms(self) -> int:
        return int(((self.ended_at or timezone.now()) - self.created_at).total_seconds() * 1000)


class Step(steps.Holder, Row):
    """One entry of a trajectory. `docs/api.md` gives the body of each kind."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    position = models.IntegerField()
    kind = models.CharField(max_length=16)
    call = models.ForeignKey("Call", models.CASCADE, null=True, related_name="steps")
    at = models.DateTimeField(default=timezone.now)
    duration_ms = models.BigIntegerField(null=True)  # of the work or the wait that ended `at`
    body = PayloadField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "position"], name="one_per_position")]

    @property
    def public_id(self) -> str:
        return f"{self.run_id}-{self.position}"

    @property
    def whole_result(self) -> Json:
        return self.attachment.value if "excerpt" in self.body else self.body.get("result")


class Attachment(models.Model):
    """A result too long for its step, kept apart so that reading a trajectory stays cheap."""

    step = models.OneToOneField(Step, models.CASCADE, primary_key=True)
    value = PayloadField()


class CallQuerySet(models.QuerySet["Call"]):
    def open(self) -> Self:
        return self.filter(ended_at__isnull=True)

    def unsettled(self) -> Self:
        return self.open().filter(status=CallStatus.UNKNOWN)

    def visible_to(self, actor: Actor) -> Self:
        return self if actor.can(Ability.READ_ALL) else self.filter(run__started_by=actor.id)

    def find(self, call_id: str, actor: Actor) -> "Call":
        try:
            return self.visible_to(actor).get(pk=call_id)
        except Call.DoesNotExist:
            raise NotFound("There is no such call.") from None


class Call(Row):
    id = models.CharField(primary_key=True, max_length=24)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    number = models.IntegerField()
    round = models.IntegerField()
    turn = models.ForeignKey(Step, models.CASCADE, related_name="proposed_calls")
    slot = models.IntegerField()  # which of the turn's calls this one answers
    follows = models.OneToOneField("self", models.CASCADE, null=True, related_name="successor")

    tool = models.CharField(max_length=200)
    risk = models.CharField(max_length=2, blank=True)
    needs = models.TextField(blank=True)  # in words, whom the policy first asked; empty for nobody
    grant = models.CharField(max_length=24, blank=True)  # the standing grant that it has used
    status = models.CharField(max_length=16)
    error_type = models.CharField(max_length=32, blank=True)
    arguments = PayloadField()
    cwd = PayloadField(default=str)  # the folder in which its caller will run it, if it said
    repairs = PayloadField(default=list)
    before_edits = PayloadField(null=True)  # the model's arguments, once a person has edited them
    recovery = PayloadField(default=list)  # what the model is told of how its call was recovered
    faulted = models.BooleanField(default=False)  # its tool broke, as opposed to saying no
    waits_from = models.IntegerField(null=True)  # the slot of the held write that it waited for
    broke_midway = models.BooleanField(default=False)  # a failed write that may have taken effect
    outcome = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    in_doubt = models.BooleanField(default=False)  # an attempt may have taken effect unseen
    deadline = models.DateTimeField(null=True)  # the latest attempt is stopped by then
    by_caller = models.BooleanField(default=False)  # it has no executor; its submitter runs it
    wanted_at = models.DateTimeField(null=True)  # when a client last waited for it to start
    undelivered = models.CharField(max_length=64, null=True)  # by which a repeated call joins it
    due_at = models.DateTimeField(null=True)  # approved: when to start; running: the lease's end

    objects = CallQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_per_number")]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="call_due"),
            models.Index(
                fields=["undelivered"],
                condition=Q(undelivered__isnull=False),
                name="call_undelivered",
            ),
            models.Index(
                fields=["run", "due_at"], condition=Q(ended_at__isnull=True), name="call_open"
            ),
            models.Index(
                fields=["status"], condition=Q(ended_at__isnull=True), name="call_open_by_status"
            ),
            # Tool and status are often asked for together.
            models.Index(fields=["tool", "run", "status"], name="call_by_tool"),
            models.Index(fields=["status", "run", "tool"], name="call_by_status"),
            models.Index(fields=["risk", "run", "number"], name="call_by_risk"),
            models.Index(fields=["error_type", "run"], name="call_by_error_type"),
        ]

    @property
    def proposed_arguments(self) -> Json:
        return self.arguments if self.before_edits is None else self.before_edits

    @property
    def is_wanted(self) -> bool:
        return self.wanted_at is not None and timezone.now() - self.wanted_at < WANTED_FOR

    @property
    def reported_by_caller(self) -> bool:
        return bool(self.outcome and self.outcome.body.get("reported_by_caller"))

    @property
    def is_help_request(self) -> bool:
        return self.tool == HELP_TOOL and self.follows_id is not None

    @property
    def unsettled(self) -> bool:
        return self.status == CallStatus.UNKNOWN and self.ended_at is None

    @property
    def error(self) -> JsonObject | None:
        return self.outcome.body.get("error") if self.outcome else None


call_by_id = Prepared(lambda id: Call.objects.filter(pk=id))


class Passage(models.Model):
    """One document of the search index. `traces.search.index` keeps its terms."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    first = models.IntegerField()  # the steps that its text is from
    last = models.IntegerField()
    up_to = models.IntegerField()  # the last of the steps that were indexed together
    checksum = models.BigIntegerField()


class TraceSpan(Row):
    """Kept because a trace's run is read afresh from all its spans whenever another arrives."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    span_id = models.CharField(max_length=64)
    deflated = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "span_id"], name="one_per_span")]


class AuditRecord(Row):
    """`line` is the record. The other columns repeat parts of it, so that it can be found.

    Nothing here is a foreign key: a record outlives whatever it speaks of. Triggers refuse
    updates and deletes; a migration that rebuilds this table must put them back.
    """

    seq = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField()
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=32)
    run = models.CharField(max_length=24, blank=True)
    tool = models.CharField(max_length=200, blank=True)
    agent = models.CharField(max_length=64, blank=True)
    risk = models.CharField(max_length=2, blank=True)
    call = models.CharField(max_length=24, blank=True)
    step = models.IntegerField(default=0)  # the last step that it seals
    hash = models.CharField(max_length=64)
    line = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=[column, "seq"], name=f"audit_by_{column}")
            for column in ("actor", "action", "run", "tool", "agent", "risk", "at")
        ]

    @cached_property
    def fields(self) -> JsonObject:
        """Empty for a line that was damaged, so that the log can still be listed."""
        try:
            return dict(json.loads(self.line))
        except (TypeError, ValueError):
            return {}


class AuditHead(Row):
    """The one row that writers lock to take the next `seq`."""

    seq = models.BigIntegerField()
    hash = models.CharField(max_length=64)
