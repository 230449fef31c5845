"""Verifying a signed file with nothing but the file and a public key."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from traces.audit import chain, signing
from traces.audit.events import Event
from traces.audit.filters import Filters
from traces.audit.ledger import STARTS, Execution, Ledger
from traces.audit.reconciliation import Reconciliation
from traces.audit.signers import Forged, Signature, Signers
from traces.audit.signing import Statement
from traces.payloads import Json, JsonObject

WHOLE_LOG = ("log", "evidence")  # These kinds of file hold every record from the first.
_WITH_CONTENT = ("evidence", "receipt")
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


class Broken(Exception):
    """A verification failed. The message names the first thing that does not hold."""


@dataclass(frozen=True)
class Verified:
    statement: Statement
    records: int
    opened: int  # So many pieces of content were shown to be the ones sealed.
    reconciliation: Reconciliation | None
    executions: dict[str, Execution]  # The keys are calls' ids.
    names_requesters: bool  # An older receipt holds only the record of who started the run.
    compared: list[Statement]  # The file agrees with these checkpoints.
    later: list[Statement]  # These checkpoints are of records after the file's head.
    signers: Signers


@dataclass(frozen=True)
class Attempt:
    execution: Execution
    record: JsonObject
    arguments: Json
    preview: Json
    signatures: list[Signature]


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
    checksum, last = hashlib.sha256(), ""
    for line in _lines(path):
        checksum.update(f"{last}\n".encode(errors="surrogateescape") if last else b"")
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
    compared, later = reader.hold_against(checkpoints)
    if checksum.hexdigest() != statement.sha256:
        raise Broken(
            "The file is not the one that was signed: a line was changed, added or removed."
        )
    if left_out := reader.unopened_starts():
        raise Broken(f"Record {min(left_out)} is an execution whose content is left out.")
    verified = Verified(
        statement,
        reader.records,
        reader.opened,
        reader.reconciliation,
        {call: entry.execution for call, entry in reader.ledger.entries.items()},
        reader.names_requesters,
        compared,
        later,
        reader.signers,
    )
    try:
        _require_as_signed(path, verified, reader.summaries)
    except Forged as forged:
        raise Broken(str(forged)) from None
    except _UNREADABLE:
        raise Broken("What it says of a call cannot be read.") from None
    return verified


def _require_as_signed(path: Path, verified: Verified, summaries: list[JsonObject]) -> None:
    """All that a reader is told of a signed call must be what the passkeys signed."""
    for summary in summaries:
        verified.signers.check_summary(summary, verified.executions.get(summary["call"]))
    for each in attempts(path, verified) if verified.signers.count else ():
        told = {"tool": each.execution.tool, "cwd": each.execution.cwd}
        told |= {"arguments": each.arguments, "preview": each.preview}
        verified.signers.require_as_signed(each.record, told)


def attempts(path: Path, verified: Verified) -> Iterator[Attempt]:
    """List each opened execution in a verified file, and again whenever it was approved anew."""
    record: JsonObject = {}
    shown: dict[str, JsonObject] = {}  # This holds what was opened since each call's last attempt.
    for fields in map(json.loads, _lines(path)):
        if "opens" not in fields:
            record = fields if "hash" in fields else record
        elif execution := verified.executions.get(record["call"]):
            call, action, value = execution.call, record["action"], json.loads(fields["text"])
            if fields["field"] == "cwd":
                execution.cwd = value
            elif action == Event.CALL_PROPOSED and fields["field"] == "arguments":
                shown[call] = {"arguments": value}
            elif action == Event.CALL_HELD and fields["field"] == "content":
                shown[call] = value
            elif record["seq"] == execution.seq or (action in STARTS and call in shown):
                last = shown.pop(call, {})
                arguments = value if action in STARTS else last.get("arguments")
                signatures = verified.signers.behind(record)
                yield Attempt(execution, record, arguments, last.get("preview"), signatures)


class _Reader:
    def __init__(self, statement: Statement, wanted: set[int]) -> None:
        self.statement, self.whole = statement, statement.signed in WHOLE_LOG
        self.wanted, self.hashes = {*wanted, statement.seq}, dict[int, str]()
        self.seq, self.hash, self.record = 0, chain.GENESIS, JsonObject()
        self.records = self.opened = 0
        self.filters = Filters.read(statement.filters)
        self.is_evidence = statement.signed == "evidence"
        self.reconciliation = Reconciliation(self.filters) if self.is_evidence else None
        self.ledger, self.names_requesters = Ledger(self.filters.match), True
        self.opened_calls, self.erased_runs = set[str](), set[str]()
        self.signers, self.summaries = Signers(), list[JsonObject]()

    def read(self, number: int, line: str) -> None:
        try:
            fields = json.loads(line)
            if "opens" in fields:
                self._open(fields)
            elif self.whole or "hash" in fields:
                self._follow(line, fields)
            elif "receipt" in fields:
                self.names_requesters = "requesters" in fields["receipt"]
                self.summaries.append(fields["receipt"])
        except Forged as forged:
            raise Broken(str(forged)) from None
        except _UNREADABLE:
            what = f"Record {self.seq + 1}, on line {number}," if self.whole else f"Line {number}"
            raise Broken(f"{what} cannot be read.") from None

    def hold_against(
        self, checkpoints: Sequence[Statement]
    ) -> tuple[list[Statement], list[Statement]]:
        """Return the checkpoints that were compared with the file, and those made after it."""
        head, hashes = self.statement.seq, {self.statement.seq: self.statement.hash} | self.hashes
        if self.whole:
            against([self.statement], self.seq, self.hashes)
        # A long export is signed well after it began, and a whole log's last record says when.
        began = self.record.get("at", self.statement.at) if self.whole else self.statement.at
        compared, later = [], []
        for each in checkpoints:
            if each.seq > head and not each.was_made_before(began):
                later.append(each)
            elif self.whole or each.seq in hashes:
                compared.append(each)
        against(compared, head, hashes)
        return compared, later

    def unopened_starts(self) -> list[int]:
        person = self.filters.actor
        return [
            each.seq
            for entry in self.ledger.entries.values()
            if self.is_evidence and (not person or entry.involves(person))
            if not (each := entry.execution).start_lost
            if each.call not in self.opened_calls and each.run not in self.erased_runs
        ]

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
        if self.whole or self.statement.signed in _WITH_CONTENT:  # An extract may lack the keys.
            self.signers.add(fields)
        if self.statement.signed in _WITH_CONTENT:
            self.ledger.add(fields)
            if fields["action"] == Event.RUN_ERASED:
                self.erased_runs.add(fields["run"])

    def _open(self, opening: JsonObject) -> None:
        sealed = chain.seal_with(bytes.fromhex(opening["key"]), opening["text"])
        if opening["opens"] != self.seq or sealed != self.record[opening["field"]]:
            raise Broken(f"The content shown for record {self.seq} is not what it sealed.")
        self.opened += 1
        action, call = self.record["action"], self.record["call"]
        if opening["field"] == "digest":
            self.signers.open_digest(self.record, opening["text"])
        if action == Event.CALL_STARTED:
            self.opened_calls.add(call)
        elif action == Event.CALL_SETTLED and (entry := self.ledger.entries.get(call)):
            entry.execution.settled_reason = json.loads(opening["text"])["reason"]


def _lines(path: Path) -> Iterator[str]:
    """Line endings, blank lines and a byte-order mark are no part of what is signed."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from filter(None, (line.strip(" \t\r\n") for line in file))
