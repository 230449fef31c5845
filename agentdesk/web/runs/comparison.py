"""A replay beside its origin, or any two runs, with what they share folded away."""

from itertools import groupby

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.runtime import replays
from agentdesk.web.pages import PageRequest, page, unchanged
from approvals.evidence import layout
from traces.models import Run
from traces.refusals import NotFound
from traces.replay import archive, setups


@page("GET")
def comparison(request: PageRequest, run_id: str) -> HttpResponse:
    new = Run.objects.find(run_id, request.actor)
    version = f"{new.step_count}-{new.status}"
    if request.GET.get("seen") == version:
        return unchanged()
    if not (other := request.GET.get("with") or new.origin_id):
        raise NotFound("This run is no replay. To compare it with another, add ?with=RUN.")
    old = Run.objects.find(other, request.actor)
    recordings = archive.load_one(old.id), archive.load_one(new.id)
    is_erased = bool(old.erased_at or new.erased_at)
    rows = [] if is_erased else replays.compared(*recordings)
    parts = [] if is_erased else setups.compare(*recordings)
    if not new.ended_at:  # Steps that the run has not reached yet are no difference.
        while rows and rows[-1].new is None:
            rows.pop()
    context = {
        "old": old,
        "new": new,
        "version": version,
        "is_erased": is_erased,
        "parts": parts,
        "lines": layout.diff,
        "has_endings": any(row.old and row.old.kind == "ending" for row in rows),
        "stretches": [list(stretch) for _, stretch in groupby(rows, lambda row: row.differs)],
        "first": next((row for row in rows if row.differs), None),
        "in_deed": sum(row.differs_in_deed for row in rows),
        "in_words": sum(row.differs and not row.differs_in_deed for row in rows),
    }
    return render(request, f"runs/compare{'_body' if request.htmx else ''}.html", context)
