"""Runs with their steps, calls and spans, and the audit chain.

A run that is under way changes only through `traces.lifecycle`. Imports and erasure write in bulk.
"""

from traces.models.audit import AuditHead, AuditRecord
from traces.models.call import WANTED_FOR, Call
from traces.models.run import REPORTED, UNINDEXED, Run, Setup
from traces.models.span import TraceSpan
from traces.models.step import Attachment, Passage, Step

__all__ = [
    "REPORTED",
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
