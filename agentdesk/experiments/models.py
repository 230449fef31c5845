"""Suites and experiments. All of a run's words are in its cases and their trials."""

from collections.abc import Collection
from enum import StrEnum
from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from agentdesk.experiments.cases import Gist, Said, Spec
from traces import payloads
from traces.actors import Actor
from traces.fields import ContentField, PayloadField, choices, one_of
from traces.masks import Mask
from traces.models import Run
from traces.models.scope import Scoped


def agent_hash(agent: str) -> str:
    """A suite keeps hashes of agents' names, since an imported run's has to stay erasable."""
    return payloads.sha256(agent)


class SuiteQuerySet(Scoped["Suite"]):
    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        """A suite that has ever held a team's case is that team's, with its experiments."""
        hashes, suites = set(map(agent_hash, agents)), Suite.objects.values_list("name", "agents")
        return self.exclude(pk__in=[name for name, held in suites if hashes.intersection(held)])


class Suite(models.Model):
    """The search that made it is not kept, since that may quote a run that is erased later."""

    name = models.CharField(primary_key=True, max_length=64)
    by = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)
    agents = PayloadField(default=list)  # This has the hash of each agent that a case ever had.

    objects = SuiteQuerySet.as_manager()


class CaseQuerySet(Scoped["Case"]):
    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        return self.filter(suite__in=Suite.objects.clear_of(agents, actor))

    def current(self) -> Self:
        return self.filter(is_current=True).order_by("at", "key")


class Case(models.Model):
    """An edit makes a new row, so that earlier experiments keep what they were judged by."""

    id = models.CharField(primary_key=True, max_length=24)
    suite = models.ForeignKey(Suite, models.CASCADE, related_name="cases")
    key = models.CharField(max_length=64)  # It stays the same through edits, and in the file.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    is_current = models.BooleanField(default=True)
    passed_before = models.BooleanField()
    brief = ContentField(Mask.record)
    scene = ContentField(Mask.record)
    at = models.DateTimeField(default=timezone.now)

    objects = CaseQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["suite", "key"], condition=Q(is_current=True), name="one_current_case"
            )
        ]

    @cached_property
    def gist(self) -> Gist:
        return Gist.model_validate(self.brief)

    @cached_property
    def spec(self) -> Spec:
        return Spec.model_validate(self.brief | {"scene": self.scene})


class Status(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class ExperimentQuerySet(Scoped["Experiment"]):
    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        suites = Suite.objects.clear_of(agents, actor)
        return self.filter(suite__in=suites).exclude(agent__in=agents)


class Experiment(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    suite = models.ForeignKey(Suite, models.CASCADE, related_name="experiments")
    status = models.CharField(max_length=16, choices=choices(Status), default=Status.RUNNING.value)
    settings = models.CharField(max_length=64)  # Its agents' prompts and tools come from these.
    system = ContentField(null=True)
    model = models.CharField(max_length=64, blank=True)
    agent = models.CharField(max_length=64, blank=True)
    trials = models.IntegerField()
    by = models.CharField(max_length=150)
    at = models.DateTimeField(default=timezone.now)

    objects = ExperimentQuerySet.as_manager()

    class Meta:
        constraints = [one_of("status", Status, "experiment_status_is_known")]


class TrialQuerySet(Scoped["Trial"]):
    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        return self.filter(experiment__in=Experiment.objects.clear_of(agents, actor))


class Trial(models.Model):
    """One go of a model at one case. It is no run, so no overview, search or inbox has it."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="+")
    case = models.ForeignKey(Case, models.CASCADE, related_name="trials")
    agent = models.CharField(max_length=64, blank=True)  # This is one from the settings, or none.
    model = models.CharField(max_length=64)
    has_bare_tools = models.BooleanField(default=False)
    # A worker should ask the model then. While one is asking, this is when its lease lapses.
    due_at = models.DateTimeField(null=True, default=timezone.now)
    attempts = models.IntegerField(default=0)
    outcome = models.CharField(max_length=8, blank=True)
    why = ContentField(default=str)
    is_unanswered = models.BooleanField(default=False)  # The model gave no usable reply.
    transcript = ContentField(Mask.record, default=list)
    cost = models.FloatField(null=True, default=0)  # This is None once a reply's is unknown.

    objects = TrialQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="trial_due")
        ]

    @property
    def said(self) -> list[Said]:
        return [Said.model_validate(each) for each in self.transcript]
