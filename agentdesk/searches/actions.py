"""Saving, changing and removing a search."""

import re
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from agentdesk.searches import watch
from agentdesk.searches.models import SavedSearch
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.erasure import erasing
from traces.expressions import stored_text
from traces.fields import new_id
from traces.models import Run
from traces.refusals import Conflict, Forbidden, Invalid
from traces.search import failure_ids
from traces.text import one_line

MAX_PER_PERSON = 50


@dataclass(frozen=True)
class Draft:
    name: str = ""
    q: str = ""
    is_shared: bool = False
    tells_of_groups: bool = False
    limit: int | None = None


def save(draft: Draft, seen: SavedSearch | None, *, actor: Actor) -> None:
    """The groups that the search has now are not news, so only later ones are told of."""
    assert actor.id
    is_watched = draft.tells_of_groups or draft.limit is not None
    if is_watched or draft.is_shared:
        actor.require(Ability.REVIEW)
    if is_watched and not draft.is_shared:
        raise Invalid("Share a search that notifies, since others will follow its link.")
    if not 0 < len(draft.name.strip()) <= 60:
        raise Invalid("Give the search a name of up to 60 characters.")
    found, _ = watch.watched(SavedSearch(name=draft.name, q=draft.q), actor)
    if draft.limit is not None and not 0 <= draft.limit < found.most_in_total:
        raise Invalid(f"The limit must be from 0 to {found.most_in_total - 1:,} runs.")
    fields = vars(draft) | {"name": one_line(draft.name, 60), "q": found.text, "is_over": False}
    fields["due_at"] = timezone.now() if is_watched else None
    fields["known_groups"] = list(watch.groups_in(found)) if draft.tells_of_groups else []
    with transaction.atomic():
        if seen:
            _require_changed(_own(seen, actor).update(**fields, revision=seen.revision + 1))
        elif SavedSearch.objects.filter(owner=actor.id).count() >= MAX_PER_PERSON:
            raise Invalid(f"One account may save {MAX_PER_PERSON} searches. Remove one first.")
        else:
            seen = SavedSearch.objects.create(id=new_id("find"), owner_id=actor.id, **fields)
        facts = {"search": seen.id, "shared": draft.is_shared, "watched": is_watched}
        log.append(Event.SEARCH_SAVED, actor=actor, **facts)


@transaction.atomic
def remove(seen: SavedSearch, *, actor: Actor) -> None:
    _require_changed(_own(seen, actor).delete()[0])
    log.append(Event.SEARCH_REMOVED, actor=actor, search=seen.id)


@receiver(erasing)
def keep_groups(run: Run, **_: object) -> None:
    """A search that names a group of failures by way of this run takes another run of the group."""
    searches = SavedSearch.objects.alias(text=stored_text("q"))
    for search in searches.filter(text__iregex=r"failure:\S*(call|run)_"):
        others = Run.objects.visible_to(search.owner.as_actor()).filter(agent=run.agent)
        q = search.q
        for groups in re.findall(r"(?i)failure:\S+", search.q):
            q = q.replace(groups, failure_ids.outlasting(groups, run, others))
        if q != search.q:
            SavedSearch.objects.filter(pk=search.pk).update(q=q, revision=F("revision") + 1)


def require_may_change(seen: SavedSearch, actor: Actor) -> None:
    if seen.owner_id != actor.id and not actor.can(Ability.MANAGE):
        raise Forbidden("Only whoever saved a search, or an admin, may change it.")


def _own(seen: SavedSearch, actor: Actor) -> QuerySet[SavedSearch]:
    require_may_change(seen, actor)
    return SavedSearch.objects.filter(pk=seen.pk, revision=seen.revision)


def _require_changed(rows: int) -> None:
    if not rows:
        raise Conflict("This search has been changed since you opened it, so nothing was done.")
