from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from traces.actors import Actor
from traces.fields import PayloadField


class SavedSearchQuerySet(models.QuerySet["SavedSearch"]):
    def visible_to(self, actor: Actor) -> Self:
        return self.filter(Q(is_shared=True) | Q(owner=actor.id)).order_by("name", "id")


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
