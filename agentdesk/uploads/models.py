"""Uploads and their reports. The bytes wait in the database, which is all that workers share."""

from collections.abc import Collection
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from traces.actors import Actor
from traces.fields import ContentField, PayloadField
from traces.importing.reports import Report
from traces.masks import Mask
from traces.models.scope import Scoped
from traces.text import count


class UploadQuerySet(Scoped["Upload"]):
    def started_by(self, actor: Actor) -> Self:
        return self.filter(started_by=actor.id)

    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        """Any file may hold a team's runs, and even its name may tell of them."""
        return self.started_by(actor)


class Upload(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    started_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now, db_index=True)
    agent = PayloadField(default=str)
    files = ContentField(Mask.record)  # Each has its name and its size.
    # A worker should take it then. While one is at work, this is when its lease lapses.
    due_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    files_done = models.IntegerField(default=0)
    percent = models.IntegerField(default=0)
    told = ContentField(Mask.record, default=list)  # The last report may be of a file in hand.
    failure = models.CharField(max_length=400, default="")

    objects = UploadQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="upload_due")
        ]

    @property
    def reports(self) -> list[Report]:
        return [Report(**each) for each in self.told]

    @property
    def title(self) -> str:
        more = len(self.files) - 1
        return str(self.files[0]["name"]) + (f" and {count(more, 'other file')}" if more else "")

    @property
    def outline(self) -> str:
        reports = self.reports
        if self.due_at:
            return f"importing, {self.percent}% done" if self.attempts else "waiting for a worker"
        refused = sum(report.refused for report in reports)
        said = f"imported {count(sum(report.runs for report in reports), 'run')}"
        said += f", refused {count(refused, 'record')}" if refused else ""
        return said + (", and was given up" if self.failure else "")

    @property
    def stage(self) -> str:
        """This changes whenever the upload's page does."""
        met = sum(each.runs + each.already_here + each.refused for each in self.reports)
        return f"{self.attempts}-{self.percent}-{met}" if self.due_at else "ended"


class Chunk(models.Model):
    """A piece of an uploaded file. It is deleted before the upload ends."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="chunks")
    file = models.IntegerField()  # This is the file's index in the upload's list.
    data = models.BinaryField()
