"""The `policy test` command."""

from pathlib import Path

import click

from agentdesk.cli import startup
from agentdesk.runtime import backtest, in_force, privacy
from agentdesk.settings_file import reader
from traces import payloads
from traces.actors import SHELL
from traces.search import finder, query
from traces.text import count, one_line

_LISTED = 20
policy_ = click.Group("policy", help="Try a draft of the settings on past calls.")


@policy_.command("test")
@click.argument("draft", required=False, type=click.Path(path_type=Path))
@click.option("--query", "-q", "text", default="", help="Only the runs that this search finds.")
def test(draft: Path | None, text: str) -> None:
    """Show what DRAFT, or else agentdesk.toml, would hold, deny or let through.

    Exits 1 if a call that people rejected or edited would pass without anyone being asked.
    """
    startup.open_existing()
    loaded = reader.load(draft or reader.home_file(), in_force.current().config)
    with privacy.masked():
        report = backtest.on_true_values(
            loaded.config, finder.every_id(query.parse(text), SHELL), SHELL
        )
    counts = report.counts
    _list(counts["alarms"], "that people rejected or edited would now pass unasked", report.alarms)
    _list(counts["changes"], "would be treated otherwise", report.changes)
    click.echo(f"{'through':>8}{'held':>8}{'denied':>8}  of {count(counts['calls'], 'call')}")
    for tool, numbers in report.table:
        click.echo("".join(f"{number:8,}" for number in numbers) + f"  {tool}")
    if not counts["calls"]:
        click.echo("There was no past call to try it on, so this says nothing of the draft.")
    if unknown := ", ".join(report.unknown):
        click.echo(one_line(f"Left out, as the draft has no such tool: {unknown}", 600))
    raise SystemExit(bool(report.alarms))


def _list(total: int, what: str, changes: list[backtest.Change]) -> None:
    click.echo(f"{count(total, 'call')} {what}{':' if total else '.'}")
    for each in changes[:_LISTED]:
        arguments = one_line(payloads.as_text(each.call.proposed_arguments), 100)
        click.echo(f"  {each.before} → {each.after}  {each.run_id}  {each.call.tool} {arguments}")
        click.echo(f"      {one_line(each.why)}")
    click.echo(f"  and {total - _LISTED:,} more\n" if total > _LISTED else "")
