"""The rows of the audit chain. `traces.audit.log` alone writes them."""

import json
from functools import cached_property

from django.db import models

from traces.payloads import JsonObject


class AuditRecord(models.Model):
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
    step = models.IntegerField(default=0)  # This is the last step that the record seals.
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


class AuditHead(models.Model):
    """The one row that writers lock to take the next `seq`."""

    seq = models.BigIntegerField()
    hash = models.CharField(max_length=64)
