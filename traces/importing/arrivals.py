"""What every import shares. An imported run is inert: nothing in it is open, or ever falls due."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from django.contrib.auth import get_user_model
from django.db import IntegrityError, transaction

from traces import payloads
from traces.actors import Ability, Actor, Role
from traces.audit import log
from traces.audit.events import Event
from traces.expressions import LongList
from traces.models import Run
from traces.models.team import hidden_from, mention
from traces.payloads import Json
from traces.recording import Recording
from traces.replay import archive
from traces.text import one_line
from traces.vocabulary import Mode

Outcome = TypeVar("Outcome")
PIECE = 150  # A transaction ends with the run that takes it past this many steps.
_UNVERIFIED = " (unverified)"


def key_of(identity: Json, actor: Actor) -> str:
    """An account that reads only its own runs cannot touch, or detect, anyone else's."""
    return _key(identity, None if actor.can(Ability.READ_ALL) else actor.id)


def erased_copies(identities: Mapping[str, Json], actor: Actor) -> dict[str, Run]:
    """Find, by the actor's keys, the erased runs that `agent` accounts made of the same things.

    An `agent` account is told of none. The actor's own account counts, as it may have been one.
    """
    if not actor.can(Ability.READ_ALL):
        return {}
    agents = get_user_model().objects.filter(role=Role.AGENT).values_list("pk", flat=True)
    ours = {
        _key(identity, owner): key
        for owner in {*agents, actor.id}
        for key, identity in identities.items()
    }
    erased = Run.objects.filter(import_key__in=LongList(ours)).exclude(erased_at=None)
    return {ours[str(run.import_key)]: run for run in erased}


def trace_key(trace: str, owner: int | None) -> str:
    """The run of a trace keeps this when it is erased."""
    return _key(trace, owner)


def erased_traces(traces: Iterable[str], actor: Actor) -> dict[str, str]:
    """The erased runs, by trace. An account that reads only its own runs is told of no other's."""
    owners = {actor.id}
    if actor.can(Ability.READ_ALL):
        owners |= {None, *get_user_model().objects.values_list("pk", flat=True)}
    keys = {trace_key(trace, owner): trace for trace in traces for owner in owners}
    erased = Run.objects.filter(import_key__in=LongList(keys)).exclude(erased_at=None)
    return {keys[str(key)]: run for key, run in erased.values_list("import_key", "id")}


def _key(identity: Json, owner: int | None) -> str:
    return payloads.sha256([identity, owner])


def listed_as(agent: str, sender: Actor) -> str:
    """An outsider cannot add to the runs of a team's agent, so theirs get a name beside it."""
    is_foreign = (agent := one_line(agent)) != sender.agent and agent in hidden_from(sender)
    return agent + _UNVERIFIED if is_foreign else agent


def admit(pairs: Sequence[tuple[Run, Recording]], actor: Actor) -> None:
    """The export of a team's run stays the team's, whatever agent it is listed under."""
    claimed = [(run, one_line(each.agent).removesuffix(_UNVERIFIED)) for run, each in pairs]
    claimed += [(run, one_line(name)) for run, each in pairs for name in each.belongs_to]
    claimed += [(run, actor.agent) for run, _ in pairs]
    names = {agent: listed_as(agent, actor) for agent in {each.agent for _, each in pairs}}
    pairs = [(run, replace(r, mode=Mode.IMPORTED, agent=names[r.agent])) for run, r in pairs]
    for run, recording in pairs:
        run.session = one_line(recording.session) or None
        run.user = one_line(recording.user) or None
    archive.store(pairs)
    mention((run.id, name) for run, name in claimed if name != run.agent)
    with log.batch() as append:
        for run, recording in pairs:
            append(
                Event.RUN_IMPORTED,
                actor=actor,
                run=run,
                format=recording.source["format"],
                steps=run.step_count,
                content=log.seal_steps(run, recording.steps),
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
