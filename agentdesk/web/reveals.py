"""A card or a run with its true values. They are in this one answer, and in no later page."""

from django.http import HttpResponseBase
from django.shortcuts import redirect

from agentdesk.runtime import privacy
from agentdesk.web.approvals import card
from agentdesk.web.approvals.answer import Answer
from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.editor_fields import spell
from agentdesk.web.approvals.onward import find_card
from agentdesk.web.pages import PageRequest, page
from agentdesk.web.runs import run_page
from approvals.models import Request
from traces.models import Run


@page("GET", "POST")
def reveal_request(request: PageRequest, request_id: str) -> HttpResponseBase:
    found = Request.objects.find(request_id, request.actor)
    if request.method != "POST":  # This address was left in a tab or the history.
        return redirect("request", found.id)
    with privacy.reveal_request(found, actor=request.actor):
        shown = find_card(request.actor, request_id)
        draft = Draft(values={"revealed": [spell(list(shown.revisions.values()))]})
        return card.render_card(request, Answer(shown, draft))


@page("GET", "POST")
def reveal_run(request: PageRequest, run_id: str) -> HttpResponseBase:
    found = Run.objects.find(run_id, request.actor)
    if request.method != "POST":
        return redirect("run", found.id)
    with privacy.reveal_run(found, actor=request.actor):
        return run_page.render_run(request, Run.objects.find(run_id, request.actor))
