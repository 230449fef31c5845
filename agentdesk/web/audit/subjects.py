"""Links from audit records to the searches, cases and experiments that they name by id.

The chain holds nothing that has to stay erasable, such as a search's name. So each thing is looked
up as it stands today, and one that is gone, or hidden from the reader, gets no link.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agentdesk.advisers.models import Trial
from agentdesk.experiments.models import Case, Experiment
from agentdesk.searches.models import SavedSearch
from agentdesk.web.display.links import url
from traces.actors import Actor
from traces.models import AuditRecord

# Each key is both a field of records and the name of the route to the thing's page.
_KINDS: dict[str, Any] = {
    "search": SavedSearch.objects,
    "case": Case.objects,
    "experiment": Experiment.objects,
    "trial": Trial.objects,
}


class Subject(NamedTuple):
    text: str
    path: str


def of(records: Sequence[AuditRecord], actor: Actor) -> dict[int, Subject]:
    """Returns the subjects by their records' numbers."""
    subjects = {}
    for kind, rows in _KINDS.items():
        ids = {each.seq: str(each.fields[kind]) for each in records if kind in each.fields}
        if not ids:
            continue
        found = rows.visible_to(actor).filter(pk__in=ids.values())
        # Only a search has a name. A case's title is a run's words, which may be a team's.
        names = dict(found.values_list("pk", "name" if kind == "search" else "pk"))
        for seq, id in ids.items():
            if id in names:
                text = f"Now named “{names[id]}”" if kind == "search" else f"The {kind}"
                subjects[seq] = Subject(text, url(kind, id))
    return subjects
