"""Reading runs' steps from their spans, in the background and outside any transaction."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from traces import steps
from traces.audit.events import Event
from traces.expressions import unindexed
from traces.importing import rewriting
from traces.importing.readers import trace
from traces.importing.readers.twins import Gated
from traces.lifecycle.runs import complete_idle
from traces.lifecycle.work import locked
from traces.models import AuditRecord, Run, TraceSpan, span, team
from traces.models.run import UNREAD, in_lock_order
from traces.recording import RecordedStep, Recording
from traces.spans import Span
from traces.vocabulary import StepKind

logger = logging.getLogger(__name__)
_LEASE = timedelta(minutes=2)
_SPANS_AT_ONCE = 1_000


def keep_up() -> None:
    """Each worker takes the runs that no other is reading."""
    free = Q(reading_until=None) | Q(reading_until__lt=timezone.now())
    catch_up(Run.objects.filter(free))


def catch_up(runs: QuerySet[Run]) -> None:
    for ids in _batches(runs.filter(UNREAD)):
        began = timezone.now()
        _reserve(runs.filter(pk__in=ids), until=began + _LEASE)
        reserved = Run.objects.filter(pk__in=ids, reading_until=began + _LEASE)
        with team.read_once():
            _read(list(reserved.select_related("started_by")), began)


@transaction.atomic
def _reserve(runs: QuerySet[Run], *, until: datetime) -> None:
    """An update alone would lock the rows in any order."""
    ids = list(in_lock_order(runs).values_list("id", flat=True))
    Run.objects.filter(pk__in=ids).update(reading_until=until)


def _batches(runs: QuerySet[Run]) -> Iterator[list[str]]:
    """Short traces go first, so that a long one holds none of them up."""
    batch, size = list[str](), 0
    for run_id, number in runs.order_by("span_count").values_list("id", "span_count"):
        if batch and size + number > _SPANS_AT_ONCE:
            yield batch
            batch, size = [], 0
        batch, size = [*batch, run_id], size + number
    if batch:
        yield batch


def _read(runs: list[Run], began: datetime) -> None:
    kept: dict[str, list[Span]] = defaultdict(list)
    rows = TraceSpan.objects.filter(run__in=runs).order_by("number")
    for run_id, deflated in rows.values_list("run", "deflated"):
        kept[run_id].append(span.unpack(deflated))
    rewriting.write([rewriting.Rewrite(run, _reading(run, kept[run.id])) for run in runs])
    for run in runs:
        roots = [number for number, each in enumerate(kept[run.id], 1) if _is_root(each)]
        if run.is_joined and not run.ended_at and roots:
            _complete_if_over(run, roots[-1])
    # A long trace that keeps growing is left alone for as long as it took, to spare the processor.
    now = timezone.now()
    ours = Run.objects.filter(pk__in=[run.id for run in runs], reading_until=began + _LEASE)
    _reserve(ours, until=now + (now - began))


def _is_root(each: Span) -> bool:
    return not each.parent and not each.is_event


def _complete_if_over(run: Run, root: int) -> None:
    """A root span is sent when its job has ended, so the run need not wait for further calls.

    A call that came after the root shows that the work has outlived it, as a background task does.
    """
    with locked(run.id) as work:
        if not (work.run.ended_at or work.open_calls) and _came_after_every_call(run, root):
            complete_idle(work)


def _came_after_every_call(run: Run, number: int) -> bool:
    """The log gives the order of a span and the calls, since the sender's clock may be off."""
    records = AuditRecord.objects.alias(did=unindexed("action")).filter(run=run.id).order_by("seq")
    last_call = records.filter(did=Event.CALL_PROPOSED).reverse().values("seq")[:1]
    batch = records.filter(did=Event.SPANS_RECEIVED, seq__gt=last_call).first()
    return batch is not None and batch.fields["first"] <= number


def _reading(run: Run, kept: list[Span]) -> trace.Reading:
    if not (spans := span.with_events(kept[: run.span_count])):
        return _remark("Only events of this trace have arrived, and none of its spans.")
    gated, known = _on_record(run) if run.is_joined else ([], set())
    try:
        return trace.read(spans, gated, known, run.salt)
    except Exception:
        logger.exception("Could not read the spans of %s", run.id)
        return _remark("The desk could not read a conversation from these spans. See the trace.")


def _on_record(run: Run) -> tuple[list[Gated], set[str]]:
    """The gated calls of an external run, and the messages that its caller sent with them."""
    gated = [
        Gated(c.id, c.tool, [c.arguments, c.before_edits], c.span or "", c.created_at.timestamp())
        for c in run.calls.own().filter(follows=None).order_by("number")
    ]
    said = run.steps.filter(
        position__lte=run.step_count, kind__in=[StepKind.MESSAGE, StepKind.TURN]
    )
    return gated, {text for step in said if (text := step.body.get("text"))}


def _remark(text: str) -> trace.Reading:
    recording = Recording(steps=[RecordedStep.of(steps.Notice(text=text))])
    return trace.Reading(recording, [("trace", "notice")], {})
