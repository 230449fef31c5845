"""The settings in force. They live in the database, so that every process sees the same ones."""

from dataclasses import dataclass, field
from functools import lru_cache

from django.db import transaction

from agentdesk import environment
from agentdesk.config import Config, Served
from agentdesk.executors.code import Code
from agentdesk.runtime.models import SettingsVersion
from agentdesk.settings_file import changes
from agentdesk.settings_file.reader import Loaded
from approvals import halts
from approvals.arguments import schemas
from approvals.models import Halt
from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.lifecycle import runs
from traces.models import Run, statements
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


@transaction.atomic
def apply(loaded: Loaded, *, actor: Actor) -> bool:
    """Returns False if these settings are in force already."""
    actor.require(Ability.MANAGE)
    for undone in Halt.objects.exclude(change=None).exclude(tool__in=list(loaded.changed)):
        halts.release(undone, actor)  # The next call looks at the server again anyway.
    for name, now in loaded.changed.items():
        halts.hold_changed(name, now.model_dump())
    return _store(loaded.config, loaded.code, actor)


@transaction.atomic
def accept_change(name: str, seen: str, *, actor: Actor) -> None:
    """Let an MCP tool run as its server now describes it. `seen` is the hash of what was shown."""
    actor.require(Ability.MANAGE)
    log.hold_off_changes()
    settings, halt = current(), Halt.objects.filter(tool=name, change__isnull=False).first()
    if halt is None or payloads.sha256(halt.change) != seen:
        raise Conflict("That is no longer the change that waits. Look at the tool again.")
    tools, now = dict(settings.config.tools), Served.model_validate(halt.change)
    if flaws := schemas.flaws(now.parameters):
        raise Invalid(f"Its new schema is not valid: {flaws[0]}")
    if (tool := tools.get(name)) and tool.served:
        old = tool.served.definition  # What the file does not override follows the server.
        followed = {
            key: value for key, value in now.definition.items() if getattr(tool, key) == old[key]
        }
        tools[name] = tool.model_copy(update=followed | {"served": now})
    _store(settings.config.model_copy(update={"tools": tools}), settings.code, actor)
    halts.release(halt, actor)


def _store(config: Config, code: Code, actor: Actor) -> bool:
    document = {"config": config.model_dump(exclude_defaults=True), "code_version": code.version}
    document |= {"code_files": dict(code.files)} if code.files else {}
    checksum = payloads.sha256(document)
    if current().hash == checksum:
        return False
    previous = SettingsVersion.objects.order_by("id").last()
    changed = changes.between(previous.document if previous else {}, document)
    SettingsVersion.objects.create(hash=checksum, document=document)
    log.append(Event.SETTINGS_APPLIED, actor=actor, settings=checksum, changes=changed)
    transaction.on_commit(lambda: runs.wake(Run.objects.all()))  # A limit may have been raised.
    return True


@lru_cache(maxsize=8)
def version(checksum: str) -> Settings:
    document = SettingsVersion.objects.filter(hash=checksum).latest("id").document
    code = Code(document["code_version"], document.get("code_files", {}))
    return Settings(Config.model_validate(document["config"]), checksum, code)
