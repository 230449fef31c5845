"""Looking at watched searches, each as its owner would see it, and telling channels what is new."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from agentdesk.runtime import outbox
from agentdesk.searches.models import SavedSearch
from traces import priority
from traces.analysis.breakdowns import Selection
from traces.models import Call, Run
from traces.models.run import HAS_CAUSE
from traces.priority import Priority
from traces.refusals import Invalid
from traces.vocabulary import Topic

EVERY = timedelta(minutes=1)
_REMEMBERED = 5_000


def look_at_all() -> None:
    due = SavedSearch.objects.filter(due_at__lte=timezone.now())
    for search in due.select_related("owner"):
        is_ours = due.filter(pk=search.pk).update(due_at=timezone.now() + EVERY)
        if is_ours and search.owner.is_active:
            with (
                priority.of(Priority.BULK),
                suppress(Invalid),
            ):  # It may name a filter that is gone.
                _look_at(search)


def groups_in(found: Selection) -> dict[str, str]:
    """The key of each group of failures in the search, with one run that has it."""
    calls = Call.objects.filter(HAS_CAUSE, run__in=found.runs).values_list("failure")
    runs = found.runs.filter(HAS_CAUSE).values_list("failure")
    return dict([*calls.annotate(Max("run")), *runs.annotate(Max("id"))])


def _look_at(search: SavedSearch) -> None:
    """A count is told of as it passes the limit, and again only after it has fallen back."""
    found = Selection(search.q, search.owner.as_actor())
    groups = groups_in(found) if search.tells_of_groups else {}
    new = sorted(groups.keys() - search.known_groups)
    is_over = search.limit is not None and found.total > search.limit
    if not new and is_over == search.is_over:
        return
    about = {"search": search.id, "name": search.name}
    with transaction.atomic():
        unchanged = SavedSearch.objects.filter(pk=search.pk, revision=search.revision)
        known = [*search.known_groups, *new][-_REMEMBERED:]
        if not unchanged.update(known_groups=known, is_over=is_over):
            return
        if new:
            run = Run.objects.get(pk=groups[new[0]])
            outbox.tell(Topic.SEARCH_NEW_GROUP, run, about | {"failures": new[:20]})
        if is_over and not search.is_over:
            counts = {"runs": found.total, "limit": search.limit}
            outbox.tell(Topic.SEARCH_OVER_LIMIT, found.runs.latest("created_at"), about | counts)
