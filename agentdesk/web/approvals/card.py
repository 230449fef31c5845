"""A call's card: the page on which a person reads the call, and the forms that answer it.

However a form is refused, the card comes back with what was typed.
"""

from collections.abc import Callable
from functools import wraps

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt

from agentdesk.accounts.actions import find_user
from agentdesk.advisers import actions as advisers
from agentdesk.runtime import decisions, in_force
from agentdesk.web import ceremony
from agentdesk.web.approvals import drafts, editor_fields, tallies
from agentdesk.web.approvals.answer import Answer
from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.editor import Editor
from agentdesk.web.approvals.onward import find_card, lead_on
from agentdesk.web.approvals.selection import Selection
from agentdesk.web.forms import Choice, Flag, Form, Lines, Many, Number, Text
from agentdesk.web.pages import PageRequest, View, page, render_form, unchanged
from approvals import actions as approvals
from approvals import presence, quorum
from approvals.evidence import standing
from approvals.evidence.card import Card
from traces import masking, payloads
from traces.actors import Ability
from traces.audit.assertions import Assertion, Subject
from traces.models import Call
from traces.refusals import Conflict, Forbidden, Invalid, Refusal
from traces.text import count, one_line

Action = Callable[[PageRequest, Card], HttpResponse]

_STALE = (
    "This page was opened before your latest sign-in, so nothing was done. "
    "Check it, and send it again."
)
_SECOND_TAP = "Your first tap had already done that, so nothing was done again."
_NO_FINDINGS: dict[str, object] = {"vetted": None, "needs": "", "objection": None, "faults": {}}


class NewsForm(Form):
    form = Text()  # This is the card's `subject` when it was opened.
    after = Number(initial=0)  # The page already has the call's steps up to this one.
    spans = Number(initial=0)  # It shows what was read from this many of the run's spans.
    alone = Flag()  # It says that nobody is waiting for the answer.


@page("GET")
def show(request: PageRequest, **ids: str) -> HttpResponse:
    """A poll never replaces a card that has a form. It only says that the card is out of date."""
    card, given = find_card(request.actor, **ids), request.GET
    if card.request and "call_id" in ids:
        return redirect(card.url + Selection.of(request).query())
    if request.htmx and given.get("seen") == card.version:
        return unchanged()
    if request.htmx and "form" in given:
        return render(
            request, "approvals/card_news.html", _context(request, card) | NewsForm(given).cleaned()
        )
    is_opened = request.method == "GET" and not request.htmx
    draft = drafts.take(request.session, card.call, card.reader) if is_opened else Draft()
    return render_card(request, Answer(card, draft))


@csrf_exempt
@page("POST")
def company(request: PageRequest, call_id: str) -> HttpResponse:
    """An open card says here that its reader has it open, or has left, and hears who else has."""
    call = Call.objects.find(call_id, request.actor)
    if not drafts.csrf_refusal(request):  # A page from before a sign-in still hears of the others.
        (presence.leave if "left" in request.POST else presence.note)(call, actor=request.actor)
    return render(
        request, "approvals/company.html", {"names": presence.others(call, request.actor)}
    )


def card_form(needs: Ability) -> Callable[[Action], View]:
    """Make a view of an action. It checks the CSRF token itself, so as not to lose the typing."""

    def decorate(action: Action) -> View:
        @csrf_exempt
        @drafts.keeping_typing
        @page("POST")
        @wraps(action)
        def view(request: PageRequest, **ids: str) -> HttpResponseBase:
            bad_token = drafts.csrf_refusal(request)
            if bad_token and not drafts.is_from_the_desk(request):
                return bad_token  # Text from another site is never shown as the person's own.
            card = find_card(request.actor, **ids)
            try:
                if bad_token:
                    raise Forbidden(_STALE)
                request.actor.require(needs)
                return action(request, card)
            except Refusal as refusal:
                answer = Answer(find_card(request.actor, **ids), Draft.posted(request))
                may_try = answer.draft.form == "decide" and answer.card.may_edit and not bad_token
                return render_card(request, answer, refusal, checked=may_try)

        return view

    return decorate


class DecisionForm(Form):
    """The edited arguments are posted with these fields, and are read by an `Editor`."""

    decision = Choice(["approve", "edit", "grant", "reject"], "Choose to approve or to reject.")
    digest = Text()
    reason = Lines()
    seen_preview = Text()


@card_form(needs=Ability.CONFIRM)
def decide(request: PageRequest, card: Card) -> HttpResponse:
    """A button only says yes or no. A yes approves whatever arguments the form holds."""
    assert card.request
    data, edited = DecisionForm.of(request).cleaned(), None
    decision = data.pop("decision")
    try:
        if decision != "reject":
            edited = Answer(card, Draft.posted(request)).editor_as_posted.edited()
        if decision == "grant" and edited is not None:
            raise Invalid(
                "You have edited the arguments, and a grant is made only from a call as it "
                "stands. Approve your edit without a grant, or undo it."
            )
    except Invalid:
        # Mending the edit is no use if this person may not approve, or if the request has ended
        # or changed. So those refusals come first.
        quorum.require_may_approve(request.actor, card.request, card.run)
        approvals.require_open(card.request, data["digest"])
        raise
    if decision == "grant":
        return lead_on(request, card, _approve_with_grant(request, card))
    if edited is not None and card.has_own_edit(data["digest"], edited, data["reason"].strip()):
        return lead_on(request, card, "Your edit was already recorded, so nothing was done again.")
    approve = decision != "reject"

    def sign(subject: Subject) -> Assertion:
        return ceremony.signature(request, find_user(card.reader.name), subject)[1]

    try:
        decisions.decide(
            card.request, approve=approve, arguments=edited, sign=sign, actor=card.reader, **data
        )
    except ceremony.Prompt as prompt:
        signed = card.call.arguments if edited is None else edited
        return prompt.page(request, f"Approve {card.call.tool}", arguments=signed)
    except Conflict:
        if edited is not None or not _is_second_tap(card, approve, data["digest"]):
            raise
        return lead_on(request, card, _SECOND_TAP)
    return lead_on(request, card)


def _is_second_tap(seen: Card, approve: bool, digest: str) -> bool:
    """The card is read afresh, since the first tap may have landed only just now."""
    card = find_card(seen.reader, call_id=seen.call.id)
    is_current = card.request is not None and card.request.digest == digest
    return is_current and card.has_own("approve" if approve else "reject", digest)


@csrf_exempt
@page("POST", needs=Ability.CONFIRM)
def try_edit(request: PageRequest, request_id: str) -> HttpResponse:
    """Check an edit as it is typed. Nothing is changed."""
    if drafts.csrf_refusal(request):
        return render(request, "approvals/edit_stale.html", {"request_id": request_id})
    card, draft = find_card(request.actor, request_id), Draft.posted(request)
    posted = Answer(card, draft).editor_as_posted
    editor = posted.with_raw_following()
    context = {"card": card, "editor": editor, "raw_is_new": editor.raw != posted.raw}
    trial = _trial(card, editor, draft.text("digest"))
    return render(request, "approvals/edit_checked.html", context | trial)


class GrantForm(Form):
    digest = Text()
    reason = Lines()
    fixed = Many()  # The boxes name the arguments by their places, from 0.
    uses = Number(initial=0)
    minutes = Number(initial=0)


def _approve_with_grant(request: PageRequest, card: Card) -> str:
    """Returns what there is to say of the grant."""
    assert card.request
    request.actor.require(Ability.DECIDE)
    data, call = GrantForm.of(request).cleaned(), card.call
    names = enumerate(masking.true(call).arguments)
    data["fixed"] = [name for n, name in names if str(n) in data["fixed"]]
    try:
        decisions.approve_with_grant(card.request, **data, actor=request.actor)
    except Conflict:
        if not _is_second_tap(card, True, data["digest"]):
            raise
        return f"{_SECOND_TAP} The Grants page shows whether it made a grant."
    fixed = masking.shown(", ".join(data["fixed"]))
    same = f"the same {one_line(fixed)}" if fixed else "any arguments"
    return (
        f"For {count(data['minutes'], 'minute')}, {card.run.agent} may call {call.tool} "
        f"{count(data['uses'], 'more time')} without asking, with {same}."
    )


class HelpForm(Form):
    text = Lines()
    as_result = Flag()
    decline = Flag()
    choice = Number()  # This is the place of one of a question's choices, from 0.


@card_form(needs=Ability.CONFIRM)
def give_help(request: PageRequest, card: Card) -> HttpResponse:
    assert card.request
    data = HelpForm.of(request).cleaned()
    if data["decline"]:
        return _decline(request, card, data["text"])
    kind, said = "guidance", data["text"]
    if card.call.is_question:
        choices = masking.true(card.call).arguments.get("choices", ())
        chosen = dict(enumerate(choices)).get(data["choice"], "")
        kind, said = "result", f"{chosen}\n\n{said}".strip()
    elif data["as_result"] and said.strip():
        kind, said = "result", _result(said)
    try:
        decisions.help_run(card.request, **{kind: said}, actor=request.actor)
    except Conflict:
        if not find_card(card.reader, call_id=card.call.id).has_own_answer(kind, said):
            raise
        return lead_on(request, card, _SECOND_TAP)
    return lead_on(request, card)


def _decline(request: PageRequest, card: Card, reason: str) -> HttpResponse:
    assert card.request
    digest = card.request.digest
    try:
        decisions.decide(
            card.request, approve=False, digest=digest, reason=reason, actor=request.actor
        )
    except Conflict:
        if not _is_second_tap(card, False, digest):
            raise
        return lead_on(request, card, _SECOND_TAP)
    return lead_on(request, card)


class SettleForm(Form):
    outcome = Choice(decisions.Resolution, "Choose what became of the call.")
    reason = Lines()


@card_form(needs=Ability.DECIDE)
def settle(request: PageRequest, card: Card) -> HttpResponse:
    data = SettleForm.of(request).cleaned()
    try:
        decisions.settle(card.call, data["outcome"], data["reason"], actor=request.actor)
    except Conflict:
        if not find_card(card.reader, call_id=card.call.id).has_own(data["outcome"]):
            raise
        return lead_on(request, card, _SECOND_TAP)
    return lead_on(request, card)


def _context(request: PageRequest, card: Card) -> dict[str, object]:
    return {
        # This is read before the advice, so that the next poll brings any that lands in between.
        "last_step": card.last_step,
        "card": card,
        "call": card.call,
        "run": card.run,
        "chosen": Selection.of(request),
        "standing": standing.sentence(card),
        "advice": advisers.of_requests([card.request])[card.request.id] if card.request else [],
    }


def render_card(
    request: PageRequest, answer: Answer, error: Refusal | None = None, *, checked: bool = False
) -> HttpResponse:
    card = answer.card
    context = _context(request, card) | {
        "answer": answer,
        "tallies": tallies.of(card),
        "names": presence.others(card.call, card.reader),
    }
    trial = _trial(card, answer.editor) if checked else _NO_FINDINGS
    template = "approvals/card_body.html" if request.htmx else "approvals/card.html"
    return render_form(request, template, error, **context, **trial, checked=checked)


def _trial(card: Card, editor: Editor, digest: str | None = None) -> dict[str, object]:
    """Work out what the edit would come to. `digest` is what the page showed, if not current."""
    assert card.request
    try:
        approvals.require_open(card.request, card.request.digest if digest is None else digest)
        if (edited := editor.edited()) is None:
            return _NO_FINDINGS
        vetted, ruling = decisions.try_edit(
            in_force.current(), card.request, edited, actor=card.reader
        )
    except Refusal as refusal:
        faults = editor.faults(str(refusal)) if isinstance(refusal, Invalid) else {}
        return _NO_FINDINGS | {"objection": refusal, "faults": faults}
    needs = ruling.needs if ruling.quorums != card.request.quorums else ""
    return _NO_FINDINGS | {"vetted": vetted, "needs": needs}


def _result(text: str) -> payloads.Json:
    """Text that spells an object or a list is read as JSON, provided that nothing is lost."""
    try:
        result = payloads.loads_strictly(text)
        editor_fields.require_exact(text)
    except ValueError:
        return text
    return result if isinstance(result, dict | list) else text
