"""Checking the stored log, and naming the first record that does not hold."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Q, QuerySet

from traces.audit import chain, contents, log, offline, processes
from traces.audit.offline import Broken
from traces.audit.signers import KEY_EVENTS, Forged, Signers
from traces.audit.signing import Statement
from traces.models import AuditHead, AuditRecord
from traces.payloads import Json, JsonObject

BATCH = 2_000


class Link(NamedTuple):
    seq: int
    hash: str


_GENESIS = Link(0, chain.GENESIS)


def verify_all(checkpoints: Sequence[Statement] = ()) -> Link:
    """Check every record and what it seals, in a part for each core. Raises `Broken`."""
    head = _head()
    seams = _links([head.seq * n // processes.CORES for n in range(1, processes.CORES)])
    parts = pairwise([_GENESIS, *seams, head])
    processes.run_all([partial(_check_part, a, z.seq, with_contents=True) for a, z in parts])
    _check_head(head, checkpoints)
    contents.check_nothing_is_unrecorded()
    _check_signatures(head)
    return head


def verify_newest(count: int, checkpoints: Sequence[Statement]) -> tuple[int, Link]:
    """Check only the links of the newest records. Return the first one's number, and the head."""
    head = _head()
    (after,) = _links([head.seq - count]) or [_GENESIS]
    _check_part(after, head.seq, with_contents=False)
    _check_head(head, checkpoints)
    return after.seq + 1, head


def batches(records: QuerySet[AuditRecord], *columns: str) -> Iterator[list[Json]]:
    """Give the rows in order, with `seq` first. No cursor or transaction stays open in between."""
    rows = records.order_by("seq").values_list("seq", *columns)
    batch = list(rows[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(seq__gt=batch[-1][0])[:BATCH]) if len(batch) == BATCH else []


def _head() -> Link:
    """A check stops here: records that are added meanwhile are no cause for alarm."""
    return Link(*AuditHead.objects.values_list("seq", "hash").first() or _GENESIS)


def _links(numbers: Sequence[int]) -> list[Link]:
    records = AuditRecord.objects.filter(seq__in=numbers, seq__gt=0).order_by("seq")
    return [Link(*row) for row in records.values_list("seq", "hash")]


def _check_head(head: Link, checkpoints: Sequence[Statement]) -> None:
    last_stored = AuditRecord.objects.order_by("seq").values_list("seq", flat=True).last() or 0
    # The head is read second, since it moves on with the records.
    if last_stored > (now := _head().seq):
        raise Broken(f"Record {now + 1} lies past the head of the log, so it was inserted.")
    if (_links([head.seq]) or [_GENESIS]) != [head]:
        raise Broken(f"Record {head.seq} is not the record that the head of the log names.")
    ordered = sorted(checkpoints, key=lambda each: each.seq)
    for start in range(0, len(ordered), BATCH):
        some = ordered[start : start + BATCH]
        offline.against(some, head.seq, dict(_links([each.seq for each in some])))


def _check_signatures(head: Link) -> None:
    records, signers = AuditRecord.objects.filter(seq__lte=head.seq), Signers()
    calls = records.filter(line__contains='"passkey":').exclude(call="").values("call")
    for rows in batches(records.filter(Q(action__in=KEY_EVENTS) | Q(call__in=calls)), "line"):
        for _, line in rows:
            try:
                signers.add(json.loads(line))
            except Forged as forged:
                raise Broken(str(forged)) from None


def _check_part(after: Link, end: int, *, with_contents: bool) -> None:
    seq, previous = after
    records = AuditRecord.objects.filter(Q(seq__gt=seq) if seq else Q(), seq__lte=end)
    for rows in batches(records, "hash", "line", "at", *log.COLUMNS):
        sound: list[JsonObject] = []
        try:
            for row in rows:
                sound.append(_linked(row, seq + 1, previous))
                seq, previous = row[:2]
        finally:  # A mismatch in an earlier record's content is reported before the broken link.
            if with_contents:
                contents.check(sound)
    if seq < end:
        raise Broken(f"Record {seq + 1} is missing: the log should reach {end}.")


def _linked(row: Json, expected: int, previous: str) -> JsonObject:
    seq, stated, line = row[:3]
    if seq != expected:
        raise Broken(f"Record {expected} is missing: record {seq} is in its place.")
    if chain.link(previous, str(line)) != stated:
        raise Broken(f"Record {seq} was changed or moved: its hash does not match.")
    try:
        fields: JsonObject = json.loads(line)
        at = datetime.fromisoformat(fields["at"])
        called_for = (fields["seq"], stated, line, at, *log.columns_of(fields))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Broken(f"Record {seq} cannot be read.") from None
    if row != called_for:
        raise Broken(f"Record {seq} was changed: its columns differ from its hashed text.")
    return fields
