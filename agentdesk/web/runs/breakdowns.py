"""What a search's runs come to: its total, its breakdowns, and its failures in groups."""

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.web.pages import PageRequest, page
from traces.analysis import breakdowns, failures, statistics
from traces.analysis.breakdowns import Selection
from traces.refusals import Invalid
from traces.search import query

_ITEMS, _GROUPS, _DIFFERENCES, _CONTEXT_KEYS = 12, 30, 8, 6


@page("GET")
def breakdown(request: PageRequest) -> HttpResponse:
    """The search page loads this after its list, which so never waits for the counting."""
    found, by = Selection(request.GET.get("q", ""), request.actor), request.GET.get("by", "failure")
    contexts = found.runs.order_by("-created_at").values_list("context", flat=True)[:20]
    labelled = (key for each in contexts for key in each if query.label_of(each, key) is not None)
    keys = [f"context.{key}" for key in dict.fromkeys(labelled)]
    items = sorted(found.by(by), key=lambda item: -item.runs)
    context = {"found": found, "by": by, "items": items[:_ITEMS], "left": len(items[_ITEMS:])}
    context["choices"] = [*breakdowns.BY, *keys[:_CONTEXT_KEYS]]
    return render(request, "runs/breakdown.html", context)


@page("GET")
def failure_groups(request: PageRequest) -> HttpResponse:
    text = request.GET.get("q", f"-mode:{','.join(statistics.REHEARSALS)}").strip()
    template = f"runs/{'failures_found' if request.htmx else 'failures'}.html"
    try:
        found = Selection(text, request.actor)
    except Invalid as error:
        status = 200 if request.htmx else error.status
        return render(request, template, {"q": text, "error": error}, status=status)
    groups, contrast = failures.groups(found.runs, _GROUPS + 1), failures.Contrast(found.runs)
    times = [at for group in groups for at in (*group.times[:1], *group.times[-1:])]
    context = {
        "q": text,
        "error": None,
        "found": found,
        "groups": groups[:_GROUPS],
        "has_more": len(groups) > _GROUPS,
        "between": (min(times), max(times)) if times else None,
        "contrast": contrast,
        "differences": contrast.differences(groups, _DIFFERENCES),
    }
    return render(request, template, context)
