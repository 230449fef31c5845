"""The run list, which is also the search page. All its state is in the address."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import actions
from agentdesk.searches.models import SavedSearch
from agentdesk.web.display.links import search_url
from agentdesk.web.forms import Form, Text
from agentdesk.web.pages import PageRequest, page
from traces.actors import Ability
from traces.refusals import Invalid
from traces.search import finder, query
from traces.text import count

RUNS_PER_PAGE, HITS_PER_PAGE = 20, 15  # With its snippets, a hit takes up to four lines.
SAVED_TABS = 8
_PRESETS = {
    "All": "",
    "Waiting": "status:waiting",
    "Failed": "outcome:bad",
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
        context["parsed"] = parsed = query.parse(text)
        context["words"] = " ".join(needle.text for needle in parsed.wanted)
        limit = HITS_PER_PAGE if parsed.wanted else RUNS_PER_PAGE
        context["page"] = finder.search(parsed, request.actor, request.GET.get("cursor"), limit)
    except Invalid as error:  # Live search expects half-typed filters, so it still gets a 200.
        context["error"], status = error, 200 if request.htmx else error.status
    context |= {"presets": _PRESETS, "filters": query.FILTERS}
    context["saved"] = SavedSearch.objects.visible_to(request.actor)[:SAVED_TABS]
    template = "runs/runs_found.html" if request.htmx else "runs/runs.html"
    return render(request, template, context, status=status)


class RetryForm(Form):
    q = Text()


@page("POST", needs=Ability.RUN)
def retry_found(request: PageRequest) -> HttpResponse:
    text = RetryForm.of(request).cleaned()["q"]
    retried = actions.retry_found(text, actor=request.actor)
    said = f"Retried {count(retried.runs, 'run')} that had failed at the model."
    if retried.not_allowed:
        said += f" Left {count(retried.not_allowed, 'run')} that only an approver may retry."
    if retried.has_more:
        said += " More are left, so press the button again."
    messages.success(request, said)
    return redirect(search_url(text))
