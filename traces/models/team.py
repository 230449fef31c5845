"""Which agents belong to teams, and which agents' content a run holds besides its own agent's."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

from django.db import models

from traces.actors import Ability, Actor
from traces.fields import PayloadField
from traces.models import statements


class Custody(models.Model):
    """Who may see an agent's runs, and how long they are kept, where the settings say either.

    The row outlives the agent's entry in the settings, so that removing or renaming an agent
    neither opens its runs nor changes when they are erased.
    """

    agent = models.CharField(primary_key=True, max_length=64)
    groups = PayloadField(default=list)
    erase_after_days = models.FloatField(null=True)


class Mention(models.Model):
    """A run has content of this agent: it replays one of its runs, or has spans that name it."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="mentions")
    agent = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "run"], name="one_mention_each")]


def mention(pairs: Iterable[tuple[str, str]]) -> None:
    """Each pair is the id of a run and the name of an agent, which may be empty."""
    rows = [Mention(run_id=run, agent=agent) for run, agent in set(pairs) if agent]
    Mention.objects.bulk_create(rows, ignore_conflicts=True)


def agents_in(run_id: str, agent: str) -> set[str]:
    """The run's own agent, and those that it mentions."""
    return {agent, *(each.agent for each in statements.select(Mention, run_id=run_id))}


def admits(groups: Collection[str], actor: Actor) -> bool:
    """Whether an agent with these groups exists for the actor. Admins may audit, too."""
    return not groups or actor.can(Ability.AUDIT) or not actor.groups.isdisjoint(groups)


@dataclass(frozen=True)
class Teams:
    groups: dict[str, list[str]]  # The keys are the agents that have groups.

    @classmethod
    def now(cls) -> "Teams":
        return _reader.get(cls.stored)()

    @classmethod
    def stored(cls) -> "Teams":
        return cls({each.agent: each.groups for each in statements.select(Custody) if each.groups})

    def hidden_from(self, actor: Actor) -> set[str]:
        return {agent for agent, groups in self.groups.items() if not admits(groups, actor)}

    def owning(self, run_id: str, agent: str) -> dict[str, list[str]]:
        """The teams' agents whose content the run has, with their groups."""
        agents = agents_in(run_id, agent) if self.groups else ()
        return {name: groups for name, groups in self.groups.items() if name in agents}


_reader: ContextVar[Callable[[], Teams]] = ContextVar("teams")


@contextmanager
def read_once() -> Iterator[None]:
    """A page asks for the teams many times. Whatever changes something must read them afresh."""
    before = _reader.set(cache(Teams.stored))
    try:
        yield
    finally:
        _reader.reset(before)


def hidden_from(actor: Actor) -> set[str]:
    """The agents that do not exist for the actor."""
    return Teams.now().hidden_from(actor)
