"""The settings in force. They live in the database, so that every process sees the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from django.db import transaction

from agentdesk import environment
from agentdesk.config import Config
from agentdesk.executors.code import Code
from agentdesk.runtime import custody
from agentdesk.runtime.models import SettingsVersion
from agentdesk.served import Served
from agentdesk.settings_file import changes, inheritance
from agentdesk.settings_file.reader import Loaded
from approvals import halts
from approvals.arguments import schemas
from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.lifecycle import runs
from traces.models import Run, statements
from traces.models.team import admits
from traces.payloads import Json
from traces.refusals import Conflict, Invalid


@dataclass(frozen=True)
class Settings:
    config: Config
    hash: str = ""
    code: Code = field(default_factory=Code)

    def redact(self, value: Json) -> Json:
        return environment.redact(value, self.config.secret_variables)


def current() -> Settings:
    checksum = statements.newest(SettingsVersion, "hash")
    return version(checksum) if checksum else Settings(Config())


def seen_by(actor: Actor, config: Config | None = None) -> Config:
    """The settings without the agents that do not exist for the actor, and their channels."""
    config = config or current().config
    agents = {n: a for n, a in config.agents.items() if n == actor.agent or admits(a.groups, actor)}
    if not (hidden := config.agents.keys() - agents):
        return config
    notify = {name: each for name, each in config.notify.items() if hidden.isdisjoint(each.agents)}
    return config.model_copy(update={"agents": agents, "notify": notify})


@transaction.atomic
def apply(loaded: Loaded, *, actor: Actor) -> bool:
    """Put the settings in force, and return False if they were in force already."""
    actor.require(Ability.MANAGE)
    custody.require_none_opens(current().config, loaded.config)
    for halt in halts.changes().values():
        # An MCP tool's next call looks at its server again, but no call looks at a document.
        now, remains = Served.model_validate(halt.change), halt.tool in loaded.config.tools
        is_unread = now.route and now.server in loaded.silent and remains
        if halt.tool not in loaded.changed and not is_unread:
            halts.release(halt, actor)
    for name, now in loaded.changed.items():
        halts.hold_changed(name, now.model_dump())
    return _store(loaded.config, loaded.code, actor)


@transaction.atomic
def accept_changes(seen: Mapping[str, str], *, actor: Actor) -> None:
    """Let tools run as they are now described. `seen` has the hash of what was shown for each."""
    actor.require(Ability.MANAGE)
    log.hold_off_changes()
    settings = current()
    tools, held = dict(settings.config.tools), halts.changes()
    for name, shown in seen.items():
        if name not in held or payloads.sha256(held[name].change) != shown:
            raise Conflict("That is no longer the change that waits. Look at the tool again.")
        now = Served.model_validate(held[name].change)
        if flaws := schemas.flaws(now.parameters):
            raise Invalid(f"The new schema of {name} is not valid: {flaws[0]}")
        if (tool := tools.get(name)) and tool.served:
            tools[name] = inheritance.accepting(settings.config, tool, now)
    _store(settings.config.model_copy(update={"tools": tools}), settings.code, actor)
    for name in seen:
        halts.release(held[name], actor)


def _store(config: Config, code: Code, actor: Actor) -> bool:
    document = {"config": config.model_dump(exclude_defaults=True), "code_version": code.version}
    document |= {"code_files": dict(code.files)} if code.files else {}
    checksum = payloads.sha256(document)
    if current().hash == checksum:
        return False
    previous = SettingsVersion.objects.order_by("id").last()
    changed = changes.between(previous.document if previous else {}, document)
    SettingsVersion.objects.create(hash=checksum, document=document)
    custody.record(config)
    log.append(Event.SETTINGS_APPLIED, actor=actor, settings=checksum, changes=changed)
    transaction.on_commit(lambda: runs.wake(Run.objects.all()))  # A limit may have been raised.
    return True


@lru_cache(maxsize=8)
def version(checksum: str) -> Settings:
    """The settings that were stored under this hash."""
    document = SettingsVersion.objects.filter(hash=checksum).latest("id").document
    code = Code(document["code_version"], document.get("code_files", {}))
    return Settings(Config.model_validate(document["config"]), checksum, code)
