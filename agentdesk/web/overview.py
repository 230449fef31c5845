"""The first page: what needs a person, and what has happened lately."""

from datetime import timedelta

from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from approvals.models import Request
from traces.models import Call, Run
from traces.views.access import PageRequest, page


@page("GET")
def overview(request: PageRequest) -> HttpResponse:
    runs = Run.objects.visible_to(request.actor)
    today = runs.filter(created_at__gte=timezone.now() - timedelta(days=1))
    pending = Request.objects.visible_to(request.actor).pending()
    context = {
        "pending_count": pending.count(),
        "unknown_count": Call.objects.visible_to(request.actor).unsettled().count(),
        "today": dict(today.values_list("status").annotate(Count("id"))),
        "pending": pending.select_related("call__run").order_by("created_at", "id")[:5],
        "runs": runs.select_related("started_by").order_by("-created_at", "-id")[:8],
    }
    return render(request, "overview.html", context)
