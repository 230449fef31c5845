"""`audit`."""

import click
from django.db import connection

from agentdesk.cli import startup
from traces.audit.verify import verify
from traces.text import count

audit_ = click.Group("audit", help="Verify the audit log.")


@audit_.command("verify")
def verify_chain() -> None:
    """Check the whole chain. Exits 1 and names the first bad record if it is not intact."""
    startup.migrate()
    verdict = verify()
    if verdict.problem:
        click.echo(f"The audit log is broken. Record {verdict.seq} {verdict.problem}.")
        raise SystemExit(1)
    click.echo(f"The audit log is intact: {count(verdict.seq, 'record')}, head {verdict.hash}")
    click.echo(f"Database: {connection.settings_dict['NAME']}")
