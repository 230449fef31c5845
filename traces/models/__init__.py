"""Runs, their steps and calls, and the audit chain. They change only in `traces.lifecycle`."""

from traces.models.audit import AuditHead, AuditRecord
from traces.models.call import WANTED_FOR, Call
from traces.models.run import UNINDEXED, Run, Setup
from traces.models.step import Attachment, Passage, Step, TraceSpan

__all__ = [
    "UNINDEXED",
    "WANTED_FOR",
    "Attachment",
    "AuditHead",
    "AuditRecord",
    "Call",
    "Passage",
    "Run",
    "Setup",
    "Step",
    "TraceSpan",
]
