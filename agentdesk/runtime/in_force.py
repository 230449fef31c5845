"""The settings in force. They live in the database, so that every process sees the same ones."""

from dataclasses import dataclass
from functools import lru_cache

from django.db import transaction

from agentdesk import environment
from agentdesk.config import Config
from agentdesk.runtime.models import SettingsVersion
from agentdesk.settings_file import changes
from agentdesk.settings_file.read import Loaded
from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.payloads import Json


@dataclass(frozen=True)
class Settings:
    config: Config
    hash: str = ""
    code_version: str = ""

    def redact(self, value: Json) -> Json:
        return environment.redact(value, self.config.secret_variables)


def current() -> Settings:
    newest = SettingsVersion.objects.order_by("-id").values_list("hash", flat=True).first()
    return version(newest) if newest else Settings(Config())


@transaction.atomic
def apply(loaded: Loaded, *, actor: Actor) -> bool:
    """Returns False if these settings are in force already."""
    actor.require(Ability.MANAGE)
    config = loaded.config.model_dump(exclude_defaults=True)
    document = {"config": config, "code_version": loaded.code_version}
    digest = payloads.sha256(document)
    if current().hash == digest:
        return False
    previous = SettingsVersion.objects.order_by("id").last()
    changed = changes.between(previous.document if previous else {}, document)
    SettingsVersion.objects.create(hash=digest, document=document)
    log.append(Event.SETTINGS_APPLIED, actor=actor, settings=digest, changes=changed)
    return True


@lru_cache(maxsize=8)
def version(digest: str) -> Settings:
    document = SettingsVersion.objects.filter(hash=digest).latest("id").document
    return Settings(Config.model_validate(document["config"]), digest, document["code_version"])
