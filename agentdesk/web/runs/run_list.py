"""The run list, which is also the search page. All its state is in the address."""

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.web.pages import PageRequest, page
from traces.refusals import Invalid
from traces.search import finder, query

RUNS_PER_PAGE, HITS_PER_PAGE = 20, 15  # With its snippets, a hit takes up to four lines.
_PRESETS = {
    "All": "",
    "Waiting": "status:waiting",
    "Failed": "status:failed",
    "High risk": "risk:L3",
    "Refused": "call:rejected,denied,invalid",
    "Marked bad": "verdict:bad",
    "Imported": "mode:imported",
}


@page("GET")
def run_list(request: PageRequest) -> HttpResponse:
    text, status = request.GET.get("q", "").strip(), 200
    context: dict[str, object] = {"q": text, "page": None, "error": None}
    try:
        parsed = query.parse(text)
        context["words"] = " ".join(needle.text for needle in parsed.wanted)
        limit = HITS_PER_PAGE if parsed.wanted else RUNS_PER_PAGE
        context["page"] = finder.search(parsed, request.actor, request.GET.get("cursor"), limit)
    except Invalid as error:  # Live search expects half-typed filters, so it still gets a 200.
        context["error"], status = error, 200 if request.htmx else error.status
    context |= {"presets": _PRESETS, "filters": query.FILTERS}
    template = "runs/runs_found.html" if request.htmx else "runs/runs.html"
    return render(request, template, context, status=status)
