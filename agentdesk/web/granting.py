"""Less asking for L2 calls: confirming many at once, and standing grants."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import decisions
from agentdesk.web.access import PageRequest, page
from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.views import render_card
from approvals import grants
from approvals.evidence.card import Card
from approvals.models import Grant, Request
from traces.actors import Ability
from traces.paging import page_of
from traces.refusals import Refusal
from traces.text import one_line
from traces.vocabulary import Risk

ROWS_PER_PAGE = 50


@page("GET", "POST", needs=Ability.CONFIRM)
def confirm_many(request: PageRequest) -> HttpResponse:
    refused = []
    if request.method == "POST":
        chosen = dict(each.partition(":")[::2] for each in request.POST.getlist("chosen"))
        if not (refused := decisions.confirm_many(chosen, actor=request.actor)):
            return redirect("inbox")
    waiting = (
        Request.objects.pending().filter(call__risk=Risk.L2).select_related("call__run", "asked")
    )
    cards = (Card(each.call, each, request.actor) for each in waiting.order_by("created_at")[:200])
    context = {
        "cards": [card for card in cards if not card.cannot_approve][:ROWS_PER_PAGE],
        "refused": refused,
    }
    return render(request, "approvals/confirm.html", context, status=409 if refused else 200)


@page("POST", needs=Ability.DECIDE)
def grant(request: PageRequest, request_id: str) -> HttpResponse:
    asked, form = Request.objects.find(request_id, request.actor), request.POST
    fixed = [name for n, name in enumerate(asked.call.arguments) if str(n) in form.getlist("fixed")]
    uses, minutes = (
        int(text) if text.isdecimal() else 0
        for text in (form.get(key, "")[:9] for key in ("uses", "minutes"))
    )
    reason = Draft.posted(request).text("reason")
    try:
        decisions.approve_with_grant(
            asked, form.get("digest", ""), fixed, uses, minutes, reason, actor=request.actor
        )
    except Refusal as refusal:
        return render_card(
            request, Card(asked.call, asked, request.actor), refusal.status, error=refusal
        )
    return redirect("request", request_id)


@page("GET", "POST", needs=Ability.READ_ALL)
def grant_list(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        grants.revoke(one_line(request.POST.get("revoke", "")), actor=request.actor)
        return redirect("grants")
    found = page_of(
        Grant.objects.select_related("by"),
        ["-expires_at", "-id"],
        request.GET.get("cursor"),
        ROWS_PER_PAGE,
    )
    return render(request, "approvals/grants.html", {"page": found})
