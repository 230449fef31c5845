"""The `demo` command."""

import logging
import os
import tempfile
from pathlib import Path

import click
from django.conf import settings

from agentdesk import environment
from agentdesk.cli import startup
from agentdesk.demo import home


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--model",
    metavar="NAME[@URL]",
    help="Give new runs a real model: one of OpenAI's, or one at an OpenAI-compatible address.",
)
def demo_(port: int, model: str | None) -> None:
    """Serve a sample desk from a temporary folder, which is removed when it stops."""
    # Sample accounts must never end up in a real database.
    for variable in (*environment.DESK_SECRETS, "AGENTDESK_URL"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory(prefix="agentdesk-demo-") as folder:
        os.environ["AGENTDESK_HOME"] = folder
        home.furnish(Path(folder), model)
        startup.load_django()
        from agentdesk.cli import server
        from agentdesk.demo import history, tour

        def open_desk(address: str) -> None:
            click.echo("Running the sample agent to make some history…")
            logging.disable(logging.WARNING)  # Some of the sample runs fail on purpose.
            password, tour.Tour.sights = history.make()
            settings.MIDDLEWARE.append("agentdesk.demo.tour.Tour")
            logging.disable(logging.NOTSET)
            home.open_to_visitors(Path(folder), model)
            server.apply_settings()
            click.echo(
                f"\nThe sample desk is at {address.replace('127.0.0.1', 'localhost')}\n"
                f"({address} works too, but browsers offer no passkeys there.)\n\n"
                f"  Sign in as  sample-admin\n  Password    {password}\n\n"
                "Its first page has a checklist that takes five minutes.\n"
                "The same password opens sample-approver, sample-operator, sample-auditor and\n"
                "sample-billing, who is the only member of the billing team.\n"
                f"Its model is {'real' if model else 'scripted'}; its tools act on "
                f"{Path(folder) / home.DATABASE}\nCtrl-C stops it and removes the folder."
            )

        server.serve("127.0.0.1", port, open_desk)
    server.exit_now()
