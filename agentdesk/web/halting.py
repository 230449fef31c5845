"""The stop switch."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import actions, in_force
from agentdesk.web.access import PageRequest, page
from approvals import halts
from traces.actors import Ability
from traces.refusals import Invalid, Refusal
from traces.text import one_line


@page("GET", "POST", needs=Ability.DECIDE)
def halt(request: PageRequest) -> HttpResponse:
    form, error, config = request.POST, None, in_force.current().config
    if "lift" in form:
        agent, tool = halts.read_scope(form.getlist("scope", [""]))
        halts.lift(agent=agent, tool=tool, seen=form.get("seen"), actor=request.actor)
        return redirect("overview")
    if request.method == "POST":
        try:
            agent, tool = halts.read_scope(form.getlist("scope"))
            actions.halt(agent, tool, form.get("reason", ""), actor=request.actor)
            return redirect("overview")
        except Refusal as refusal:
            error = refusal
    elif "tool" in request.GET and request.GET["tool"] not in config.tools:
        error = Invalid(f"There is no tool {one_line(request.GET.get('tool', ''), 80)!r}.")
    shown = {"agents": list(config.agents), "tools": list(config.tools), "error": error}
    return render(request, "overview/halt.html", shown, status=error.status if error else 200)
