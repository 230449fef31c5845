"""The Connect page: a snippet for each way in, and what has arrived by them."""

from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from agentdesk.runtime import in_force
from agentdesk.web.connect import arrivals, ways
from agentdesk.web.display.links import desk_url
from agentdesk.web.pages import PageRequest, page, unchanged
from traces import payloads
from traces.actors import Ability, Actor


@page("GET")
def connect(request: PageRequest) -> HttpResponse:
    actor = request.actor
    found = {"calls": arrivals.of_calls(actor), "spans": arrivals.of_spans(actor)}
    arrived = render_to_string("connect/arrivals.html", found, request)
    version = payloads.sha256(arrived)[:16]
    context = {"arrived": arrived, "version": version}
    if request.htmx:
        is_seen = request.GET.get("seen") == version
        return unchanged() if is_seen else render(request, "connect/live.html", context)
    address = desk_url(request)
    guide = ways.guide(desk=address, agent=_agent_with_a_model(actor))
    return render(request, "connect/connect.html", context | {"address": address, "guide": guide})


def _agent_with_a_model(actor: Actor) -> str:
    """An account that reads only its own runs is told of no agent but its own."""
    agents = in_force.seen_by(actor).agents
    known = [name for name in agents if actor.can(Ability.READ_ALL) or name == actor.agent]
    return next((name for name in known if agents[name].model), "support")
