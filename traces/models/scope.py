"""Who may see what. Runs, and whatever belongs to one, are all narrowed here."""

from typing import Self, TypeVar

from django.db import models

from traces.actors import Ability, Actor
from traces.refusals import NotFound
from traces.text import one_line

Row = TypeVar("Row", bound=models.Model)


class Scoped(models.QuerySet[Row]):
    to_run: str  # This lookup leads from a row to its run, such as "call__run__".

    def visible_to(self, actor: Actor) -> Self:
        if actor.can(Ability.READ_ALL):
            return self
        return self.filter(**{f"{self.to_run}started_by": actor.id})

    def find(self, id: str, actor: Actor) -> Row:
        """A row that the actor may not see is refused in the same words as a missing one."""
        for row in self.visible_to(actor).filter(pk=one_line(id)):
            return row
        raise NotFound(f"There is no such {self.model.__name__.lower()}.")
