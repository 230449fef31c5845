"""What every import shares. An imported run is inert: nothing in it is open, or ever falls due."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from django.db import IntegrityError, transaction

from traces import payloads, recordings
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.models import Run
from traces.payloads import Json
from traces.recording import Recording
from traces.vocabulary import Mode

Outcome = TypeVar("Outcome")


def key_of(identity: Json, actor: Actor) -> str:
    """An account that reads only its own runs cannot touch, or detect, anyone else's."""
    return payloads.sha256([identity, None if actor.can(Ability.READ_ALL) else actor.id])


def admit(pairs: Sequence[tuple[Run, Recording]], actor: Actor) -> None:
    pairs = [(run, replace(recording, mode=Mode.IMPORTED)) for run, recording in pairs]
    recordings.store(pairs)
    with log.batch() as append:
        for run, recording in pairs:
            append(
                Event.RUN_IMPORTED,
                actor=actor,
                run=run,
                format=recording.source["format"],
                steps=run.step_count,
                content=recordings.seal(run, recording.steps),
            )


def atomically(write: Callable[[], Outcome]) -> Outcome:
    """If someone else imports the same run meanwhile, look again and find theirs."""
    for _ in range(4):
        try:
            with transaction.atomic():
                return write()
        except IntegrityError:
            continue
    with transaction.atomic():
        return write()
