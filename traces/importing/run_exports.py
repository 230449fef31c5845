"""Writing runs out as JSON Lines, a few at a time."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import islice

from django.db import transaction

from traces import history, payloads
from traces.actors import Actor
from traces.audit import log
from traces.audit.events import Event
from traces.formats import native, openai_chat
from traces.models import Run
from traces.models.team import Teams
from traces.recording import Recording
from traces.replay import archive

_BATCH = 20


class Format(StrEnum):
    AGENTDESK = "agentdesk"
    OPENAI_CHAT = "openai-chat"


def export(run_ids: Iterable[str], format: Format, *, actor: Actor) -> Iterator[str]:
    """The audit log names each batch of runs before any of it leaves."""
    remaining = iter(run_ids)
    while ids := list(islice(remaining, _BATCH)):
        runs = Run.objects.visible_to(actor).filter(pk__in=ids, erased_at=None)
        loaded = sorted(
            archive.load(runs, reported=True), key=lambda recording: ids.index(recording.id)
        )
        teams = Teams.now()
        for recording in loaded:
            recording.belongs_to = sorted(teams.owning(recording.id, recording.agent))
        with transaction.atomic():
            exported = [recording.id for recording in loaded]
            log.append(Event.RUNS_EXPORTED, actor=actor, format=format, runs=exported)
        yield "".join(f"{payloads.dumps(_write(each, format))}\n" for each in loaded)


def _write(recording: Recording, format: Format) -> payloads.JsonObject:
    if format == Format.AGENTDESK:
        for step in (step for step in recording.steps if step.ending.is_cut):
            # A mask leaves out the hash of the true result, and an import checks that it has one.
            step.body.setdefault("sha256", payloads.sha256(step.attachment))
        return native.write(recording)
    return openai_chat.write_request(history.conversation_in(recording))
