"""The `backup` command."""

import sqlite3
from pathlib import Path

import click

from agentdesk.cli import startup
from agentdesk.config import Config
from agentdesk.runtime import backups
from agentdesk.settings_file import reader
from traces.actors import SHELL
from traces.refusals import Refusal


@click.command("backup")
@click.argument("folder", type=click.Path(path_type=Path))
def backup_(folder: Path) -> None:
    """Copy an embedded desk, while it runs, into a new FOLDER that can serve as a home."""
    startup.open_existing()
    files: tuple[Path, ...] = (reader.home_file(),)
    try:
        files = reader.load(files[0], Config()).files
    except Refusal as refusal:  # A mistake in the settings must not prevent a backup.
        click.echo(f"Warning: files that the settings name are left out. {refusal}", err=True)
    try:
        backups.back_up(folder, files, actor=SHELL)
    except (OSError, sqlite3.Error) as error:
        raise click.ClickException(f"The backup in {folder} is not complete: {error}") from None
    click.echo(f"Backed up to {folder}. It holds the desk's keys, so keep it private.")
