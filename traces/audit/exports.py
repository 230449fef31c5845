"""The audit's downloads. Each goes on record first, and is then made a batch at a time."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.db import transaction

from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import chain, executions, log, selection, signing
from traces.audit.contents import Stored
from traces.audit.events import Event, sentence
from traces.audit.filters import Filters
from traces.audit.ledger import Execution
from traces.audit.verification import batches
from traces.models import AuditHead, AuditRecord
from traces.payloads import Json, JsonObject
from traces.text import reveal

_RECORD_COLUMNS = ("seq", "at", "actor", "role", "channel", "action", "summary")
_RECORD_LINKS = ("agent", "tool", "risk", "run", "call")
# A spreadsheet would run such a cell as a formula, or turn it into a number or a date.
_NOT_TEXT = re.compile(r"[\s=+\-@]|[\d.,/: eE+%-]+$|(?i:true|false)$")


def own_key() -> Ed25519PrivateKey:
    return signing.read_private_key(settings.SIGNING_KEY_FILE)


def checkpoint(head: AuditHead) -> str:
    return "".join(signing.signed([], own_key(), "checkpoint", head))


def records_as_lines(filters: Filters, *, actor: Actor) -> Iterator[str]:
    """Without filters the file is the whole log, which also proves that nothing is left out."""
    kind = "extract" if filters.given else "log"
    head = _record_export(kind, filters, actor)
    chunks = ("".join(_line(*row[1:]) for row in rows) for rows in _records(filters, head))
    return signing.signed(chunks, own_key(), kind, head, filters.given)


def records_as_csv(filters: Filters, *, actor: Actor) -> Iterator[str]:
    def cells(line: str, hash: str) -> list[Json]:
        record = AuditRecord(line=line).fields
        who = record.get("actor", {})
        person = [who.get(key) for key in ("name", "role", "channel")]
        what = [record.get("action"), sentence(record), *map(record.get, _RECORD_LINKS)]
        return [record.get("seq"), record.get("at"), *person, *what, hash]

    head = _record_export("log as CSV", filters, actor)
    rows = ([cells(*row[1:]) for row in rows] for rows in _records(filters, head))
    return _csv([*_RECORD_COLUMNS, *_RECORD_LINKS, "hash"], rows)


def executions_as_lines(filters: Filters, *, actor: Actor) -> Iterator[str]:
    filters = replace(filters, action="")
    head = _record_export("executions", filters, actor)
    chunks = (
        "".join(f"{payloads.dumps(vars(each))}\n" for each in batch)
        for batch in _executions(filters, head)
    )
    return signing.signed(chunks, own_key(), "executions", head, filters.given)


def executions_as_csv(filters: Filters, *, actor: Actor) -> Iterator[str]:
    def cells(execution: Execution) -> list[Json]:
        names = {key: ", ".join(getattr(execution, key)) for key in ("requesters", "approved_by")}
        return list((vars(execution) | names).values())

    filters = replace(filters, action="")
    head = _record_export("executions as CSV", filters, actor)
    rows = (list(map(cells, batch)) for batch in _executions(filters, head))
    return _csv([field.name for field in fields(Execution)], rows)


def evidence(filters: Filters, *, actor: Actor) -> Iterator[str]:
    """The whole log, with the content behind every record of the executions that match."""
    filters = replace(filters, action="")
    head = _record_export("evidence", filters, actor)

    def chunks() -> Iterator[str]:
        sent = 0
        while sent < head.seq:
            chosen = executions.matching(filters).values_list("call", flat=True)
            unsent = AuditRecord.objects.filter(seq__gt=sent, seq__lte=head.seq)
            for rows in batches(unsent, "line", "hash", "run"):
                calls = set(chosen.filter(run__in={row[3] for row in rows}))
                yield "".join(_opened([row[1:3] for row in rows], calls))
            sent = head.seq
            # A run that was erased meanwhile may lack its content, so the file must reach the
            # record that says why.
            erasures = AuditRecord.objects.filter(action=Event.RUN_ERASED, seq__gt=sent)
            if newest := erasures.order_by("seq").last():
                head.seq, head.hash = newest.seq, newest.hash

    return signing.signed(chunks(), own_key(), "evidence", head, filters.given)


def receipt(
    call_id: str, records: Sequence[AuditRecord], summary: JsonObject, *, actor: Actor
) -> Iterator[str]:
    head = _record_export("receipt", Filters(), actor, of=call_id)
    rows = [(record.line, record.hash) for record in records]
    lines = [f"{payloads.dumps({'receipt': summary})}\n", *_opened(rows, {call_id})]
    return signing.signed(lines, own_key(), "receipt", head)


@transaction.atomic
def _record_export(what: str, filters: Filters, actor: Actor, **more: Json) -> AuditHead:
    actor.require(Ability.AUDIT)
    own_key()  # An unreadable key is reported before the download begins.
    # Filters other than dates are only named, since their values are whatever someone typed.
    dates: JsonObject = {k: v for k, v in filters.given.items() if k in ("since", "until")}
    named = list(filters.given)
    log.append(Event.AUDIT_EXPORTED, actor=actor, what=what, filtered_by=named, **dates | more)
    return AuditHead.objects.get()


def _records(filters: Filters, head: AuditHead) -> Iterator[list[Json]]:
    return batches(selection.records(filters).filter(seq__lte=head.seq), "line", "hash")


def _executions(filters: Filters, head: AuditHead) -> Iterator[list[Execution]]:
    first = executions.matching(filters).filter(seq__lte=head.seq)
    return map(executions.read, selection.parsed(first))


def _line(line: str, hash: str) -> str:
    return chain.with_field(line, "hash", hash) + "\n"


def _opened(rows: Sequence[tuple[str, str]], calls: set[str]) -> Iterator[str]:
    """Give each record's line, followed for the `calls` by what it sealed and the key to that."""
    records = [AuditRecord(line=line).fields for line, _ in rows]
    stored = Stored([record for record in records if record.get("call") in calls])
    for row, record in zip(rows, records, strict=True):
        yield _line(*row)
        if record.get("call") in calls and record["call"] in stored.calls:
            for name, label, text in stored.openings(record):
                key = chain.key_for(stored.salt(record), label).hex()
                opening = {"opens": record["seq"], "field": name, "key": key, "text": text}
                yield json.dumps(opening, separators=(",", ":")) + "\n"


def _csv(header: list[str], batches: Iterable[list[list[Json]]]) -> Iterator[str]:
    def cell(value: Json) -> object:
        text = "" if value is None else reveal(payloads.as_text(value))
        return f"'{text}" if isinstance(value, str) and _NOT_TEXT.match(text) else text

    yield f"\ufeff{','.join(header)}\r\n"  # The byte-order mark tells Excel that this is UTF-8.
    for rows in batches:
        csv.writer(buffer := io.StringIO()).writerows(map(cell, row) for row in rows)
        yield buffer.getvalue()
