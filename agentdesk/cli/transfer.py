"""The `import` and `export` commands."""

import sys
from collections.abc import Callable
from pathlib import Path

import click
import rich.console
import rich.progress

from agentdesk.cli import startup
from agentdesk.runtime import privacy
from traces.actors import SHELL
from traces.importing import imports, run_exports, sources
from traces.importing.reports import Report
from traces.models import Run
from traces.search import finder, query
from traces.text import one_line


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--agent", default="", help="File the runs under this agent's name.")
def import_(paths: tuple[Path, ...], agent: str) -> None:
    """Import files, folders or archives, finding their format. Exits 1 if anything was refused."""
    startup.migrate()
    reports = [import_path(path, agent) for path in paths]
    raise SystemExit(any(report.refused for report in reports))


def import_path(
    path: Path, agent: str = "", on_run: Callable[[str], object] = lambda run_id: None
) -> Report:
    name = one_line(str(path)[-200:])
    console = rich.console.Console(stderr=True, markup=False)
    bar = rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal)
    with bar:
        task = bar.add_task("Importing", total=1)
        report = imports.import_sources(
            sources.in_path(path, name),
            name,
            agent=agent,
            mask=privacy.mask_in_force(),
            on_run=on_run,
            on_progress=lambda _, done: bar.update(task, completed=done),
            actor=SHELL,
        )
    for problem in report.problems:
        click.echo(problem, err=True)
    click.echo(f"{name}: {report.summary}")
    return report


@click.command("export")
@click.argument("runs", nargs=-1)
@click.option("--query", "-q", "text", help="Export what this search finds.")
@click.option(
    "--format", type=click.Choice([each.value for each in run_exports.Format]), default="agentdesk"
)
def export_(runs: tuple[str, ...], text: str | None, format: str) -> None:
    """Write the given RUNS, or a search, or else all runs, to standard output."""
    if runs and text is not None:
        raise click.UsageError("Give run ids or --query, not both.")
    startup.open_existing()
    named = [Run.objects.find(run_id, SHELL).id for run_id in runs]
    with privacy.masked():
        ids = named or finder.every_id(query.parse(text or ""), SHELL)
        for lines in run_exports.export(ids, run_exports.Format(format), actor=SHELL):
            sys.stdout.buffer.write(lines.encode())
