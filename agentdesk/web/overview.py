"""The first page: what needs a person, and charts of what has happened."""

from collections import Counter

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.runtime.models import Notice
from agentdesk.web.access import PageRequest, page
from approvals.models import Request
from traces.analysis import statistics
from traces.models import Call, Run
from traces.vocabulary import RunStatus


@page("GET")
def overview(request: PageRequest) -> HttpResponse:
    runs = Run.objects.visible_to(request.actor)
    figures = statistics.Statistics(
        runs, statistics.choose_period(request.GET.get("period", ""), runs)
    )
    pending = Request.objects.visible_to(request.actor).pending()
    outcomes, tokens = figures.over_time()
    ended = Counter[str]()
    for amount in (amount for column in outcomes for amount in column.amounts):
        ended[amount.name] += int(amount.value)
    failures = figures.failures()
    context = {
        "untold": Notice.objects.exclude(due_at=None).exclude(error="").count(),
        "pending_count": pending.count(),
        "unknown_count": Call.objects.visible_to(request.actor).unsettled().count(),
        "ended": [
            (status, ended[status], figures.query(f"status:{status}"))
            for status in (RunStatus.COMPLETED, RunStatus.FAILED)
        ],
        "pending": pending.select_related("call__run").order_by("created_at", "id")[:5],
        "runs": runs.filter(erased_at=None)
        .select_related("started_by")
        .order_by("-created_at", "-id")[:6],
        "period": figures.period,
        "periods": statistics.PERIODS,
        "outcomes": outcomes,
        "tokens": tokens,
        "failures": failures[: statistics.TOP],
        "classes": figures.classes(failures),
        "latency": figures.latency(),
        "decisions": _time_to_decision(figures),
    }
    return render(request, "overview/overview.html", context)


def _time_to_decision(figures: statistics.Statistics) -> list[statistics.Amount]:
    decided = Request.objects.filter(
        call__run__in=figures.runs, status__in=[Request.Status.APPROVED, Request.Status.REJECTED]
    )
    rows = decided.order_by("-created_at").values_list("call__tool", "created_at", "closed_at")
    waits = [
        (tool, (closed - asked).total_seconds() * 1000)
        for tool, asked, closed in rows[: statistics.SAMPLE]
        if closed
    ]
    return figures.percentiles(waits, "decision")
