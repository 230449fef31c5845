"""The `audit` commands. A file is verified without a desk, so models are imported late."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import Error, connection

from agentdesk.cli import startup
from traces import payloads
from traces.actors import SHELL
from traces.audit import ledger, offline, signing
from traces.audit.filters import Filters
from traces.audit.reconciliation import Reconciliation
from traces.text import count, duration, one_line, reveal
from traces.vocabulary import Risk

audit_ = click.Group("audit", help="Verify, export and reconcile the audit log.")
_PATH = click.Path(exists=True, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_KINDS = {
    "log": "the whole log",
    "evidence": "the whole log, with the content of the executions asked for",
    "extract": "an extract, which does not prove that nothing is left out",
    "executions": "a list of executions, which does not prove that nothing is left out",
    "receipt": "the receipt of one call",
    "checkpoint": "a checkpoint",
}


@audit_.command("verify")
@click.option("--file", type=_FILE, help="Verify this export or receipt, with no database.")
@click.option("--checkpoint", "checkpoints", type=_PATH, multiple=True, help="A file or folder.")
@click.option("--key", type=_FILE, help="The public key that must have signed them.")
def verify(file: Path | None, checkpoints: tuple[Path, ...], key: Path | None) -> None:
    """Exits 1 and names the first bad record if the log is not intact, and 2 if it cannot tell."""
    trusted = signing.read_public_key(key) if key else None
    if file and not file.is_file():
        raise click.ClickException("The file is read twice, so it cannot be a pipe. Save it first.")
    if checkpoints and not (file or trusted):
        trusted = signing.public_key(_own_key())
    try:
        statements = offline.read_checkpoints(checkpoints, trusted)
        if file:
            _verify_file(file, trusted, statements)
        else:
            _verify_desk(statements)
    except offline.Broken as broken:
        what = "The file" if file else "The audit log"
        click.echo(f"{what} does not verify. {one_line(str(broken), 500)}")
        raise SystemExit(1) from None


@audit_.command("export")
def export() -> None:
    """Write the whole log to standard output, as signed JSON Lines."""
    startup.open_existing()
    from traces.audit import exports

    _write(exports.records_as_lines(Filters(), actor=SHELL))


@audit_.command("checkpoint")
def checkpoint() -> None:
    """Write the log's head, signed, to standard output."""
    startup.open_existing()
    from traces.audit import exports
    from traces.models import AuditHead

    _write([exports.checkpoint(AuditHead.objects.get())])


@audit_.command("key")
def key() -> None:
    """Write the public key to standard output."""
    _write([signing.public_pem(_own_key())])


@audit_.command("reconcile")
@click.option("--since", metavar="DATE", help="The first day, in UTC.")
@click.option("--until", metavar="DATE", help="The last day.")
def reconcile(**dates: str | None) -> None:
    """Check that every L3 execution had its approvals. Exits 1 on an exception."""
    period = Filters.read(dates)
    try:
        _verify_log()
    except offline.Broken as broken:
        raise click.ClickException(f"The audit log does not verify. {broken}") from None
    from traces.audit import selection

    _report(selection.reconcile(period))


def _own_key() -> Ed25519PrivateKey:
    startup.open_existing()
    from traces.audit import exports

    return exports.own_key()


def _verify_desk(checkpoints: Sequence[signing.Statement]) -> None:
    size, head = _verify_log(checkpoints)
    database = connection.settings_dict["NAME"]
    click.echo(f"The audit log in {database} is intact: {count(size, 'record')}, head {head}")
    if checkpoints:
        click.echo(f"It agrees with {count(len(checkpoints), 'checkpoint')}.")
    _name_keys(checkpoints, is_trusted=True)


def _verify_file(file: Path, trusted: str | None, checkpoints: Sequence[signing.Statement]) -> None:
    verified = offline.verify_file(file, trusted, checkpoints)
    _describe(verified)
    _describe_checkpoints(verified, len(checkpoints))
    _name_keys([verified.statement, *checkpoints], is_trusted=bool(trusted))
    for attempt in offline.attempts(file, verified) if verified.opened else ():
        click.echo()
        for line in _tell(attempt, verified):
            click.echo(reveal(line))
    if verified.reconciliation:
        click.echo("\nAll L3 calls in the period, whatever their tool, agent or people:")
        _report(verified.reconciliation)


def _verify_log(checkpoints: Sequence[signing.Statement] = ()) -> tuple[int, str]:
    startup.open_existing()
    from traces.audit.verification import verify_all

    try:
        head = verify_all(checkpoints)
        return head.seq, head.hash
    except (Error, ChildProcessError) as error:
        click.echo(f"The check could not finish. {one_line(str(error), 500)}", err=True)
        raise SystemExit(2) from None  # No script may take an outage for tampering.


def _write(chunks: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(chunk.encode() for chunk in chunks)


def _describe(verified: offline.Verified) -> None:
    statement = verified.statement
    asked = ", ".join(f"{name} {value}" for name, value in statement.filters.items())
    reach = " up to its last record" if verified.later else ""
    kind = _KINDS.get(statement.signed, "of an unknown kind")
    click.echo(f"The file is intact{reach}. It is {kind}.")
    signed = f"Signed at {statement.at}, when record {statement.seq} was the head: {statement.hash}"
    click.echo(one_line(signed))
    if verified.records:
        pieces = f"; {count(verified.opened, 'piece')} of content match their seals"
        opened = pieces if verified.opened else ""
        click.echo(f"It holds {count(verified.records, 'record')}{opened}.")
    if signed_approvals := verified.signers.count:
        click.echo(
            f"Passkeys signed {count(signed_approvals, 'approval')}. Anyone can make a passkey: "
            "compare each id with the one that its owner noted."
        )
    if asked:
        click.echo(f"Asked for: {one_line(asked, 500)}")


def _describe_checkpoints(verified: offline.Verified, given: int) -> None:
    if verified.compared:
        click.echo(f"It agrees with {count(len(verified.compared), 'checkpoint')}.")
    if verified.later:
        newest = max(verified.later, key=lambda checkpoint: checkpoint.seq)
        click.echo(
            f"A later checkpoint exists: at {one_line(newest.at)} the log had reached record "
            f"{newest.seq}. It cannot vouch for this file, but it can for a new export."
        )
    if others := given - len(verified.compared) - len(verified.later):
        click.echo(
            f"It was not compared with {count(others, 'checkpoint')}: "
            "that takes an export of the whole log."
        )


def _name_keys(statements: Sequence[signing.Statement], *, is_trusted: bool) -> None:
    unchecked = " Anyone can make a key: give --key, or compare this id with the desk's."
    for key_id in sorted({statement.key_id for statement in statements}):
        click.echo(f"Signed with the key {key_id}.{'' if is_trusted else unchecked}")


def _tell(attempt: offline.Attempt, verified: offline.Verified) -> Iterator[str]:
    """Text from people or models is printed as JSON, so that it cannot forge a line."""
    execution, record = attempt.execution, attempt.record
    yield f"{record['at']}  {execution.risk} {execution.tool} {payloads.dumps(attempt.arguments)}"
    if execution.start_lost:
        yield f"  {execution.call}, which may have run after a backup that was restored"
    elif on_word := " and ".join(ledger.authority(record)):
        granter = f" from {execution.granted_by}" if execution.granted_by else ""
        yield f"  {execution.call}, on the word of {on_word}{granter}"
    elif execution.risk == Risk.L1:
        yield f"  {execution.call}, a read that needed no approval"
    else:
        yield f"  {execution.call}, with no approval on record"
    for name, admins in record.get("sponsors", {}).items():
        tie = f"{name} was unconfirmed, and counted as one person with {' and '.join(admins)}."
        yield "  " + one_line(tie, 400)
    for each in attempt.signatures:
        added = f"added in record {each.enrolment['seq']}, {each.enrolment['at']}"
        yield "  " + one_line(f"Signed by {each.person} with {each.passkey}, {added}", 400)
    # Signatures elsewhere in the file must not seem to vouch for this attempt.
    if verified.signers.count and (unsigned := verified.signers.unsigned(record)):
        yield "  " + one_line(f"No passkey signed this for {' or '.join(unsigned)}.", 400)
    if verified.names_requesters:
        yield f"  Asked for by {' and '.join(execution.requesters)}"
    else:
        yield f"  Started by {execution.started_by}. The file does not say who else asked."
    if execution.cwd:
        yield f"  In the folder {payloads.dumps(execution.cwd)}"
    if attempt.preview is not None:
        yield f"  They were shown: {payloads.dumps(attempt.preview)}"
    yield f"  Outcome: {execution.outcome}"
    if execution.settled_by:
        reason = payloads.dumps(execution.settled_reason)
        yield f"  {execution.settled_by} {execution.settlement}, {execution.settled_at}: {reason}"
    if execution.answered_late:
        yield f"  A late answer said that it {execution.answered_late}."


def _report(found: Reconciliation) -> None:
    totals = [count(found.executions, "L3 execution"), count(found.exception_count, "exception")]
    click.echo(f"{', '.join(totals)}, {count(len(found.unsettled), 'unsettled outcome')}.")
    for kind, findings in (("Exception", found.exceptions), ("Unsettled", found.unsettled)):
        for each in findings:
            record = each.record
            where = f"record {record['seq']}, {record.get('tool')}, {record['call']}"
            click.echo(one_line(f"{kind}: {where}. {each.why}", 400))
    for name, reviewer in sorted(found.reviewers.items()):
        click.echo(
            f"{one_line(name)}: {count(reviewer.decisions, 'decision')}, "
            f"{reviewer.approval_rate} approved, median {duration(reviewer.median_ms)}"
        )
    if found.exception_count:
        raise SystemExit(1)
