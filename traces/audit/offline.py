"""Verifying a signed file with nothing but the file and a public key."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from traces.audit import chain, signing
from traces.audit.events import Event
from traces.audit.filters import Filters
from traces.audit.reconcile import Reconciliation
from traces.audit.signing import Statement
from traces.payloads import Json, JsonObject

WHOLE_LOG = ("log", "evidence")  # the kinds of file that hold every record from the first


class Broken(Exception):
    """Its message names the first thing that does not hold."""


@dataclass(frozen=True)
class Verified:
    statement: Statement
    records: int
    opened: int  # pieces of content that were shown to be the ones sealed
    reconciliation: Reconciliation | None


def read_checkpoints(paths: Sequence[Path], trusted: str | None) -> list[Statement]:
    """Each path is a folder of checkpoints, or a file with one on each line."""
    found = []
    for path in paths:
        files = sorted(path.glob("*.json")) if path.is_dir() else [path]
        lines = [(file, line) for file in files for line in _lines(file)]
        if not lines:
            raise Broken(f"{path} holds no checkpoint.")
        for file, line in lines:
            try:
                found.append(signing.read_statement(line, trusted))
            except (ValueError, RecursionError) as error:
                raise Broken(f"The checkpoint {file.name} does not hold: {error}.") from None
    return found


def against(checkpoints: Sequence[Statement], head: int, hashes: dict[int, str]) -> None:
    """`hashes` are the log's own, at least for the records that the checkpoints name."""
    for each in sorted(checkpoints, key=lambda checkpoint: checkpoint.seq):
        if each.seq > head:
            reach = f"the checkpoint of {each.at} shows that the log reached {each.seq}"
            raise Broken(f"Record {head + 1} is missing: {reach}.")
        if hashes.get(each.seq, chain.GENESIS) != each.hash:
            raise Broken(
                f"Record {each.seq} is not the one that the checkpoint of {each.at} signed: "
                "the log was rewritten at or before it."
            )


def verify_file(path: Path, trusted: str | None, checkpoints: Sequence[Statement] = ()) -> Verified:
    digest, last = hashlib.sha256(), ""
    for line in _lines(path):
        digest.update(f"{last}\n".encode(errors="surrogateescape") if last else b"")
        last = line
    try:
        statement = signing.read_statement(last, trusted)
    except (ValueError, RecursionError) as error:
        if not last or "\0" in last:
            raise Broken("It is not UTF-8 text." if last else "It is empty.") from None
        if '"signature"' not in last:
            raise Broken("It was cut off, or added to: its last line is no signature.") from None
        raise Broken(f"The file's last line should sign it, but {error}.") from None

    reader = _Reader(statement, {each.seq for each in checkpoints})
    for number, line in enumerate(_lines(path), 1):
        if line != last:
            reader.read(number, line)
    if reader.whole:
        against([statement, *checkpoints], reader.seq, reader.hashes)
    elif checkpoints:
        raise Broken("Only an export of the whole log can be held against a checkpoint.")
    if digest.hexdigest() != statement.sha256:
        raise Broken(
            "The file is not the one that was signed: a line was changed, added or removed."
        )
    if reader.unopened:
        raise Broken(
            f"Record {min(reader.unopened.values())} is an execution whose content is left out."
        )
    return Verified(statement, reader.records, reader.opened, reader.reconciliation)


def executions(path: Path) -> Iterator[tuple[JsonObject, str, Json]]:
    """Of a file that verifies: each opened start, with its arguments and its preview."""
    record, previews = JsonObject(), JsonObject()
    for fields in map(json.loads, _lines(path)):
        if "opens" not in fields:
            record = fields
        elif (record["action"], fields["field"]) == (Event.CALL_HELD, "content"):
            previews[record["call"]] = json.loads(fields["text"]).get("preview")
        elif record["action"] == Event.CALL_STARTED:
            yield record, fields["text"], previews.pop(record["call"], None)


class _Reader:
    def __init__(self, statement: Statement, wanted: set[int]) -> None:
        self.whole = statement.signed in WHOLE_LOG
        self.wanted, self.hashes = {*wanted, statement.seq}, dict[int, str]()
        self.seq, self.hash, self.record = 0, chain.GENESIS, JsonObject()
        self.records = self.opened = 0
        self.filters = Filters.read(statement.filters)
        is_evidence = statement.signed == "evidence"
        self.reconciliation = Reconciliation(self.filters) if is_evidence else None
        self.unopened: dict[tuple[str, str], int] = {}  # by run and call

    def read(self, number: int, line: str) -> None:
        try:
            fields = json.loads(line)
            if "opens" in fields:
                self._open(fields)
            elif self.whole or "hash" in fields:
                self._follow(line, fields)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            what = f"Record {self.seq + 1}, on line {number}," if self.whole else f"Line {number}"
            raise Broken(f"{what} cannot be read.") from None

    def _follow(self, line: str, fields: JsonObject) -> None:
        text, stated = chain.without_field(line, "hash")
        if self.whole and fields["seq"] != self.seq + 1:
            raise Broken(
                f"Record {self.seq + 1} is missing: record {fields['seq']} is in its place."
            )
        if self.whole and chain.link(self.hash, text) != stated:
            raise Broken(f"Record {self.seq + 1} was changed: its hash does not match.")
        self.seq, self.hash, self.record = fields["seq"], stated, fields
        self.records += 1
        if self.seq in self.wanted:
            self.hashes[self.seq] = stated
        if self.reconciliation:
            self.reconciliation.add(fields)
            if fields["action"] == Event.CALL_STARTED and self.filters.match(fields):
                self.unopened[fields["run"], fields["call"]] = self.seq
            elif fields["action"] == Event.RUN_ERASED:
                self.unopened = {
                    k: seq for k, seq in self.unopened.items() if k[0] != fields["run"]
                }

    def _open(self, opening: JsonObject) -> None:
        sealed = chain.seal_with(bytes.fromhex(opening["key"]), opening["text"])
        if opening["opens"] != self.seq or sealed != self.record[opening["field"]]:
            raise Broken(f"The content shown for record {self.seq} is not what it sealed.")
        self.opened += 1
        if self.record["action"] == Event.CALL_STARTED:
            self.unopened.pop((self.record["run"], self.record["call"]), None)


def _lines(path: Path) -> Iterator[str]:
    """Line endings, blank lines and a byte-order mark are no part of what is signed."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from filter(None, (line.strip(" \t\r\n") for line in file))
