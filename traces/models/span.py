"""The spans of a run's trace. They are kept as they came, and are only ever added."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self

from django.db import models

from traces import masking, payloads
from traces.masks import Mask
from traces.models.run import Run
from traces.spans import Span


class TraceSpan(models.Model):
    """The columns are for drawing the tree without unpacking every span."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="spans", db_index=False)
    number = models.IntegerField(default=0)  # A run's rows are counted from 1, as they arrive.
    span_id = models.CharField(max_length=64)
    parent = models.CharField(max_length=64, blank=True)
    started_at = models.DateTimeField(null=True)
    failed = models.BooleanField(default=False)
    is_event = models.BooleanField(default=False)
    deflated = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "span_id"], name="one_per_span")]
        indexes = [models.Index(fields=["run", "number"], name="span_by_number")]

    @classmethod
    def of(cls, span: Span, *, failed: bool) -> Self:
        return cls(
            span_id=span.id,
            parent=span.parent[:64],
            started_at=datetime.fromtimestamp(span.start, UTC),
            failed=failed,
            is_event=span.is_event,
            deflated=zlib.compress(payloads.dumps(vars(span)).encode(), 1),
        )


def unpack(deflated: bytes | memoryview) -> Span:
    return Span(**masking.shown(json.loads(zlib.decompress(deflated)), Mask.record))


def with_events(kept: Iterable[Span]) -> list[Span]:
    """The spans among `kept`, each with the events among them that were sent apart from it."""
    spans, events = [], defaultdict(list)
    for each in sorted(kept, key=lambda each: each.start):
        if each.is_event:
            events[each.parent].append(each.as_event)
        else:
            spans.append(each)
    return [replace(s, events=s.events + events[s.id]) if s.id in events else s for s in spans]


def whole(run: Run, ids: Iterable[str]) -> list[Span]:
    """Those of the run's spans, with their events."""
    ids = list(ids)
    rows = run.spans.filter(is_event=False, span_id__in=ids)
    events = run.spans.filter(is_event=True, parent__in=ids).order_by("number")
    blobs = (each for found in (rows, events) for each in found.values_list("deflated", flat=True))
    return with_events(map(unpack, blobs))
