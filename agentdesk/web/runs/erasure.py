"""The page on which an admin erases a run, and its replays."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.web.forms import Many
from agentdesk.web.pages import PageRequest, page
from agentdesk.web.runs import staleness
from traces import erasure
from traces.actors import Ability
from traces.models import Run


class ErasureForm(staleness.RunForm):
    replays = Many()


@page("GET", "POST", needs=Ability.MANAGE)
def erase(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    form, replays = ErasureForm.of(request), erasure.replays_of(run)
    if run.erased_at and not replays:
        return redirect("run", run.id)
    with form.attempt():
        erasure.require_erasable(run)
        if form.is_valid():
            form.require_seen(run, staleness.MESSAGES | staleness.REVIEWS)
            chosen = [each for each in replays if each.id in form.cleaned_data["replays"]]
            if not erasure.erase([run, *chosen], actor=request.actor):
                messages.warning(request, erasure.NOT_YET_OVERWRITTEN)
            return redirect("run", run.id)
    context = {"run": run, "replays": replays, "error": form.error}
    status = form.error.status if form.error and form.is_bound else 200
    return render(request, "runs/erase.html", context, status=status)
