"""The stored log's executions: which of them some filters ask for, and what is known of each."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from django.db.models import Exists, Min, OuterRef, Q, QuerySet, Value
from django.db.models.functions import StrIndex, Substr
from django.db.models.lookups import GreaterThan

from traces import masking
from traces.actors import SYSTEM
from traces.audit import ledger, selection
from traces.audit.contents import Stored
from traces.audit.events import Event
from traces.audit.filters import Filters
from traces.audit.ledger import Entry, Execution, Ledger
from traces.expressions import LongList, unindexed
from traces.models import AuditRecord, Run
from traces.payloads import JsonObject
from traces.vocabulary import HELP_TOOL, Mode

_GRANT_KEY = '"grant":"'
# Queries made from this walk the index by run, whichever actor or action they ask for.
_by_run = AuditRecord.objects.alias(by=unindexed("actor"), did=unindexed("action"))


def matching(filters: Filters) -> QuerySet[AuditRecord]:
    """The first record of each execution. A person matches as `Entry.involves` says."""
    if lost := _without_a_start():
        found = selection.records(replace(filters, actor="", action=""))
        found = found.filter(Q(action=Event.CALL_STARTED) | _among(lost))
    else:
        found = selection.records(replace(filters, actor="", action=Event.CALL_STARTED))
    return _involving(filters.actor, found) if filters.actor else found


def read(first: Sequence[JsonObject]) -> list[Execution]:
    return [entry.execution for entry in entries(first)]


def entries(first: Sequence[JsonObject]) -> list[Entry]:
    """The executions that begin with these records, with the content that is left of them."""
    records = _records_behind(first)
    of_call = defaultdict(list)
    for record in records:
        of_call[record.get("call")].append(record)
    stored, found = Stored(first), _enter(first, records)
    for entry in found:
        _add_content(entry, of_call[entry.execution.call], stored)

    # Erasures are read last, so that one which has only just happened is not taken for tampering.
    missing = {entry.execution.run for entry in found if entry.execution.altered}
    erasures = _by_run.filter(run__in=missing, did=Event.RUN_ERASED)
    erased = set(erasures.values_list("run", flat=True))
    for entry in found:
        if entry.execution.run in erased:
            entry.execution.erased, entry.execution.altered = True, False
    return found


def _without_a_start() -> list[int]:
    """The `call.unknown` records of calls that a restored backup left in doubt."""
    started = _by_run.filter(run=OuterRef("run"), call=OuterRef("call"), did=Event.CALL_STARTED)
    doubted = AuditRecord.objects.filter(~Exists(started), action=Event.CALL_UNKNOWN)
    return list(doubted.exclude(tool=HELP_TOOL).values_list("seq", flat=True))


def _involving(person: str, found: QuerySet[AuditRecord]) -> QuerySet[AuditRecord]:
    theirs = _by_run.filter(by=person)
    askings = theirs.filter(did__in=ledger.BEGINNINGS if person == SYSTEM.name else ledger.ASKINGS)
    asked = askings.filter(run=OuterRef("run"), seq__lt=OuterRef("seq"))
    decided = theirs.filter(run=OuterRef("run"), call=OuterRef("call"), did__in=ledger.DECISIONS)
    involved = Q(Exists(asked | decided))

    naming = Value(f'"end_user_account":{json.dumps(person)}')
    named = dict(found.filter(GreaterThan(StrIndex("line", naming), 0)).values_list("seq", "run"))
    involved |= _among(list(named))

    replays = _live_replays(askings)
    for batch in selection.parsed(found.filter(run__in=LongList(replays))) if replays else ():
        entered = _enter(batch, _records_behind(batch))
        involved |= _among([each.execution.seq for each in entered if each.involves(person)])

    made = selection.records(Filters(actor=person, action=Event.GRANT_CREATED))
    if grants := [record.fields["grant"] for record in made if record.fields]:
        cited = Substr(
            "line", StrIndex("line", Value(_GRANT_KEY)) + len(_GRANT_KEY), len(grants[0])
        )
        return found.alias(grant=cited).filter(involved | Q(grant__in=LongList(grants)))
    if (runs := selection.few(AuditRecord.objects.filter(actor=person), "run")) is not None:
        runs = [*filter(None, runs), *replays, *named.values()]
        of_runs = AuditRecord.objects.filter(run__in=LongList(runs))
        found = found.filter(seq__in=of_runs.values("seq"))
    return found.filter(involved)


def _live_replays(askings: QuerySet[AuditRecord]) -> list[str]:
    """The replays of the runs in which these records lie, and their replays in turn."""
    found, live = [], Run.objects.filter(mode=Mode.LIVE).values_list("id", flat=True)
    level = live.filter(Exists(askings.filter(run=OuterRef("origin"))), origin__gt="")
    while ids := list(level):
        found += ids
        level = live.filter(origin__in=LongList(ids))
    return found


def _among(seqs: list[int]) -> Q:
    return Q(seq__in=LongList(seqs, "bigint"))


def _records_behind(first: Sequence[JsonObject]) -> list[JsonObject]:
    """The records of the calls, of their grants and of each requester's first asking, in order."""

    def fields(records: QuerySet[AuditRecord]) -> list[JsonObject]:
        return [record.fields for record in records.only("line") if record.fields]

    runs = {record["run"] for record in first}
    found = fields(_by_run.filter(run__in=runs, call__in=[record["call"] for record in first]))
    if tools := {record["tool"] for record in found if "grant" in record}:
        found += fields(AuditRecord.objects.filter(action=Event.GRANT_CREATED, tool__in=tools))
    seen = set[str]()
    while runs := runs - seen:
        seen |= runs
        askings = _by_run.filter(run__in=runs, did__in=ledger.ASKINGS).values("run", "actor")
        earliest = askings.annotate(earliest=Min("seq")).values("earliest")
        found += (asked := fields(AuditRecord.objects.filter(seq__in=earliest)))
        runs = {record["origin"] for record in asked if "origin" in record}
    return sorted({record["seq"]: record for record in found}.values(), key=lambda r: r["seq"])


def _enter(first: Sequence[JsonObject], records: Sequence[JsonObject]) -> list[Entry]:
    book = Ledger()
    for record in records:
        book.add(record)
    return [book.entries[record["call"]] for record in first]


def _add_content(entry: Entry, records: Sequence[JsonObject], stored: Stored) -> None:
    """Only what still matches its seal is shown. `records` are those of the call."""
    execution, by_seq = entry.execution, {record["seq"]: record for record in records}
    sealing = [record for record in records if "arguments" in record]
    call = stored.calls.get(execution.call)
    if not (call and sealing):
        execution.altered = True
        return
    start = by_seq.get(entry.last_start)
    arguments = stored.sealed_arguments(start) if start else call.arguments
    execution.altered = not (
        stored.seal(sealing[0], arguments) == (start or sealing[-1]).get("arguments")
        and stored.cwd_holds(sealing[0])
    )
    if not execution.altered:
        execution.arguments = masking.shown(json.loads(arguments))
        execution.cwd = masking.shown(json.loads(call.cwd))
    if settlement := by_seq.get(entry.settlement):
        said = Stored([settlement])
        if not said.salt(settlement) or said.fault(settlement):
            execution.altered = True
        else:
            execution.settled_reason = masking.shown(json.loads(said.body(settlement))["reason"])
