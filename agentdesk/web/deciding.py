"""The forms on a call's card. However one is turned down, the card comes back with its typing."""

from collections.abc import Callable
from functools import wraps

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CsrfViewMiddleware
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from agentdesk.runtime import decisions, in_force
from agentdesk.web import granting
from agentdesk.web.access import PageRequest, View, error_page, page
from agentdesk.web.approvals import drafts, edit_fields
from agentdesk.web.approvals.answering import Answer
from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.editing import EditForm
from agentdesk.web.approvals.views import render_card
from approvals import actions as approvals
from approvals import quorum
from approvals.evidence.card import Card
from approvals.models import Request
from traces import payloads
from traces.actors import SHELL, Ability, Actor
from traces.fields import new_salt
from traces.models import Call, Run
from traces.payloads import Json
from traces.refusals import Forbidden, Invalid, NotFound, Refusal

Action = Callable[[PageRequest, Card, Draft], HttpResponseBase]

_STALE = (
    "This page was opened before your latest sign-in, so nothing was done. "
    "Check it, and send it again."
)
_STRANGERS_ROOM = 100_000  # bytes of drafts in a session that is not signed in
_TOO_LONG = (
    "You are signed out, and what you typed is too long to keep, so nothing was done. "
    "Sign in in another tab, and then reload this page to get your typing back."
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
        @require_http_methods(["GET", "HEAD", "POST"])
        @wraps(action)
        def view(request: HttpRequest, **ids: str) -> HttpResponseBase:
            if request.method != "POST":  # A refusal left this address in a tab or in the history.
                return redirect(_address(**ids))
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
    except Invalid:
        # Mending the edit is no use if this person may not approve, or if the request has ended
        # or changed. So those refusals come first.
        quorum.require_may_approve(request.actor, card.request, card.run)
        approvals.require_open(card.request, digest)
        raise
    if edited is not None and card.has_own_edit(digest, edited, draft.text("reason").strip()):
        messages.info(request, "Your edit was already recorded, so nothing was done again.")
        return redirect(card.url)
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


def _address(request_id: str = "", call_id: str = "") -> str:
    return reverse("request" if request_id else "call", args=[request_id or call_id])


def _keep_and_come_back(request: HttpRequest, **ids: str) -> HttpResponse:
    """The answer is the same whether or not the card exists, since a stranger may be asking."""
    address, draft = _address(**ids), Draft.posted(request)
    try:
        call = _card(SHELL, **ids).call
    except NotFound:  # The draft is kept all the same, under a key that nobody has.
        call = Call(id=payloads.sha256(address), run=Run(salt=new_salt()))
    if request.user.is_authenticated:
        if _sent_from_the_desk(request):
            drafts.keep(request.session, call, draft)
        return redirect(address)
    if _sent_from_the_desk(request):
        if not drafts.keep(request.session, call, draft, _STRANGERS_ROOM):
            return error_page(request, 413, _TOO_LONG)
        request.session.set_expiry(drafts.LIFE_S)
    return redirect_to_login(address)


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
