"""The `replay` command."""

import time
from pathlib import Path

import click

from agentdesk.cli import startup, transfer
from agentdesk.runtime import in_force, loop, privacy, replays
from agentdesk.settings_file import reader
from traces import masking
from traces.actors import SHELL
from traces.models import Run
from traces.refusals import NotFound, Refusal
from traces.replay import setups
from traces.search import finder, query
from traces.text import count, one_line
from traces.vocabulary import Mode, Pause, StopReason

_SHOWN = 10
_MODES = click.Choice([mode.value for mode in replays.MODES])


@click.command("replay")
@click.argument("targets", nargs=-1, metavar="[RUN_OR_FILE]...")
@click.option("--query", "-q", "text", help="Replay what this search finds.")
@click.option("--mode", type=_MODES, default="recorded", show_default=True)
@click.option("--from-step", metavar="STEP", help="A step's id or number. By default, the start.")
@click.option("--agent", help="Apply this agent's settings, and offer its tools.")
@click.option("--model", help="Dry only: another of the settings' models.")
@click.option("--system", help="Dry only: another system prompt.")
@click.option("--input", help="Dry only: in place of the last user message.")
@click.option("--ignore-wording", is_flag=True, help="Compare only the calls and their outcomes.")
def replay_(
    targets: tuple[str, ...],
    text: str | None,
    mode: str,
    from_step: str | None,
    ignore_wording: bool,
    **changes: str,
) -> None:
    """Replay runs under today's settings. Exits 1 if any differs from its original.

    A file is imported first. A live replay is run by the desk, and may wait for people.
    """
    if bool(targets) == (text is not None):
        raise click.UsageError("Give either runs and files, or --query.")
    startup.migrate()
    take_settings()
    ids, faults = [] if text is None else _found(text), 0
    for target in targets:
        if Path(target).exists():
            faults += transfer.import_path(Path(target), on_run=ids.append).refused
        elif Run.objects.filter(pk=one_line(target)).exists():
            ids.append(target)
        else:
            raise NotFound(f"{one_line(target)} is neither a run nor a file.")
    asked, replayed, differing, diverged = replays.Changes(**changes), 0, 0, 0
    for run_id in ids:
        origin = Run.objects.find(run_id, SHELL)
        try:
            run = replays.replay(origin, Mode(mode), from_step, asked, actor=SHELL)
        except Refusal as refusal:
            click.echo(f"refused  {origin.id}  {refusal}", err=True)
        else:
            _play(run)
            with privacy.masked():
                differing += _report(origin, run, ignore_wording)
            replayed, diverged = replayed + 1, diverged + (run.stop_reason == StopReason.DIVERGED)
    totals = [f"{differing} of {count(replayed, 'run')} differed."]
    totals += [f"{diverged} took another path than the recording."] if diverged else []
    totals += [f"{refused} could not be replayed."] if (refused := len(ids) - replayed) else []
    click.echo(" ".join(totals))
    raise SystemExit(bool(differing or faults or refused))


def _found(text: str) -> list[str]:
    """The search ends before the first replay begins, or it could find the replays too."""
    if not (ids := list(finder.every_id(query.parse(text), SHELL))):
        raise NotFound("No run matches that search, so nothing was replayed.")
    return ids


def take_settings() -> None:
    """Apply the settings file on a new home, as in CI, but never on a desk that is in use."""
    path, current = reader.home_file(), in_force.current()
    if not current.hash:
        in_force.apply(reader.load(path), actor=SHELL)
    elif path.exists() and reader.load(path, current.config).config != current.config:
        click.echo(
            f"Warning: {path.name} has changed. To replay under it: agentdesk apply", err=True
        )


def _play(run: Run) -> None:
    """Wait for the replay to end. A dry one needs no worker, since this process can run it."""
    if run.mode == Mode.LIVE:
        click.echo(f"Waiting for the desk to run {run.id}…", err=True)
    paused_for = ""
    while not run.ended_at:
        if run.paused_for and not paused_for:
            paused_for = run.paused_for
            cause = "its daily cost" if paused_for == Pause.DAILY_COST else f"the model {run.model}"
            click.echo(f"{run.id} is held up by {cause}, and waits…", err=True)
        if run.mode == Mode.DRY:
            loop.advance(run.id)
        time.sleep(0.05)
        run.refresh_from_db()


def _report(origin: Run, run: Run, ignore_wording: bool) -> bool:
    old, new = replays.recordings(run)
    rows = [r for r in replays.differences(old, new) if r.differs_in_deed or not ignore_wording]
    title = masking.shown(origin.title)[:60]
    click.echo(f"{'differs' if rows else 'same':7}  {origin.id} → {run.id}  {title}")
    for part in setups.compare(old, new):
        if part.differs:
            click.echo(f"  ~ {one_line(part.summary, 300)}")
    for row in rows[:_SHOWN]:
        for sign, event, summary in zip("-+", (row.old, row.new), row.summaries, strict=True):
            if event:
                is_reworded = event.call and not row.differs_in_deed
                result = f" → {one_line(event.wording, 120)}" if is_reworded else ""
                click.echo(f"  {sign} {summary}{result}")
    if len(rows) > _SHOWN:
        click.echo(f"  and {len(rows) - _SHOWN:,} more")
    return bool(rows)
