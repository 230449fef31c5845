"""Revealing a card, for one answer, and a run, whose many pages stay revealed for a while."""

from datetime import timedelta

from django.http import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from agentdesk.runtime import privacy
from agentdesk.web import masks
from agentdesk.web.approvals import card
from agentdesk.web.approvals.answer import Answer
from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.editor_fields import spell
from agentdesk.web.approvals.onward import find_card
from agentdesk.web.pages import PageRequest, page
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
    if "hide" in request.POST:
        masks.set_revealed(request, found, timedelta())
    elif request.method == "POST":
        privacy.reveal_run(found, actor=request.actor)
        masks.set_revealed(request, found, masks.REVEALED_FOR)
    return redirect(reverse("run", args=[found.id], query=request.GET))
