"""Who may see what. Runs, and whatever belongs to one, are all narrowed here."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

from django.apps import apps
from django.db import models
from django.db.models import Q

from traces import sightings
from traces.actors import Ability, Actor
from traces.models.team import Mention, Teams, admits
from traces.refusals import NotFound
from traces.sightings import Look
from traces.text import one_line

if TYPE_CHECKING:
    from traces.models.run import Run

Row = TypeVar("Row", bound=models.Model)


class Scoped(models.QuerySet[Row]):
    # This lookup leads from a row to its run, such as "call__run__", unless it has no one run.
    to_run: str | None = None

    def visible_to(self, actor: Actor) -> Self:
        teams = Teams.now()
        if teams.groups:
            sightings.note_teams()
        rows = self if actor.can(Ability.READ_ALL) else self.started_by(actor)
        return rows.clear_of(hidden, actor) if (hidden := teams.hidden_from(actor)) else rows

    def find(self, id: str, actor: Actor) -> Row:
        """A row that the actor may not see is refused in the same words as a missing one."""
        for row in self.visible_to(actor).filter(pk=one_line(id)):
            sightings.note(Look.OPENED, self.model, [row.pk])
            return row
        sightings.note(Look.MISSED, self.model, [one_line(id)])
        raise NotFound(f"There is no such {self.model.__name__.lower()}.")

    def clear_of(self, agents: Collection[str], actor: Actor) -> Self:
        """Leave out what belongs to those agents. Rows that have no one run override this.

        An account keeps its own runs of the agent that it is tied to. It also keeps its own runs
        of open agents whatever their spans name, since it sent those spans itself.
        """
        named = self._run(agent__in=agents)
        mentioned = self._run(id__in=Mention.objects.filter(agent__in=agents).values("run"))
        kept = self._run(agent=actor.agent) | (self._run(origin=None) & ~named)
        return self.filter((~named & ~mentioned) | (self._run(started_by=actor.id or 0) & kept))

    def started_by(self, actor: Actor) -> Self:
        return self.none() if self.to_run is None else self.filter(self._run(started_by=actor.id))

    def runs(self) -> "list[Run]":
        """The runs that the rows belong to."""
        if self.to_run is None:
            return []
        runs = apps.get_model("traces", "Run").objects
        return list(runs.filter(pk__in=self.values(f"{self.to_run}id")))

    def _run(self, **tests: object) -> Q:
        return Q(**{f"{self.to_run}{lookup}": value for lookup, value in tests.items()})


def in_team(people: Sequence[Actor], run: "Run") -> list[Actor]:
    """Those from whom no team hides the run. This says of one run what `clear_of` says of many."""
    owners = Teams.now().owning(run.id, run.agent) if people else {}

    def sees(person: Actor) -> bool:
        hidden = [agent for agent, groups in owners.items() if not admits(groups, person)]
        is_kept = run.agent == person.agent or not (run.origin_id or run.agent in hidden)
        return not hidden or (person.id == run.started_by_id and is_kept)

    return [*filter(sees, people)]
