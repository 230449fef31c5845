"""Looking at watched searches, each as its owner would see it, and telling channels what is new."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from agentdesk.runtime import outbox, privacy
from agentdesk.searches.models import SavedSearch
from traces import masking, priority
from traces.actors import Ability, Actor, Role
from traces.analysis.breakdowns import Selection
from traces.models import Call, Run
from traces.models.run import HAS_CAUSE
from traces.models.team import Teams
from traces.priority import Priority
from traces.refusals import Invalid
from traces.search import failure_ids
from traces.vocabulary import Topic

EVERY = timedelta(minutes=1)
_REMEMBERED = 5_000


def look_at_all() -> None:
    due = SavedSearch.objects.filter(due_at__lte=timezone.now())
    for search in due.select_related("owner"):
        is_ours = due.filter(pk=search.pk).update(due_at=timezone.now() + EVERY)
        if is_ours and search.owner.is_active:
            # A saved search is `Invalid` if it names a filter that no longer exists.
            with priority.of(Priority.BULK), privacy.masked(), suppress(Invalid):
                _look_at(search)


def groups_in(found: Selection) -> dict[str, str]:
    """The key of each group of failures in the search, with one run that has it."""
    calls = Call.objects.filter(HAS_CAUSE, run__in=found.runs).values_list("failure")
    runs = found.runs.filter(HAS_CAUSE).values_list("failure")
    return dict([*calls.annotate(Max("run")), *runs.annotate(Max("id"))])


def watched(search: SavedSearch, owner: Actor) -> tuple[Selection, list[str]]:
    """The runs that a watch tells of, and the teams' agents whose channels alone may be told.

    A team's runs count only in a search that names its agent, so that any other search can go on
    telling channels that everyone reads.
    """
    teams = Teams.now()
    agents = search.named(teams.groups.keys() - teams.hidden_from(owner))
    role = Role.VIEWER if owner.can(Ability.READ_ALL) else owner.role
    groups = frozenset(group for agent in agents for group in teams.groups[agent])
    if not owner.can(Ability.AUDIT):  # Admins and auditors see a team without being in it.
        groups &= owner.groups
    found = Selection(search.q, replace(owner, role=role, groups=groups, agent=""))
    # The groups may open further agents to the search, and their runs then count too.
    others = found.runs.filter(agent__in=teams.groups).values_list("agent", flat=True)
    return found, sorted({*agents, *others.distinct()}) if agents else []


def _look_at(search: SavedSearch) -> None:
    """A count is told of as it passes the limit, and again only after it has fallen back."""
    found, agents = watched(search, search.owner.as_actor())
    groups = groups_in(found) if search.tells_of_groups else {}
    new = sorted(groups.keys() - search.known_groups)
    is_over = search.limit is not None and found.total > search.limit
    if not new and is_over == search.is_over:
        return
    about = {"search": search.id, "name": search.name}
    named = [failure_ids.among(key, found.runs) for key in new[:20]]
    with masking.lifted(), transaction.atomic():
        unchanged = SavedSearch.objects.filter(pk=search.pk, revision=search.revision)
        known = [*search.known_groups, *new][-_REMEMBERED:]
        if not unchanged.update(known_groups=known, is_over=is_over):
            return
        if new:
            run = Run.objects.get(pk=groups[new[0]])
            outbox.tell(Topic.SEARCH_NEW_GROUP, run, about | {"failures": named}, agents)
        if is_over and not search.is_over:
            counts = {"runs": found.total, "limit": search.limit}
            outbox.tell(
                Topic.SEARCH_OVER_LIMIT, found.runs.latest("created_at"), about | counts, agents
            )
