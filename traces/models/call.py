"""A tool call that a model proposed. Its `due_at` says when a worker should next look."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from traces import desk_tools
from traces.fields import ContentField, choices, one_of
from traces.models.run import HAS_CAUSE, REPORTED, Run
from traces.models.scope import Scoped
from traces.models.step import Step
from traces.payloads import Json, JsonObject
from traces.vocabulary import HELP_TOOL, OPEN, CallStatus, ErrorType

WANTED_FOR = timedelta(seconds=1)  # A client counts as waiting for this long after it said so.

THE_DESKS = Q(tool__in=desk_tools.NAMES, risk="")
WRITES = Q(risk__gt="L1")
# The tool gave a result, which plainly says that it is an error.
INFERRED = Q(status=CallStatus.SUCCEEDED, error_type=ErrorType.TOOL_ERROR)


class CallQuerySet(Scoped["Call"]):
    to_run = "run__"

    def open(self) -> Self:
        return self.filter(ended_at__isnull=True)

    def own(self) -> Self:
        """Leave out the calls of an external run that only its spans report."""
        return self.filter(number__lt=REPORTED)

    def unsettled(self) -> Self:
        return self.open().filter(status=CallStatus.UNKNOWN)


class Call(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    number = models.IntegerField()
    round = models.IntegerField()
    turn = models.ForeignKey(Step, models.CASCADE, related_name="proposed_calls")
    slot = models.IntegerField()  # The call answers this one of its turn's proposals.
    # A fallback, a help request or a second try follows the call whose place it takes.
    follows = models.OneToOneField("self", models.CASCADE, null=True, related_name="successor")

    tool = models.CharField(max_length=200)
    risk = models.CharField(max_length=2, blank=True)
    needs = models.TextField(blank=True)  # This names whom the policy first asked, if anyone.
    grant = models.CharField(max_length=24, blank=True)  # The call used this standing grant.
    status = models.CharField(max_length=16, choices=choices(CallStatus))
    error_type = models.CharField(max_length=32, blank=True)
    failure = models.CharField(max_length=12, null=True)  # This is the key of its `Cause`.
    arguments = ContentField()
    cwd = ContentField(default=str)  # Its caller will run it in this folder, if it named one.
    span = models.CharField(max_length=16, null=True)  # Its caller made it within this span.
    repairs = ContentField(default=list)
    before_edits = ContentField(null=True)  # After an edit, this has the model's own arguments.
    recovery = ContentField(default=list)  # The model gets these notes with the result.
    faulted = models.BooleanField(default=False)  # The tool was out of order; it did not say no.
    waits_from = models.IntegerField(null=True)  # The call waited for the write in this slot.
    broke_midway = models.BooleanField(default=False)  # The write failed, perhaps after its effect.
    outcome = models.ForeignKey(Step, models.SET_NULL, null=True, related_name="+")

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    in_doubt = models.BooleanField(default=False)  # An attempt may have taken effect unseen.
    deadline = models.DateTimeField(null=True)  # The latest attempt is stopped by then.
    by_caller = models.BooleanField(default=False)  # Whoever submitted the call runs its tool.
    wanted_at = models.DateTimeField(null=True)  # A client last waited for it to start then.
    # A repeated submission finds the call by this hash, until it ends or, over MCP, is delivered.
    join_key = models.CharField(max_length=64, null=True)
    # An approved call starts then. While it runs, this is when its lease lapses.
    due_at = models.DateTimeField(null=True)

    objects = CallQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="one_per_number"),
            one_of("status", CallStatus, "call_status_is_known"),
            models.CheckConstraint(
                condition=Q(ended_at__isnull=False) | Q(status__in=[str(each) for each in OPEN]),
                name="open_call_has_an_open_status",
            ),
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="call_due"),
            models.Index(
                fields=["join_key"],
                condition=Q(join_key__isnull=False),
                name="call_by_join_key",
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
            models.Index(fields=["failure", "run"], condition=HAS_CAUSE, name="call_by_failure"),
            models.Index(fields=["tool", "created_at"], condition=WRITES, name="write_by_time"),
            models.Index(fields=["tool", "ended_at", "created_at"], name="call_by_end"),
        ]

    @property
    def proposed_arguments(self) -> Json:
        return self.arguments if self.before_edits is None else self.before_edits

    @property
    def inferred_failure(self) -> bool:
        return (self.status, self.error_type) == (CallStatus.SUCCEEDED, ErrorType.TOOL_ERROR)

    @property
    def is_reported(self) -> bool:
        return self.number > REPORTED

    @property
    def is_in_session(self) -> bool:
        """Its caller named a session, and so can come back for it after a restart."""
        return bool(self.join_key) and not self.run.attended

    @property
    def is_wanted(self) -> bool:
        return self.wanted_at is not None and timezone.now() - self.wanted_at < WANTED_FOR

    @property
    def reported_by_caller(self) -> bool:
        return self.is_reported or bool(self.outcome and self.outcome.ending.reported_by_caller)

    @property
    def is_help_request(self) -> bool:
        return self.tool == HELP_TOOL and self.follows_id is not None

    @property
    def is_question(self) -> bool:
        return self.tool == desk_tools.ASK.name and self.is_the_desks and bool(self.needs)

    @property
    def is_the_desks(self) -> bool:
        return desk_tools.is_one(self.tool, self.risk)

    @property
    def unsettled(self) -> bool:
        return self.status == CallStatus.UNKNOWN and self.ended_at is None

    @property
    def is_superseded(self) -> bool:
        """Its outcome stayed unknown, and a new call has taken its place."""
        return self.status == CallStatus.UNKNOWN and self.ended_at is not None

    @property
    def error(self) -> JsonObject | None:
        fault = self.outcome.ending.error if self.outcome else None
        return vars(fault) if fault else None

    @property
    def edited_arguments(self) -> JsonObject | None:
        """The arguments as a person edited them, here or in a call whose place this one took."""
        if self.before_edits is None:
            return self.follows.edited_arguments if self.follows else None
        edited: JsonObject = self.arguments
        return edited
