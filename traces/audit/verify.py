"""Checking the stored chain, and naming the first record that does not hold."""

from dataclasses import dataclass

from traces.audit import chain
from traces.models import AuditHead, AuditRecord


@dataclass(frozen=True)
class Verdict:
    seq: int  # the head if intact, else the first bad record
    hash: str
    problem: str = ""
    first: int = 1  # where the check began


def verify(*, newest: int | None = None) -> Verdict:
    """Walk the whole chain, or only its `newest` records."""
    # Read the head first and stop there: records added meanwhile are no cause for alarm.
    last_stored = AuditRecord.objects.order_by("seq").values_list("seq", flat=True).last() or 0
    head = AuditHead.objects.first() or AuditHead(seq=0, hash=chain.GENESIS)
    seq, previous = 0, chain.GENESIS
    if newest and (anchor := AuditRecord.objects.filter(seq=head.seq - newest).first()):
        seq, previous = anchor.seq, anchor.hash
    first = seq + 1

    records = AuditRecord.objects.filter(seq__lte=head.seq).order_by("seq")
    for record in (records.filter(seq__gt=seq) if seq else records).iterator(2000):
        seq += 1
        if problem := _problem(record, seq, previous):
            return Verdict(seq, record.hash, problem)
        previous = record.hash
    if seq < head.seq:
        return Verdict(seq + 1, previous, f"is missing: the log should reach {head.seq}")
    if last_stored > head.seq:
        return Verdict(seq + 1, previous, "lies past the head of the log, so it was inserted")
    if previous != head.hash:
        return Verdict(seq, previous, "is not the record that the head of the log names")
    return Verdict(seq, previous, first=first)


def _problem(record: AuditRecord, seq: int, previous: str) -> str:
    if record.seq != seq:
        return f"is missing: record {record.seq} stands in its place"
    if chain.link(previous, record.line) != record.hash:
        return "was changed or moved: its hash does not match"
    fields = record.fields
    columns = (seq, record.at.isoformat(timespec="microseconds"), record.action, record.actor)
    hashed = (fields.get("seq"), fields.get("at"), fields.get("action"))
    if (*columns, record.run, record.tool) != (
        *hashed,
        fields.get("actor", {}).get("name"),
        fields.get("run", ""),
        fields.get("tool", ""),
    ):
        return "was changed: its columns differ from its hashed text"
    return ""
