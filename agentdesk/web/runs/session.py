"""A session's runs, read as one conversation."""

from dataclasses import dataclass

from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.web.pages import PageRequest, page
from traces.models import Call, Run, Step
from traces.paging import page_of
from traces.refusals import NotFound
from traces.vocabulary import StepKind

_RUNS, _STEPS = 20, 100


@dataclass(frozen=True)
class Part:
    run: Run
    steps: list[Step]
    has_more: bool


@page("GET")
def session(request: PageRequest, run_id: str) -> HttpResponse:
    """Two accounts may well choose the same name, so a session is that of one account."""
    run = Run.objects.find(run_id, request.actor)
    if not run.session:
        raise NotFound("This run belongs to no session.")
    runs = Run.objects.visible_to(request.actor)
    name = Run.objects.filter(pk=run.pk).values("session")  # The one in hand may be masked.
    runs = runs.filter(session__in=name, started_by=run.started_by_id)
    found = page_of(runs, ["created_at", "id"], request.GET.get("cursor"), _RUNS)
    parts, so_far = [], list[tuple[str, str]]()
    for each in found.items:
        spoken = each.steps.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN])
        calls = Prefetch(
            "proposed_calls", Call.objects.select_related("outcome").order_by("number")
        )
        steps = list(
            spoken.order_by(*each.step_order).prefetch_related(calls)[: len(so_far) + _STEPS]
        )
        said = [(step.kind, step.body.get("text", "")) for step in steps]
        # A traced run begins with the history that its model was sent, which is shown already.
        lengths = range(min(len(so_far), len(said)), 1, -1)
        repeated = next((n for n in lengths if so_far[-n:] == said[:n]), 0)
        parts.append(Part(each, steps[repeated:], len(steps) == len(so_far) + _STEPS))
        so_far += [pair for pair in said[repeated:] if pair[1]]
    context = {"run": run, "parts": parts, "page": found, "total": runs.count()}
    context["has_one_user"] = runs.values("user").distinct().count() == 1
    return render(request, "runs/session.html", context)
