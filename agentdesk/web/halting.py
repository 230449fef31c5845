"""The stop switch."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import actions, in_force
from approvals import halts
from traces.actors import Ability
from traces.views.access import PageRequest, page


@page("GET", "POST", needs=Ability.DECIDE)
def halt(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        config = in_force.current().config
        return render(
            request, "halt.html", {"agents": list(config.agents), "tools": list(config.tools)}
        )
    kind, _, name = request.POST.get("scope", "").partition(":")
    agent, tool = name if kind == "agent" else "", name if kind == "tool" else ""
    if "lift" in request.POST:
        halts.lift(agent=agent, tool=tool, actor=request.actor)
    else:
        actions.halt(agent, tool, request.POST.get("reason", ""), actor=request.actor)
    return redirect("overview")
