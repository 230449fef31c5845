"""The Overview page, and the queue and the stop switch that it leads to."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import actions, backlog, in_force
from agentdesk.runtime.models import Notice
from agentdesk.web.approvals import rows
from agentdesk.web.forms import Flag, Form, Many, Text
from agentdesk.web.pages import PageRequest, page, render_form
from approvals import halts
from approvals.models import Request, RequestStatus
from traces.actors import Ability
from traces.analysis import statistics
from traces.models import Call, Run
from traces.refusals import Invalid
from traces.text import one_line


@page("GET")
def overview(request: PageRequest) -> HttpResponse:
    runs = Run.objects.visible_to(request.actor)
    period = statistics.choose_period(request.GET.get("period", ""), runs)
    figures = statistics.Statistics(runs, period)
    latest = runs.filter(erased_at=None).select_related("started_by").order_by("-created_at", "-id")
    pending = Request.objects.visible_to(request.actor).pending()
    urgent = pending.select_related("call__run").order_by("expires_at", "id")[:5]
    unsent = Notice.objects.visible_to(request.actor).exclude(due_at=None)
    outcomes, tokens = figures.over_time()
    amounts = [amount for column in outcomes for amount in column.amounts]
    # Where no model has reported its tokens, an empty chart would claim that none were used.
    has_tokens = any(amount.value for column in tokens for amount in column.amounts)
    context = {
        "untold": unsent.exclude(error="").count(),
        "pending_count": pending.count(),
        "unknown_count": Call.objects.visible_to(request.actor).unsettled().count(),
        "ended": {s: sum(a.value for a in amounts if a.name == s) for s in ("completed", "failed")},
        "pending": rows.of(list(urgent), request.actor),
        "runs": latest[:6],
        "figures": figures,
        "period": period,
        "periods": statistics.PERIODS,
        "outcomes": outcomes,
        "tokens": tokens if has_tokens else [],
        "failures": figures.failures(),
        "classes": figures.classes(),
        "decisions": _time_to_decision(figures),
    }
    return render(request, "overview/overview.html", context)


@page("GET", needs=Ability.READ_ALL)
def queue(request: PageRequest) -> HttpResponse:
    found = {"turns": backlog.turns(request.actor), "calls": backlog.calls(request.actor)}
    template = "overview/queue_body.html" if request.htmx else "overview/queue.html"
    return render(request, template, found | {"workers": backlog.workers()})


def _time_to_decision(figures: statistics.Statistics) -> list[statistics.Amount]:
    decided = Request.objects.filter(
        call__run__in=figures.runs, status__in=[RequestStatus.APPROVED, RequestStatus.REJECTED]
    ).filter(end_user="")
    rows = decided.order_by("-created_at").values_list("call__tool", "created_at", "closed_at")
    waits = [
        (tool, (closed - asked).total_seconds() * 1000)
        for tool, asked, closed in rows[: statistics.SAMPLE]
        if closed
    ]
    return figures.percentiles(waits)


class HaltForm(Form):
    scope = Many()
    reason = Text()
    lift = Flag()
    seen = forms.Field(required=False)


@page("GET", "POST", needs=Ability.DECIDE)
def halt(request: PageRequest) -> HttpResponse:
    """The banner of a halt posts here too, to lift it."""
    form, config = HaltForm.of(request), in_force.seen_by(request.actor)
    if form.is_valid():
        data = form.cleaned_data
        if data["lift"]:
            agent, tool = halts.read_scope(data["scope"] or [""])
            halts.lift(agent=agent, tool=tool, seen=data["seen"], actor=request.actor)
            return redirect("overview")
        with form.attempt():
            actions.halt(*halts.read_scope(data["scope"]), data["reason"], actor=request.actor)
            return redirect("overview")
    elif (linked := request.GET.get("tool")) is not None and linked not in config.tools:
        form.refusal = Invalid(f"There is no tool {one_line(linked, 80)!r}.")
    return render_form(request, "overview/halt.html", form.error, config=config)
