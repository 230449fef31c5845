"""Who is acting, and what their role lets them do. Every action takes an `Actor`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from traces.refusals import Forbidden


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"
    AUDITOR = "auditor"
    ADMIN = "admin"
    AGENT = "agent"


class Ability(StrEnum):
    """Each value completes the sentence "This role may not …"."""

    READ_ALL = "read other accounts' runs"
    RUN = "start, continue, replay or cancel runs"
    REVIEW = "review runs"
    IMPORT = "import runs"
    CONFIRM = "confirm or decide calls"
    DECIDE = "decide calls"
    AUDIT = "read the audit log"
    MANAGE = "manage other accounts"


_OPERATING = {Ability.READ_ALL, Ability.RUN, Ability.REVIEW, Ability.IMPORT, Ability.CONFIRM}
_ABILITIES = {
    Role.VIEWER: {Ability.READ_ALL},
    Role.OPERATOR: _OPERATING,
    Role.APPROVER: {*_OPERATING, Ability.DECIDE},
    Role.AUDITOR: {Ability.READ_ALL, Ability.AUDIT},
    Role.ADMIN: set(Ability),
    Role.AGENT: {Ability.RUN, Ability.IMPORT},
}


class Channel(StrEnum):
    WEB = "web"
    API = "api"
    CLI = "cli"
    MCP = "mcp"
    SSO = "sso"


@dataclass(frozen=True)
class Actor:
    name: str
    id: int | None = None
    role: Role | None = None
    groups: frozenset[str] = frozenset()
    agent: str = ""  # An account may be tied to this one agent.
    channel: Channel | None = None
    token: str = ""  # This is the id of the token in use, never its secret.
    end_user: str = ""  # The account only passes on the word of this person, who has none.
    read_only: bool = False  # Its token is limited to reading.
    sponsors: frozenset[str] = frozenset()  # These admins could be behind the account.

    @classmethod
    def of(cls, account: Any, channel: Channel | None = None, token: str = "") -> Self:
        """`account` is a row of Django's user model, whose app lies above this package."""
        role, groups = Role(account.role), frozenset(account.groups)
        known = (account.username, account.pk, role, groups, account.agent, channel, token)
        return cls(*known, sponsors=frozenset(account.sponsors))

    @property
    def hands(self) -> frozenset[str]:
        """The names of everyone who could be acting, as far as the desk knows."""
        return self.sponsors | {self.name}

    @property
    def kind(self) -> str:
        if self.id is None:
            return self.name
        return "token" if self.token else "user"

    @property
    def label(self) -> str:
        """Whose word it is, for people to read."""
        return speaker(self.name, self.end_user)

    @property
    def lasting_label(self) -> str:
        """The same for an audit record. An end user's name must stay erasable, so it has none."""
        return f"the end user of {self.name}" if self.end_user else self.name

    def can(self, ability: Ability) -> bool:
        return self.role is not None and ability in _ABILITIES[self.role]

    def may_run(self, agent: str) -> bool:
        return self.can(Ability.RUN) and self.agent in ("", agent)

    def require(self, ability: Ability) -> None:
        if not self.can(ability):
            *others, last = (role for role in Role if ability in _ABILITIES[role])
            roles = f"{', '.join(others)} or {last}" if others else last
            raise Forbidden(f"The {self.role} role may not {ability}. That takes the {roles} role.")


def speaker(account: str, end_user: str) -> str:
    return f"{end_user} (end user, through {account})" if end_user else account


SYSTEM = Actor("system")
# Whoever has a shell on the server holds the database too, so commands need no account.
SHELL = Actor("system", role=Role.ADMIN, channel=Channel.CLI)
ANONYMOUS = Actor("anonymous", channel=Channel.WEB)
