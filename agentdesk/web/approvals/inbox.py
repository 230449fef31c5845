"""The lists under Approvals: the inbox, L2 calls to confirm together, and standing grants."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.safestring import SafeString

from agentdesk.advisers import actions as advisers
from agentdesk.runtime import decisions
from agentdesk.web.approvals import onward, rows
from agentdesk.web.approvals.selection import MINE, ROWS_PER_PAGE, Selection
from agentdesk.web.forms import Form, Many, Text
from agentdesk.web.pages import PageRequest, page, unchanged
from approvals import grants
from approvals.inbox import mine
from approvals.models import Grant, RequestStatus
from traces import payloads
from traces.actors import Ability
from traces.paging import page_of
from traces.text import one_line
from traces.vocabulary import Risk


@page("GET")
def waiting_count(request: PageRequest) -> HttpResponse:
    return render(request, "approvals/count.html")


@page("GET")
def inbox(request: PageRequest) -> HttpResponse:
    """With `beside`, which names the open card's call, this is the list that stands next to it."""
    chosen, beside = Selection.of(request), request.htmx and request.GET.get("beside", "")
    found, tabs = chosen.page(), (MINE, RequestStatus.PENDING.value)
    context = {
        "chosen": chosen,
        "page": found,
        "rows": rows.of(found.items, request.actor, () if chosen.cursor else chosen.unknown),
        "totals": {tab: chosen.on(tab).total for tab in tabs if tab in chosen.tabs},
        "counts": {} if beside else chosen.counts(),
        "beside": beside,
    }
    listed = render_to_string("approvals/inbox_list.html", context, request)
    version = payloads.sha256(listed)[:16]
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    template = f"approvals/{'inbox_live' if request.htmx else 'inbox'}.html"
    return render(request, template, context | {"listed": SafeString(listed), "version": version})


class ConfirmForm(Form):
    chosen = Many()  # Each value is a request's id and the digest that was shown, as "id:digest".


@page("GET", "POST", needs=Ability.CONFIRM)
def confirm_many(request: PageRequest) -> HttpResponse:
    form, refused, chosen = ConfirmForm.of(request), [], Selection.of(request)
    if form.is_valid():
        digests = dict(each.partition(":")[::2] for each in form.cleaned_data["chosen"])
        refused = decisions.confirm_many(digests, actor=request.actor)
        done = digests.keys() - {each.id for each, _ in refused}
        if done or not refused:
            onward.tell_of_many(request, done)
        if not refused:
            return redirect(reverse("inbox") + chosen.query())
    waiting = chosen.filters.requests(mine(request.actor)).filter(call__risk=Risk.L2)
    urgent = list(
        waiting.select_related("call__run", "asked").order_by("expires_at")[:ROWS_PER_PAGE]
    )
    urgent = [each for each in urgent if not each.needs_passkey]  # Each is signed on its card.
    context = {
        "cards": [onward.card_of(each.call, each, request.actor) for each in urgent],
        "advice": advisers.of_requests(urgent),
        "refused": refused,
        "chosen": chosen,
    }
    return render(request, "approvals/confirm.html", context, status=409 if refused else 200)


class RevokeGrantForm(Form):
    revoke = Text()


@page("GET", "POST", needs=Ability.READ_ALL)
def grant_list(request: PageRequest) -> HttpResponse:
    if (form := RevokeGrantForm.of(request)).is_valid():
        grants.revoke(one_line(form.cleaned_data["revoke"]), actor=request.actor)
        messages.success(request, "The grant is revoked, so its calls will be asked about again.")
        return redirect("grants")
    made = Grant.objects.visible_to(request.actor).select_related("by")
    found = page_of(made, ["-expires_at", "-id"], request.GET.get("cursor"), ROWS_PER_PAGE)
    return render(request, "approvals/grants.html", {"page": found})
