"""Checking the stored log, and naming the first record that does not hold."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from multiprocessing import get_context
from typing import NamedTuple

from django.db import connection
from django.db.models import Q, QuerySet

from traces.audit import chain, contents, log, offline
from traces.audit.offline import Broken
from traces.audit.signing import Statement
from traces.models import AuditHead, AuditRecord
from traces.payloads import Json, JsonObject

BATCH = 2_000
_PARTS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class Head:
    seq: int
    hash: str
    first: int = 1  # where the check began


class _Link(NamedTuple):
    seq: int
    hash: str


def verify(checkpoints: Sequence[Statement] = (), *, newest: int | None = None) -> Head:
    """Check every record and what it seals; or only the links of the `newest`. Raises `Broken`.

    The whole log is checked in parts, by forked processes, so only a command may ask for that.
    """
    # Read the head first and stop there: records added meanwhile are no cause for alarm.
    last_stored = AuditRecord.objects.order_by("seq").values_list("seq", flat=True).last() or 0
    head = AuditHead.objects.first() or AuditHead(seq=0, hash=chain.GENESIS)
    cuts = [head.seq - newest] if newest else [head.seq * n // _PARTS for n in range(_PARTS)]
    anchors = AuditRecord.objects.filter(seq__in=cuts, seq__gt=0, seq__lt=head.seq).order_by("seq")
    links = [_Link(*row) for row in anchors.values_list("seq", "hash")]
    if not (newest and links):
        links.insert(0, _Link(0, chain.GENESIS))
    ends = [*links[1:], _Link(head.seq, head.hash)]
    with _mapping(len(links)) as spread:
        list(spread(_check_part, links, ends, repeat(not newest)))
    if last_stored > head.seq:
        raise Broken(f"Record {head.seq + 1} lies past the head of the log, so it was inserted.")
    for start in range(0, len(ordered := sorted(checkpoints, key=lambda c: c.seq)), BATCH):
        some = ordered[start : start + BATCH]
        named = AuditRecord.objects.filter(seq__in=[each.seq for each in some])
        offline.against(some, head.seq, dict(named.values_list("seq", "hash")))
    if not newest:
        contents.check_nothing_is_unrecorded()
    return Head(head.seq, head.hash, links[0].seq + 1)


def batches(records: QuerySet[AuditRecord], *columns: str) -> Iterator[list[Json]]:
    """In order, as tuples that begin with `seq`. No cursor or transaction stays open between."""
    rows = records.order_by("seq").values_list("seq", *columns)
    batch = list(rows[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(seq__gt=batch[-1][0])[:BATCH]) if len(batch) == BATCH else []


@contextmanager
def _mapping(processes: int) -> Iterator[Callable[..., Iterator[None]]]:
    """Gives a `map`. Its results, and so its errors, come in order."""
    if processes == 1:
        yield map
        return
    connection.close()  # each process must open its own
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]
    with ProcessPoolExecutor(processes, get_context("fork")) as pool:
        yield pool.map


def _check_part(after: _Link, end: _Link, with_contents: bool) -> None:
    seq, previous = after
    records = AuditRecord.objects.filter(Q(seq__gt=seq) if seq else Q(), seq__lte=end.seq)
    for rows in batches(records, "hash", "line", "at", *log.COLUMNS):
        sound: list[JsonObject] = []
        try:
            for row in rows:
                sound.append(_linked(row, seq + 1, previous))
                seq, previous = row[:2]
        finally:  # a mismatch in the sound records comes before the broken link
            if with_contents:
                contents.check(sound)
    if seq < end.seq:
        raise Broken(f"Record {seq + 1} is missing: the log should reach {end.seq}.")
    if (seq, previous) != end:
        raise Broken(f"Record {seq} is not the record that the head of the log names.")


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
