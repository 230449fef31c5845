"""Warnings from `check` about groups that the settings name, but that lack members."""

from collections.abc import Iterator

from django.db import DatabaseError, connection

from agentdesk.accounts.models import User
from agentdesk.cli import startup
from agentdesk.config import Config
from agentdesk.settings_file.mistakes import choices
from traces.actors import Ability, Actor, Role
from traces.text import one_line


def warnings(config: Config) -> Iterator[str]:
    try:
        people = _people()
    except DatabaseError as error:
        yield f"The database cannot be read, so groups were not checked: {one_line(str(error))}"
        return
    known = sorted({group for person in people for group in person.groups})
    deciding = {group for p in people if p.can(Ability.DECIDE) for group in p.groups}
    for name, agent in config.agents.items():
        for group in (group for group in agent.groups if group not in known):
            fault = f"agents.{name}.groups: the group {group} has no members"
            yield f"{fault}. {choices(group, known, 'groups')}"
    for rule in config.rules:
        for key, groups in (("groups", rule.groups), ("escalate_to", rule.escalate_to)):
            for group in (group for group in groups if group not in deciding):
                fault = f"rules.{rule.name}.{key}: the group {group} has no members"
                if group in known:
                    yield f"{fault} who may approve."
                else:
                    yield f"{fault}. {choices(group, known, 'groups')}"


def _people() -> list[Actor]:
    """`check` also runs before an upgrade, so this reads only columns that every release has."""
    startup.connect()
    if User._meta.db_table not in connection.introspection.table_names():
        return []
    accounts = User.objects.filter(is_active=True).values_list("username", "role", "groups")
    return [Actor(name, None, Role(role), frozenset(groups)) for name, role, groups in accounts]
