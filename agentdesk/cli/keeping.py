"""`backup`, `erase`, `halt` and `resume`."""

import sqlite3
from pathlib import Path

import click

from agentdesk import environment
from agentdesk.cli import startup
from agentdesk.config import Config
from agentdesk.runtime import actions, backups
from agentdesk.settings_file import read
from approvals import halts
from traces import erasure
from traces.actors import SHELL
from traces.models import Run
from traces.refusals import Invalid, Refusal
from traces.text import count


@click.command("backup")
@click.argument("folder", type=click.Path(path_type=Path))
def backup_(folder: Path) -> None:
    """Copy an embedded desk, while it runs, into a new FOLDER that can serve as a home."""
    startup.migrate()
    files: tuple[Path, ...] = (environment.home() / read.FILE_NAME,)
    try:
        files = read.load(files[0], Config()).files
    except Refusal as refusal:  # a slip in the settings must not cost a night's backup
        click.echo(f"Warning: files that the settings name are left out. {refusal}", err=True)
    try:
        backups.back_up(folder, files, actor=SHELL)
    except (OSError, sqlite3.Error) as error:
        raise click.ClickException(f"The backup in {folder} is not complete: {error}") from None
    click.echo(f"Backed up to {folder}. It holds the desk's keys, so keep it private.")


@click.command("erase")
@click.argument("runs", nargs=-1, required=True)
@click.option("--with-replays", is_flag=True, help="Also erase their replays, which hold copies.")
def erase_(runs: tuple[str, ...], with_replays: bool) -> None:
    """Erase the content of RUNS for good. Their audit records stay."""
    startup.open_existing()
    named = [Run.objects.find(run_id, SHELL) for run_id in runs]
    replays = [each for run in named for each in erasure.replays_of(run) if each not in named]
    erased = list(dict.fromkeys(named + replays if with_replays else named))
    overwritten = erasure.erase(erased, actor=SHELL)
    click.echo(f"Erased {count(len(erased), 'run')}.")
    if not overwritten:
        click.echo(erasure.NOT_YET_OVERWRITTEN)
    if replays and not with_replays:
        click.echo(f"These replays still hold copies: {' '.join(run.id for run in replays)}")


@click.command("halt")
@click.option("--agent", multiple=True, help="Halt only this agent.")
@click.option("--tool", multiple=True, help="Halt only this tool.")
@click.option("--reason", default="")
@click.option("--restored", is_flag=True, help="After restoring PostgreSQL: doubt all open calls.")
def halt_(agent: tuple[str, ...], tool: tuple[str, ...], reason: str, restored: bool) -> None:
    """Start nothing new, for one tool, one agent or everything, until `resume`."""
    scope = _scope(agent, tool)
    if restored and any(scope):
        raise Invalid("--restored halts everything, so it takes neither --agent nor --tool.")
    startup.open_existing()
    if restored:
        backups.take_up()
    click.echo(f"Halted {actions.halt(*scope, reason, actor=SHELL).scope}.")


@click.command("resume")
@click.option("--agent", multiple=True, help="Lift the halt on this agent.")
@click.option("--tool", multiple=True, help="Lift the halt on this tool.")
def resume_(agent: tuple[str, ...], tool: tuple[str, ...]) -> None:
    """Lift a halt: without an option, the one on everything."""
    of_agent, of_tool = _scope(agent, tool)
    startup.open_existing()
    lifted = halts.lift(agent=of_agent, tool=of_tool, actor=SHELL)
    click.echo(f"Lifted the halt on {lifted.scope}.")


def _scope(agents: tuple[str, ...], tools: tuple[str, ...]) -> tuple[str, str]:
    """An option left empty, as by an unset shell variable, is not the same as one left out."""
    named = [*(f"agent:{name}" for name in agents), *(f"tool:{name}" for name in tools)]
    return halts.read_scope(named or [""])
