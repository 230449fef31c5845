"""The records, and the executions, that some filters ask for."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from django.db.models import Exists, OuterRef, Q, QuerySet

from traces import payloads
from traces.audit.chain import seal
from traces.audit.events import ENDINGS, Event
from traces.audit.filters import Filters
from traces.audit.reconcile import Reconciliation
from traces.audit.verify import batches
from traces.fields import unindexed
from traces.models import AuditRecord, Call
from traces.payloads import Json, JsonObject
from traces.vocabulary import CallStatus, Risk

BEGINNINGS = (Event.RUN_STARTED, Event.RUN_REPLAYED)
_FEW = 1_000
_OUTCOMES = (*ENDINGS, Event.CALL_UNKNOWN)


@dataclass(frozen=True)
class Execution:
    """All but the arguments come from the chain, so an erased run's executions still show."""

    seq: int
    at: str
    run: str
    call: str
    agent: str
    tool: str
    risk: str
    arguments: Json
    erased: bool
    altered: bool  # the stored arguments are not those on record, and are withheld
    started_by: str
    approved_by: list[str]
    outcome: str
    run_by_caller: bool  # then the outcome is the caller's word


def records(filters: Filters) -> QuerySet[AuditRecord]:
    exact = filters.exact | ({"actor": filters.actor} if filters.actor else {})
    found = AuditRecord.objects.filter(**exact)
    # Neither database knows in advance which value is the rare one, whose index it should walk.
    for column in exact if len(exact) > 1 else ():
        if (few := _few(AuditRecord.objects.filter(**{column: exact[column]}), "seq")) is not None:
            hidden = AuditRecord.objects.alias(**{f"its_{c}": unindexed(c) for c in exact})
            found = hidden.filter(seq__in=few, **{f"its_{c}": value for c, value in exact.items()})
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


def starts(filters: Filters) -> QuerySet[AuditRecord]:
    """One record for each executed call. A person is whoever started its run, or approved it."""
    found = records(replace(filters, actor="", action=Event.CALL_STARTED))
    if not filters.actor:
        return found
    if (runs := _few(AuditRecord.objects.filter(actor=filters.actor), "run")) is not None:
        found = found.filter(
            seq__in=AuditRecord.objects.filter(run__in=set(runs) - {""}).values("seq")
        )
    theirs = AuditRecord.objects.alias(by=unindexed("actor"), did=unindexed("action")).filter(
        Q(did__in=BEGINNINGS) | Q(did=Event.CALL_APPROVED, call=OuterRef("call")),
        run=OuterRef("run"),
        by=filters.actor,
    )
    return found.filter(Exists(theirs))


def _few(found: QuerySet[AuditRecord], column: str) -> list[Json] | None:
    values = list(found.values_list(column, flat=True)[: _FEW + 1])
    return values if len(values) <= _FEW else None


def executions(started: Sequence[JsonObject]) -> list[Execution]:
    calls = [record["call"] for record in started]
    related = AuditRecord.objects.filter(run__in={record["run"] for record in started})
    starters, outcomes = {}, {}
    telling = related.filter(Q(call__in=calls) | Q(call="")).order_by("seq")
    for action, run, call, actor, line in telling.values_list(
        "action", "run", "call", "actor", "line"
    ):
        if action in BEGINNINGS:
            starters[run] = actor
        elif action in _OUTCOMES:
            outcomes[call] = AuditRecord(line=line).fields.get("status", "")
    stored = Call.objects.filter(pk__in=calls).values_list("id", "run__salt", "arguments")
    sealed = {record["call"]: record.get("arguments") for record in started}
    altered = {
        id for id, salt, value in stored if seal(salt, id, payloads.dumps(value)) != sealed[id]
    }
    arguments = {id: None if id in altered else value for id, _, value in stored}
    return [
        Execution(
            **{
                key: record.get(key, "")
                for key in ("seq", "at", "run", "call", "agent", "tool", "risk")
            },
            arguments=arguments.get(record["call"]),
            erased=record["call"] not in arguments,
            altered=record["call"] in altered,
            started_by=starters.get(record["run"], ""),
            approved_by=authority(record),
            outcome=outcomes.get(record["call"], CallStatus.RUNNING),
            run_by_caller=record["actor"]["kind"] != "system",
        )
        for record in started
    ]


def authority(started: JsonObject) -> list[str]:
    """On whose word a call ran. An L1 call needs nobody's."""
    standing = [f"{kind} {started[kind]}" for kind in ("rule", "grant") if kind in started]
    return [*started.get("approvers", ()), *standing]


def parsed(found: QuerySet[AuditRecord]) -> Iterator[list[JsonObject]]:
    for rows in batches(found, "line"):
        yield [fields for _, line in rows if (fields := AuditRecord(line=line).fields)]


def reconcile(period: Filters) -> Reconciliation:
    reconciliation = Reconciliation(period)
    by_level = (AuditRecord.objects.filter(risk=level) for level in (Risk.L2, Risk.L3))
    streams = (chain.from_iterable(parsed(level)) for level in by_level)
    for record in heapq.merge(*streams, key=lambda record: record["seq"]):
        reconciliation.add(record)
    return reconciliation
