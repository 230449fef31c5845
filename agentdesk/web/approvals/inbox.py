"""The lists under Approvals: the inbox, L2 calls to confirm together, and standing grants."""

import hashlib

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import decisions
from agentdesk.web.forms import Form, Many, Text
from agentdesk.web.pages import PageRequest, page, unchanged
from approvals import grants
from approvals.evidence.card import Card
from approvals.models import Grant, Request, RequestStatus
from traces.actors import Ability
from traces.models import Call
from traces.paging import page_of
from traces.text import one_line
from traces.vocabulary import Risk

ROWS_PER_PAGE = 50


@page("GET")
def waiting_count(request: PageRequest) -> HttpResponse:
    return render(request, "approvals/count.html")


@page("GET")
def inbox(request: PageRequest) -> HttpResponse:
    """Pending requests are listed oldest first, so that new arrivals never push a row aside."""
    status = request.GET.get("status", "")
    status = status if status in RequestStatus.values else RequestStatus.PENDING
    waiting, cursor = status == RequestStatus.PENDING, request.GET.get("cursor")
    requests = Request.objects.visible_to(request.actor).filter(status=status)
    order = ["created_at", "id"] if waiting else ["-created_at", "-id"]
    found = page_of(requests.select_related("call__run"), order, cursor, ROWS_PER_PAGE)
    unknown = Call.objects.visible_to(request.actor).unsettled().select_related("run", "outcome")
    unknown = unknown.order_by("created_at")[:ROWS_PER_PAGE]
    unsettled = list(unknown) if waiting and not cursor else []

    shown = [(row.digest, row.call.status) for row in found.items], [c.id for c in unsettled]
    version = hashlib.sha256(repr((shown, found.next)).encode()).hexdigest()[:16]
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    context = {
        "page": found,
        "unsettled": unsettled,
        "status": status,
        "statuses": RequestStatus.values,
        "version": version,
    }
    return render(request, f"approvals/{'inbox_rows' if request.htmx else 'inbox'}.html", context)


class ConfirmForm(Form):
    chosen = Many()  # Each value is a request's id and the digest that was shown, as "id:digest".


@page("GET", "POST", needs=Ability.CONFIRM)
def confirm_many(request: PageRequest) -> HttpResponse:
    form, refused = ConfirmForm.of(request), []
    if form.is_valid():
        digests = dict(each.partition(":")[::2] for each in form.cleaned_data["chosen"])
        if not (refused := decisions.confirm_many(digests, actor=request.actor)):
            return redirect("inbox")
    waiting = Request.objects.pending().filter(call__risk=Risk.L2).order_by("created_at")
    oldest = waiting.select_related("call__run", "asked")[:200]
    cards = (Card(each.call, each, request.actor) for each in oldest)
    offered = [card for card in cards if not card.cannot_approve][:ROWS_PER_PAGE]
    context = {"cards": offered, "refused": refused}
    return render(request, "approvals/confirm.html", context, status=409 if refused else 200)


class RevokeGrantForm(Form):
    revoke = Text()


@page("GET", "POST", needs=Ability.READ_ALL)
def grant_list(request: PageRequest) -> HttpResponse:
    if (form := RevokeGrantForm.of(request)).is_valid():
        grants.revoke(one_line(form.cleaned_data["revoke"]), actor=request.actor)
        return redirect("grants")
    rows, cursor = Grant.objects.select_related("by"), request.GET.get("cursor")
    found = page_of(rows, ["-expires_at", "-id"], cursor, ROWS_PER_PAGE)
    return render(request, "approvals/grants.html", {"page": found})
