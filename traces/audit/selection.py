"""The records that some filters ask for."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from django.db.models import QuerySet

from traces.audit.filters import Filters
from traces.audit.reconciliation import Reconciliation
from traces.audit.signers import KEY_EVENTS
from traces.audit.verification import batches
from traces.expressions import unindexed
from traces.models import AuditRecord
from traces.payloads import Json, JsonObject
from traces.vocabulary import Risk

_FEW = 1_000


def as_recorded(filters: Filters) -> Filters:
    """Spell each name in the case that the records give it, so that `l3` finds `L3`."""
    for column, name in (filters.exact | {"actor": filters.actor}).items():
        if name and not AuditRecord.objects.filter(**{column: name}).exists():
            alike = AuditRecord.objects.filter(**{f"{column}__iexact": name})
            for spelling in alike.values_list(column, flat=True)[:1]:
                filters = replace(filters, **{column: spelling})
    return filters


def records(filters: Filters) -> QuerySet[AuditRecord]:
    exact = filters.exact | ({"actor": filters.actor} if filters.actor else {})
    found = AuditRecord.objects.filter(**exact)
    # Neither database knows in advance which value is the rare one, whose index it should walk.
    for column in exact if len(exact) > 1 else ():
        if (seqs := few(AuditRecord.objects.filter(**{column: exact[column]}), "seq")) is not None:
            hidden = AuditRecord.objects.alias(**{f"its_{c}": unindexed(c) for c in exact})
            found = hidden.filter(seq__in=seqs, **{f"its_{c}": value for c, value in exact.items()})
            break
    for lookup, moment in (("at__gte", filters.since), ("at__lt", filters.until)):
        found = found.filter(**{lookup: moment}) if moment else found
    # Bound `seq` too, which every index holds. Clocks may disagree a little, so leave some room.
    by_time = AuditRecord.objects.values_list("seq", flat=True)
    if filters.since:
        before = by_time.filter(at__lt=filters.since).order_by("-at").first() or 0
        found = found.filter(seq__gt=before - 10_000)
    if filters.until and (after := by_time.filter(at__gte=filters.until).order_by("at").first()):
        found = found.filter(seq__lt=after + 10_000)
    return found


def few(found: QuerySet[AuditRecord], column: str) -> list[Json] | None:
    """The records' values in that column, or None if there are too many to list in a query."""
    values = list(found.values_list(column, flat=True)[: _FEW + 1])
    return values if len(values) <= _FEW else None


def parsed(found: QuerySet[AuditRecord]) -> Iterator[list[JsonObject]]:
    for rows in batches(found, "line"):
        yield [fields for _, line in rows if (fields := AuditRecord(line=line).fields)]


def reconcile(period: Filters) -> Reconciliation:
    reconciliation = Reconciliation(period)
    # The parts are read at different times, so all must end at the same record.
    newest = AuditRecord.objects.values_list("seq", flat=True).order_by("seq").last() or 0
    so_far = AuditRecord.objects.filter(seq__lte=newest)
    parts = [so_far.filter(risk=level) for level in (Risk.L2, Risk.L3)]
    parts += [so_far.filter(action=action) for action in KEY_EVENTS]
    streams = (chain.from_iterable(parsed(part)) for part in parts)
    for record in heapq.merge(*streams, key=lambda record: record["seq"]):
        reconciliation.add(record)
    return reconciliation
