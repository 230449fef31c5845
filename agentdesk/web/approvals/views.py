"""The inbox, and the card on which one call is read. Their forms post to `agentdesk.web`."""

import hashlib

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.web.access import PageRequest, page, unchanged
from agentdesk.web.approvals import drafts
from agentdesk.web.approvals.answering import Answer
from agentdesk.web.approvals.drafts import Draft
from approvals import actions
from approvals.evidence.card import Card
from approvals.models import Request
from traces.actors import Actor
from traces.models import Call
from traces.paging import page_of

ROWS_PER_PAGE = 50


def count_waiting(actor: Actor) -> int:
    pending = Request.objects.visible_to(actor).pending()
    return pending.count() + Call.objects.visible_to(actor).unsettled().count()


@page("GET")
def waiting_count(request: PageRequest) -> HttpResponse:
    return render(request, "approvals/count.html")


@page("GET")
def inbox(request: PageRequest) -> HttpResponse:
    """What waits is listed oldest first, so that new arrivals never push a row aside."""
    status = request.GET.get("status", "")
    status = status if status in Request.Status.values else Request.Status.PENDING
    waiting, cursor = status == Request.Status.PENDING, request.GET.get("cursor")
    requests = Request.objects.visible_to(request.actor).filter(status=status)
    order = ["created_at", "id"] if waiting else ["-created_at", "-id"]
    found = page_of(requests.select_related("call__run"), order, cursor, ROWS_PER_PAGE)
    unknown = Call.objects.visible_to(request.actor).unsettled().select_related("run", "outcome")
    unsettled = (
        list(unknown.order_by("created_at")[:ROWS_PER_PAGE]) if waiting and not cursor else []
    )

    shown = [(row.digest, row.call.status) for row in found.items], [c.id for c in unsettled]
    version = hashlib.sha256(repr((shown, found.next)).encode()).hexdigest()[:16]
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    context = {
        "page": found,
        "unsettled": unsettled,
        "status": status,
        "statuses": Request.Status.values,
        "version": version,
    }
    return render(request, f"approvals/{'inbox_rows' if request.htmx else 'inbox'}.html", context)


@page("GET")
def request_card(request: PageRequest, request_id: str) -> HttpResponse:
    found = Request.objects.find(request_id, request.actor)
    return _card_or_news(request, Card(found.call, found, request.actor))


@page("GET")
def call_card(request: PageRequest, call_id: str) -> HttpResponse:
    call = Call.objects.find(call_id, request.actor)
    if found := actions.request_of(call):
        return redirect("request", found.id)
    return _card_or_news(request, Card(call, None, request.actor))


def render_card(
    request: PageRequest, card: Card, status: int = 200, **more: object
) -> HttpResponse:
    """Its form holds what was just posted, or else what this browser kept for it."""
    draft = Draft()
    if request.method == "POST":
        draft = Draft.posted(request)
    elif request.method == "GET" and not request.htmx:
        draft = drafts.take(request.session, card.call, card.reader)
    context = {"card": card, "call": card.call, "run": card.run, "answer": Answer(card, draft)}
    template = "approvals/card_body.html" if request.htmx else "approvals/card.html"
    return render(request, template, context | more, status=status)


def _card_or_news(request: PageRequest, card: Card) -> HttpResponse:
    """A page with a form on it is never replaced. It is only told that it is out of date."""
    if request.htmx and request.GET.get("seen") == card.version:
        return unchanged()
    if request.htmx and "form" in request.GET:
        return render(request, "approvals/card_news.html", {"card": card})
    return render_card(request, card)
