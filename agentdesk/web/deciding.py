"""The forms on a call's card. However one is turned down, the card comes back with its typing."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from agentdesk.runtime import decisions, in_force
from agentdesk.web import granting
from approvals import actions as approvals
from approvals import drafts, edit_fields, quorum
from approvals.answering import Answer
from approvals.card import Card
from approvals.drafts import Draft
from approvals.editing import EditForm
from approvals.models import Request
from approvals.views import render_card
from traces import payloads
from traces.actors import SHELL, Ability, Actor
from traces.models import Call
from traces.payloads import Json
from traces.refusals import Forbidden, Invalid, NotFound, Refusal
from traces.views.access import PageRequest, View, page

Action = Callable[[PageRequest, Card, Draft], HttpResponseBase]

_STALE = (
    "This page was opened before your latest sign-in, so nothing was done. "
    "Check it, and send it again."
)


def card_form(needs: Ability) -> Callable[[Action], View]:
    """Make a view of an action, which runs only for a signed-in person and a valid CSRF token.

    The token is checked here, since the middleware's refusal would lose the typing. Typing that
    another site sent is never shown as the person's own.
    """

    def decorate(action: Action) -> View:
        @page("POST")
        def answer(request: PageRequest, **ids: str) -> HttpResponseBase:
            forged = _csrf_refusal(request)
            if forged and not _sent_from_the_desk(request):
                return forged
            card, draft = _card(request.actor, **ids), Draft.posted(request)
            try:
                if forged:
                    raise Forbidden(_STALE)
                request.actor.require(needs)
                return action(request, card, draft)
            except Refusal as refusal:
                card = _card(request.actor, **ids)
                tried = draft.form == "decide" and card.may_edit and not forged
                trial = _trial(card, Answer(card, draft).editor) if tried else {}
                return render_card(request, card, refusal.status, error=refusal, **trial)

        @csrf_exempt
        @require_POST
        @wraps(action)
        def view(request: HttpRequest, **ids: str) -> HttpResponseBase:
            if "keep" in request.POST or not request.user.is_authenticated:
                return _keep_and_come_back(request, **ids)
            return answer(request, **ids)

        return view

    return decorate


@card_form(needs=Ability.CONFIRM)
def decide(request: PageRequest, card: Card, draft: Draft) -> HttpResponseBase:
    """A button only says yes or no. What a yes approves is whatever the form holds."""
    assert card.request
    decision, digest, edited = draft.text("decision"), draft.text("digest"), None
    if decision not in ("approve", "edit", "grant", "reject"):
        raise Invalid("Choose to approve or to reject.")
    try:
        if decision != "reject":
            edited = Answer(card, draft).editor_as_posted.edited()
        if decision == "grant" and edited is not None:
            raise Invalid(
                "You have edited the arguments, and a grant is made only from a call as it "
                "stands. Approve your edit without a grant, or undo it."
            )
    except Invalid:  # That the edit could not be made anyway matters more than what it holds.
        quorum.require_may_approve(request.actor, card.request, card.run)
        approvals.require_open(card.request, digest)
        raise
    if decision == "grant":
        request.actor.require(Ability.DECIDE)
        return granting.grant(request, request_id=card.request.id)
    decisions.decide(
        card.request,
        approve=decision != "reject",
        digest=digest,
        reason=draft.text("reason"),
        arguments=edited,
        seen_preview=draft.text("seen_preview"),
        actor=request.actor,
    )
    return redirect(card.url)


@csrf_exempt
@page("POST", needs=Ability.CONFIRM)
def try_edit(request: PageRequest, request_id: str) -> HttpResponse:
    """Check an edit as it is typed. Nothing is changed."""
    if _csrf_refusal(request):
        return render(request, "approvals/edit_stale.html", {"request_id": request_id})
    card, draft = _card(request.actor, request_id), Draft.posted(request)
    posted = Answer(card, draft).editor_as_posted
    editor = posted.with_raw_following()
    context = {"editor": editor, "raw_is_new": editor.raw != posted.raw}
    trial = _trial(card, editor, draft.text("digest"))
    return render(request, "approvals/edit_checked.html", context | trial)


@card_form(needs=Ability.DECIDE)
def give_help(request: PageRequest, card: Card, draft: Draft) -> HttpResponse:
    assert card.request
    text = draft.text("text")
    if "as_result" in draft.values and text.strip():
        decisions.help_run(card.request, result=_result(text), actor=request.actor)
    else:
        decisions.help_run(card.request, guidance=text, actor=request.actor)
    return redirect(card.url)


@card_form(needs=Ability.DECIDE)
def settle(request: PageRequest, card: Card, draft: Draft) -> HttpResponse:
    if (outcome := draft.text("outcome")) not in list(decisions.Resolution):
        raise Invalid("Choose what became of the call.")
    resolution = decisions.Resolution(outcome)
    decisions.settle(card.call, resolution, draft.text("reason"), actor=request.actor)
    return redirect("call", (Call.objects.filter(follows=card.call).first() or card.call).id)


def _card(reader: Actor, request_id: str = "", call_id: str = "") -> Card:
    if request_id:
        found = Request.objects.find(request_id, reader)
        return Card(found.call, found, reader)
    call = Call.objects.find(call_id, reader)
    return Card(call, approvals.request_of(call), reader)


def _keep_and_come_back(request: HttpRequest, **ids: str) -> HttpResponse:
    """The answer is the same whether or not the card exists, since a stranger may be asking."""
    address = reverse("request" if "request_id" in ids else "call", kwargs=ids)
    if _sent_from_the_desk(request):
        with suppress(NotFound):
            drafts.keep(request.session, _card(SHELL, **ids).call, Draft.posted(request))
    return redirect(address) if request.user.is_authenticated else redirect_to_login(address)


def _csrf_refusal(request: HttpRequest) -> HttpResponse | None:
    """What the middleware would have answered instead of the view, if anything."""

    def view(_: HttpRequest) -> HttpResponse:
        return HttpResponse()

    return CsrfViewMiddleware(view).process_view(request, view, (), {})


def _sent_from_the_desk(request: HttpRequest) -> bool:
    """A browser names the origin of every form that it posts from another site."""
    own = f"{request.scheme}://{request.get_host()}"
    return request.headers.get("Origin", own) in (own, *settings.CSRF_TRUSTED_ORIGINS)


def _trial(card: Card, editor: EditForm, digest: str | None = None) -> dict[str, object]:
    """What the edit would come to, for a page that shows `digest`, or else the present one."""
    assert card.request
    try:
        approvals.require_open(card.request, card.request.digest if digest is None else digest)
        if (edited := editor.edited()) is None:
            return {"checked": True}
        vetted, ruling = decisions.try_edit(
            in_force.current(), card.request, edited, actor=card.reader
        )
    except Refusal as refusal:
        faults = editor.faults(str(refusal)) if isinstance(refusal, Invalid) else {}
        return {"checked": True, "objection": refusal, "faults": faults}
    needs = ruling.needs if ruling.quorums != card.request.quorums else ""
    return {"checked": True, "vetted": vetted, "needs": needs}


def _result(text: str) -> Json:
    """The object or list that the text spells, if reading it loses nothing; else the text."""
    try:
        result = payloads.loads_strictly(text)
        edit_fields.require_exact(text)
    except ValueError:
        return text
    return result if isinstance(result, dict | list) else text
