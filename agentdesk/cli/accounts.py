"""The `user` and `token` commands."""

import sys

import click

from agentdesk.accounts import actions, tokens
from agentdesk.cli import startup
from agentdesk.runtime import in_force
from traces.actors import SHELL, Role

user_ = click.Group("user", help="Add and change accounts.")
token_ = click.Group("token", help="Create API tokens.")
_ROLES = click.Choice([role.value for role in Role])


@user_.command("add")
@click.argument("name")
@click.option("--role", required=True, type=_ROLES)
@click.option("--group", "groups", multiple=True, help="A group that rules can name. Repeatable.")
@click.option("--agent", default="", help="Tie the account to this one agent.")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
def add(name: str, role: str, groups: tuple[str, ...], agent: str, password_stdin: bool) -> None:
    """Add an account. Without a password or a terminal, it can only use tokens."""
    password = _password(password_stdin, ask=sys.stdin.isatty() and role != Role.AGENT)
    startup.migrate()
    actions.add_user(name, Role(role), groups=groups, agent=agent, password=password, actor=SHELL)
    click.echo(f"Added {name} as {role}.")
    if agent and (agents := in_force.current().config.agents) and agent not in agents:
        click.echo(f"Warning: the settings in force have no agent {agent}.", err=True)
    if password is None:
        click.echo(f"It has no password. Give it a token with: agentdesk token create {name}")


@user_.command("change")
@click.argument("name")
@click.option("--role", type=_ROLES)
@click.option("--group", "groups", multiple=True, help='Replaces its groups; "" for none.')
@click.option("--enable/--disable", "active", default=None, help="Disabling revokes its tokens.")
@click.option("--password", "ask", is_flag=True, help="Ask for a new password.")
@click.option("--password-stdin", is_flag=True, help="Read a new one from standard input.")
def change(
    name: str,
    role: str | None,
    groups: tuple[str, ...],
    active: bool | None,
    ask: bool,
    password_stdin: bool,
) -> None:
    """Change an account's role, groups or password, or disable it."""
    password = _password(password_stdin, ask=ask)
    startup.migrate()
    actions.change_user(
        user := actions.find_user(name),
        role=Role(role) if role else None,
        groups=list(filter(None, groups)) if groups else None,
        active=active,
        password=password,
        actor=SHELL,
    )
    within = f" in {', '.join(user.groups)}" if user.groups else ""
    click.echo(f"{name} is now {user.role}{within}{'' if user.is_active else ', and disabled'}.")


@token_.command("create")
@click.argument("name")
def create(name: str) -> None:
    """Print a new token for the account NAME. It cannot be shown again."""
    startup.migrate()
    token, secret = tokens.create(actions.find_user(name), actor=SHELL)
    click.echo(secret)
    if reason := tokens.why_suspended(token.user, in_force.current().config.sso):
        click.echo(f"Warning: {reason}", err=True)


def _password(from_stdin: bool, *, ask: bool) -> str | None:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True)) if ask else None
