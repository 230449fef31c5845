"""The forms that start, continue and cancel runs."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import actions, in_force
from agentdesk.web.access import PageRequest, page
from agentdesk.web.display.links import step_url
from agentdesk.web.runs import staleness
from agentdesk.web.runs.run_page import render_run
from traces import payloads
from traces.actors import Ability
from traces.models import Run
from traces.payloads import JsonObject
from traces.refusals import Invalid, Refusal


@page("GET", "POST", needs=Ability.RUN)
def start(request: PageRequest) -> HttpResponse:
    error = None
    if request.method == "POST":
        try:
            agent, context = request.POST.get("agent", ""), _context(request)
            run = actions.start_run(agent, _input(request), context, actor=request.actor)
            return redirect("run", run.id)
        except Refusal as refusal:
            error = refusal
    config = in_force.current().config
    agents = [
        {"name": name, "declared": agent, "model": model, "tools": config.tools_of(name).items()}
        for name, agent in config.agents.items()
        if (model := config.models.get(agent.model or "")) and request.actor.agent in ("", name)
    ]
    shown = {"agents": agents, "error": error}
    return render(request, "runs/start.html", shown, status=error.status if error else 200)


@page("POST", needs=Ability.RUN)
def send_message(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    interrupt = "interrupt" in request.POST
    try:
        if interrupt:
            at_stake = staleness.MESSAGES | staleness.DECISIONS_ON_OPEN_CALLS
            staleness.require_seen(request, run, at_stake)
        run = actions.send_message(run, _input(request), interrupt=interrupt, actor=request.actor)
    except Refusal as refusal:
        return render_run(request, run, refusal.status, error=refusal)
    return redirect(step_url(run.id, run.step_count))


@page("POST", needs=Ability.RUN)
def cancel(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    try:
        staleness.require_seen(request, run, staleness.MESSAGES)
        actions.cancel_run(run, actor=request.actor)
    except Refusal as refusal:
        return render_run(request, run, refusal.status, error=refusal)
    return redirect("run", run.id)


def _input(request: PageRequest) -> str:
    return request.POST.get("input", "").replace("\r\n", "\n")


def _context(request: PageRequest) -> JsonObject:
    try:
        context = payloads.loads_strictly(request.POST.get("context", "").strip() or "{}")
    except ValueError as error:
        raise Invalid(f"The context is not valid JSON: {error}") from None
    if not isinstance(context, dict):
        raise Invalid('The context must be a JSON object, such as {"customer": "c-42"}.')
    return context
