"""`user` and `token`."""

import sys

import click

from agentdesk.accounts import actions
from agentdesk.cli import startup
from traces.actors import SHELL, Role

user_ = click.Group("user", help="Add accounts.")
token_ = click.Group("token", help="Create API tokens.")


@user_.command("add")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([role.value for role in Role]))
@click.option("--group", "groups", multiple=True, help="A group that rules can name. Repeatable.")
@click.option("--agent", default="", help="Tie the account to this one agent.")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
def add(name: str, role: str, groups: tuple[str, ...], agent: str, password_stdin: bool) -> None:
    """Add an account. Without a password or a terminal, it can only use tokens."""
    password = None
    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    elif sys.stdin.isatty() and role != Role.AGENT:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    startup.migrate()
    actions.add_user(name, Role(role), groups=groups, agent=agent, password=password, actor=SHELL)
    click.echo(f"Added {name} as {role}.")
    if password is None:
        click.echo(f"It has no password. Give it a token with: agentdesk token create {name}")


@token_.command("create")
@click.argument("name")
def create(name: str) -> None:
    """Print a new token for the account NAME. It cannot be shown again."""
    startup.migrate()
    click.echo(actions.create_token(actions.find_user(name), actor=SHELL))
