"""The page on which an admin erases a run, and its replays."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.web.access import PageRequest, page
from agentdesk.web.runs import staleness
from traces import erasure
from traces.actors import Ability
from traces.models import Run
from traces.refusals import Conflict


@page("GET", "POST", needs=Ability.MANAGE)
def erase(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    replays, error = erasure.replays_of(run), None
    try:
        erasure.require_erasable(run)
        if request.method == "POST":
            staleness.require_seen(request, run, staleness.MESSAGES | staleness.REVIEWS)
            chosen = [each for each in replays if each.id in request.POST.getlist("replays")]
            if not erasure.erase([run, *chosen], actor=request.actor):
                messages.warning(request, erasure.NOT_YET_OVERWRITTEN)
            return redirect("run", run.id)
    except Conflict as conflict:
        error = conflict
    status = error.status if error and request.method == "POST" else 200
    return render(
        request, "runs/erase.html", {"run": run, "replays": replays, "error": error}, status=status
    )
