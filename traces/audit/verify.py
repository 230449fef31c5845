"""Checking the stored log, and naming the first record that does not hold."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from traces.audit import chain, contents, log, offline
from traces.audit.offline import Broken
from traces.audit.signing import Statement
from traces.models import AuditHead, AuditRecord
from traces.payloads import Json, JsonObject

BATCH = 2_000


@dataclass(frozen=True)
class Head:
    seq: int
    hash: str
    first: int = 1  # where the check began


def verify(checkpoints: Sequence[Statement] = (), *, newest: int | None = None) -> Head:
    """Check every record and what it seals; or only the links of the `newest`. Raises `Broken`."""
    # Read the head first and stop there: records added meanwhile are no cause for alarm.
    last_stored = AuditRecord.objects.order_by("seq").values_list("seq", flat=True).last() or 0
    head = AuditHead.objects.first() or AuditHead(seq=0, hash=chain.GENESIS)
    seq, previous = 0, chain.GENESIS
    records = AuditRecord.objects.filter(seq__lte=head.seq)
    if newest and (anchor := AuditRecord.objects.filter(seq=head.seq - newest).first()):
        seq, previous, records = anchor.seq, anchor.hash, records.filter(seq__gt=anchor.seq)
    first = seq + 1

    for rows in batches(records, "hash", "line", "at", *log.COLUMNS):
        sound: list[JsonObject] = []
        try:
            for row in rows:
                sound.append(_linked(row, seq + 1, previous))
                seq, previous = row[:2]
        finally:  # a mismatch in the sound records comes before the broken link
            if not newest:
                contents.check(sound)
    if seq < head.seq:
        raise Broken(f"Record {seq + 1} is missing: the log should reach {head.seq}.")
    if last_stored > head.seq:
        raise Broken(f"Record {seq + 1} lies past the head of the log, so it was inserted.")
    if previous != head.hash:
        raise Broken(f"Record {seq} is not the record that the head of the log names.")
    for start in range(0, len(ordered := sorted(checkpoints, key=lambda c: c.seq)), BATCH):
        some = ordered[start : start + BATCH]
        named = AuditRecord.objects.filter(seq__in=[each.seq for each in some])
        offline.against(some, seq, dict(named.values_list("seq", "hash")))
    if not newest:
        contents.check_nothing_is_unrecorded()
    return Head(seq, previous, first)


def batches(records: QuerySet[AuditRecord], *columns: str) -> Iterator[list[Json]]:
    """In order, as tuples that begin with `seq`. No cursor or transaction stays open between."""
    rows = records.order_by("seq").values_list("seq", *columns)
    batch = list(rows[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(seq__gt=batch[-1][0])[:BATCH]) if len(batch) == BATCH else []


def _linked(row: Json, expected: int, previous: str) -> JsonObject:
    seq, stated, line, at, *columns = row
    if seq != expected:
        raise Broken(f"Record {expected} is missing: record {seq} is in its place.")
    if chain.link(previous, str(line)) != stated:
        raise Broken(f"Record {seq} was changed or moved: its hash does not match.")
    try:
        fields: JsonObject = json.loads(line)
        hashed = (fields["seq"], fields["at"], *log.columns_of(fields))
        stored = (seq, at.isoformat(timespec="microseconds"), *columns)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Broken(f"Record {seq} cannot be read.") from None
    if hashed != stored:
        raise Broken(f"Record {seq} was changed: its columns differ from its hashed text.")
    return fields
