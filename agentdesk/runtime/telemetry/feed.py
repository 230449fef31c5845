"""Following the audit log, and sending the spans that its records end.

The log has only what was committed, in order, from every process. One row says how far it has been
sent, so a collector that is away or a worker that dies only delays, and nothing waits in memory.
"""

import logging
from datetime import timedelta

from django.db import DatabaseError, InterfaceError
from django.utils import timezone

from agentdesk.runtime import capacity, leases, privacy
from agentdesk.runtime.models import SpanCursor
from agentdesk.runtime.telemetry import variables
from agentdesk.runtime.telemetry.collector import Collector
from agentdesk.runtime.telemetry.spans import ACTIONS, Outgoing, RunSpans
from traces.models import AuditHead, AuditRecord, Run
from traces.vocabulary import Mode

logger = logging.getLogger(__name__)
_RECORDS_AT_ONCE = 500
_CHARACTERS_AT_ONCE = 1_000_000
_LEASE = timedelta(seconds=30)  # If a sender takes longer, another may send the same spans again.
_AFTER_FAILURE = timedelta(seconds=5)
_KEPT_FOR = timedelta(hours=24)


class Feed:
    """The first one on a desk begins at the end of the log, so that no history is sent."""

    def __init__(self) -> None:
        self._collector, self._with_content = Collector(), variables.wants_content()
        SpanCursor.objects.get_or_create(pk=1, defaults={"seq": AuditHead.objects.get().seq})

    def __call__(self) -> None:
        while self._send_next() and not capacity.closed.is_set():
            pass

    def _send_next(self) -> bool:
        """Send one batch, unless another worker is at it. Returns whether more may be waiting."""
        cursor, head, now = SpanCursor.objects.get(), AuditHead.objects.get().seq, timezone.now()
        if cursor.seq >= head or cursor.due_at > now:
            return False
        unchanged = SpanCursor.objects.filter(seq=cursor.seq)
        if not unchanged.filter(due_at=cursor.due_at).update(due_at=now + _LEASE):
            return False
        with privacy.masked():
            spans, reached = self._batch(_past_the_stale(cursor.seq), head)
        leases.release_connection()
        if not self._collector.send(spans):
            unchanged.update(due_at=timezone.now() + _AFTER_FAILURE)
            return False
        unchanged.update(seq=reached, due_at=timezone.now())
        return reached < head

    def _batch(self, after: int, head: int) -> tuple[list[Outgoing], int]:
        """Returns the spans of the next records, and the last record that was read.

        Only live runs have spans. Received spans never make one, so a desk may send to itself.
        """
        last = max(after, min(head, after + _RECORDS_AT_ONCE))
        window = AuditRecord.objects.filter(seq__gt=after, seq__lte=last).order_by("seq")
        records = [record for record in window if record.action in ACTIONS]
        named = Run.objects.filter(pk__in={record.run for record in records})
        runs = {
            run.id: RunSpans(run, with_content=self._with_content)
            for run in named.filter(mode=Mode.LIVE, erased_at=None)
        }
        spans, size = list[Outgoing](), 0
        for record in (each for each in records if each.run in runs):
            spans += (ended := _ended_by(record, runs[record.run]))
            size += sum(len(str(value)) for span in ended for value in span.attributes.values())
            if size > _CHARACTERS_AT_ONCE:
                return spans, record.seq
        return spans, last


def _ended_by(record: AuditRecord, run: RunSpans) -> list[Outgoing]:
    try:
        return list(run.ended_by(record))
    except (DatabaseError, InterfaceError):
        raise
    except Exception:  # One record must not hold up all the later ones.
        logger.exception("The spans of audit record %s could not be built", record.seq)
        return []


def _past_the_stale(seq: int) -> int:
    """A desk that has not sent for months must not flood its collector once it does again."""
    limit = timezone.now() - _KEPT_FOR
    if not AuditRecord.objects.filter(seq=seq + 1, at__lt=limit).exists():
        return seq
    stale = AuditRecord.objects.filter(at__lt=limit).latest("at", "seq").seq
    logger.warning("The spans of audit records %s to %s are too old to send.", seq + 1, stale)
    return max(seq + 1, stale)
