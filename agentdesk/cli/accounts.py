"""The `user` and `token` commands."""

import sys
from datetime import datetime

import click

from agentdesk.accounts import actions, passkeys, tokens
from agentdesk.accounts.models import Token
from agentdesk.cli import startup
from agentdesk.runtime import in_force
from traces.actors import SHELL, Role
from traces.text import reveal

user_ = click.Group("user", help="Add, change and confirm accounts.")
token_ = click.Group("token", help="Create, list and revoke API tokens.")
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
    startup.open_or_begin()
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
    startup.open_existing()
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
    if password is not None and user.passkeys.exists():
        remedy = f"agentdesk user reset-passkeys {name}"
        click.echo(f"Its passkeys still sign in. If someone else held it, run: {remedy}", err=True)
    if user.sponsors and user.may_approve:
        click.echo(f"It is still unconfirmed. See: agentdesk user confirm {name}", err=True)


@user_.command("confirm")
@click.argument("name")
def confirm(name: str) -> None:
    """Vouch that no admin who made, reset or promoted the account is behind it."""
    startup.open_existing()
    actions.confirm(actions.find_user(name), actor=SHELL)
    click.echo(f"{name} is confirmed, and counts as a person of their own.")


@user_.command("reset-passkeys")
@click.argument("name")
def reset_passkeys(name: str) -> None:
    """Remove all of an account's passkeys, so that its owner can add a new one."""
    startup.open_existing()
    passkeys.reset(actions.find_user(name), actor=SHELL)
    click.echo(f"{name} now has no passkey, and can add one after signing in again.")


@token_.command("create")
@click.argument("name")
@click.option("--label", default="", help="What will use it.")
@click.option("--days", type=int, help="It expires after this many days. By default it never does.")
@click.option("--read-only", is_flag=True, help="Limit it to reading.")
def create(name: str, label: str, days: int | None, read_only: bool) -> None:
    """Print a new token for the account NAME. It cannot be shown again."""
    startup.open_existing()
    user = actions.find_user(name)
    token, secret = tokens.create(user, label, days=days, read_only=read_only, actor=SHELL)
    click.echo(secret)
    if reason := tokens.why_suspended(token, in_force.current().config):
        click.echo(f"Warning: {reason}", err=True)


@token_.command("list")
@click.argument("name", required=False)
def list_(name: str | None) -> None:
    """List the tokens of the account NAME, or everyone's. Times are in UTC."""
    startup.open_existing()
    listed = actions.find_user(name).tokens.all() if name else Token.objects.all()
    rows = [("ID", "ACCOUNT", "STATE", "ACCESS", "EXPIRES", "LAST USED", "LABEL")]
    rows += map(_row, listed.select_related("user").order_by("created_at"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@token_.command("revoke")
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Revoke the token with the ID that `agentdesk token list` shows."""
    startup.open_existing()
    tokens.revoke(token_id, actor=SHELL)
    click.echo(f"The token {token_id} is revoked.")


def _row(token: Token) -> tuple[str, str, str, str, str, str, str]:
    state = "suspended" if tokens.why_suspended(token, in_force.current().config) else ""
    if token.why_ended:
        state = "expired" if token.has_expired else "revoked"
    return (
        token.id,
        token.user.username,
        state or "active",
        "read-only" if token.read_only else "full",
        _time(token.expires_at),
        _time(token.last_used_at),
        reveal(token.label),
    )


def _time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "never"


def _password(from_stdin: bool, *, ask: bool) -> str | None:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True)) if ask else None
