"""The forms on a call's card. When one is refused, the card comes back with what was typed."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import decisions, in_force
from approvals import actions as approvals
from approvals.card import Card
from approvals.editing import EditForm
from approvals.models import Request
from approvals.views import render_card
from traces import payloads
from traces.actors import Ability
from traces.models import Call
from traces.refusals import Invalid, Refusal
from traces.views.access import PageRequest, page


@page("POST", needs=Ability.CONFIRM)
def decide(request: PageRequest, request_id: str) -> HttpResponse:
    card = _card(request, request_id)
    assert card.request
    decision, digest = request.POST.get("decision"), request.POST.get("digest", "")
    form = _form(request, card)
    try:
        if decision not in ("approve", "edit", "reject"):
            raise Invalid("Choose to approve or to reject.")
        edited = form.arguments() if decision == "edit" else None
        if payloads.same(edited, card.call.arguments):
            raise Invalid("Nothing was edited. To approve the call as it is, close the editor.")
        decisions.decide(
            card.request,
            approve=decision != "reject",
            digest=digest,
            reason=request.POST.get("reason", ""),
            arguments=edited,
            seen_preview=request.POST.get("seen_preview", ""),
            actor=request.actor,
        )
    except Refusal as refusal:
        card = _card(request, request_id)
        same_call = card.request and card.request.digest == digest
        typed = _trial(request, card) if decision == "edit" and same_call else {}
        return render_card(request, card, refusal.status, error=refusal, **typed)
    return redirect("request", request_id)


@page("POST", needs=Ability.CONFIRM)
def try_edit(request: PageRequest, request_id: str) -> HttpResponse:
    """Check an edit as it is typed. Nothing is changed."""
    return render(request, "approvals/edit_check.html", _trial(request, _card(request, request_id)))


@page("POST", needs=Ability.DECIDE)
def give_help(request: PageRequest, request_id: str) -> HttpResponse:
    asked, text = Request.objects.find(request_id, request.actor), request.POST.get("text", "")
    try:
        if "as_result" in request.POST and text.strip():
            decisions.help_run(asked, result=payloads.structured(text), actor=request.actor)
        else:
            decisions.help_run(asked, guidance=text, actor=request.actor)
    except Refusal as refusal:
        return render_card(request, _card(request, request_id), refusal.status, error=refusal)
    return redirect("request", request_id)


@page("POST", needs=Ability.DECIDE)
def settle(request: PageRequest, call_id: str) -> HttpResponse:
    call = Call.objects.find(call_id, request.actor)
    outcome, reason = request.POST.get("outcome", ""), request.POST.get("reason", "")
    try:
        if outcome not in list(decisions.Resolution):
            raise Invalid("Choose what became of the call.")
        decisions.settle(call, decisions.Resolution(outcome), reason, actor=request.actor)
    except Refusal as refusal:
        call.refresh_from_db()
        card = Card(call, approvals.request_of(call), request.actor)
        return render_card(request, card, refusal.status, error=refusal)
    return redirect("call", (Call.objects.filter(follows=call).first() or call).id)


def _card(request: PageRequest, request_id: str) -> Card:
    found = Request.objects.find(request_id, request.actor)
    return Card(found.call, found, request.actor)


def _form(request: PageRequest, card: Card) -> EditForm:
    return EditForm(card.parameters, card.call.arguments, request.POST.dict())


def _trial(request: PageRequest, card: Card) -> dict[str, object]:
    """The form as it was typed, and what the edit would come to."""
    assert card.request
    form = _form(request, card)
    shown: dict[str, object] = {"form": form, "editing": True, "call": card.call}
    try:
        approvals.require_open(card.request, request.POST.get("digest", ""))
        if payloads.same(edited := form.arguments(), card.call.arguments):
            return shown
        settings = in_force.current()
        vetted, ruling = decisions.try_edit(settings, card.request, edited, actor=request.actor)
    except Refusal as refusal:
        return shown | {"objection": refusal}
    needs = ruling.needs if ruling.quorums != card.request.quorums else ""
    return shown | {"vetted": vetted, "needs": needs}
