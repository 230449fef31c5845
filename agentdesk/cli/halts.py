"""The `halt` and `resume` commands."""

import click

from agentdesk.cli import startup
from agentdesk.runtime import actions, backups
from approvals import halts
from traces.actors import SHELL
from traces.refusals import Invalid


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
    """An empty option, as from an unset shell variable, must not mean "everything"."""
    named = [*(f"agent:{name}" for name in agents), *(f"tool:{name}" for name in tools)]
    return halts.read_scope(named or [""])
