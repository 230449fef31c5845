"""The `erase` command."""

import click

from agentdesk.cli import startup
from traces import erasure
from traces.actors import SHELL
from traces.models import Run
from traces.text import count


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
