import re
from collections.abc import Iterable
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from traces.actors import Ability, Actor
from traces.fields import PayloadField
from traces.models.team import hidden_from


class SavedSearchQuerySet(models.QuerySet["SavedSearch"]):
    def visible_to(self, actor: Actor) -> Self:
        """A shared search that names a team's agent is shared with that team alone."""
        if not actor.can(Ability.READ_ALL):  # A search's words may be taken from anyone's runs.
            return self.none()
        shared = Q(is_shared=True)
        if hidden := hidden_from(actor):
            shared &= ~Q(pk__in=[each.pk for each in self.filter(shared) if each.named(hidden)])
        return self.filter(shared | Q(owner=actor.id)).order_by("name", "id")


class SavedSearch(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=60)
    q = PayloadField()
    is_shared = models.BooleanField(default=False)
    revision = models.IntegerField(default=1)
    tells_of_groups = models.BooleanField(default=False)
    limit = models.IntegerField(null=True)  # Channels are told when it has more runs than this.
    # The rest is the watch's memory. It looks next at `due_at`, unless there is nothing to tell.
    due_at = models.DateTimeField(null=True)
    known_groups = PayloadField(default=list)
    is_over = models.BooleanField(default=False)

    objects = SavedSearchQuerySet.as_manager()

    def named(self, agents: Iterable[str]) -> list[str]:
        """Those of the agents whose names are words of this search, or of its own name."""
        words = re.findall(r"[\w-]+", f"{self.name} {self.q}".casefold())
        return [agent for agent in agents if agent.casefold() in words]
