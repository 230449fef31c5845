"""After a decision: saying what it did, and leading on to the reader's next request."""

from collections import Counter
from collections.abc import Collection

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.config import Tool
from agentdesk.runtime import in_force
from agentdesk.web.approvals.selection import Selection
from agentdesk.web.pages import PageRequest
from approvals import actions as approvals
from approvals.evidence import standing
from approvals.evidence.card import Card
from approvals.models import Request
from traces.actors import Actor
from traces.models import Call
from traces.text import count


def card_of(call: Call, request: Request | None, reader: Actor) -> Card:
    return Card(call, request, reader, in_force.current().config.tools.get(call.tool, Tool()).show)


def find_card(reader: Actor, request_id: str = "", call_id: str = "") -> Card:
    if request_id:
        found = Request.objects.find(request_id, reader)
        return card_of(found.call, found, reader)
    call = Call.objects.find(call_id, reader)
    return card_of(call, approvals.request_of(call), reader)


def lead_on(request: PageRequest, decided: Card, more: str = "") -> HttpResponse:
    """With nothing else to decide, the same card comes back, and follows the call to its end."""
    card, chosen = find_card(request.actor, call_id=decided.call.id), Selection.of(request)
    if card.was_settled and card.successor and card.successor.needs and not card.successor.ended_at:
        following = find_card(request.actor, call_id=card.successor.id).url + chosen.query()
    else:
        following = chosen.next_of_mine(card)
    if following:
        level = messages.WARNING if card.waits_for == "halt" or card.pending else messages.SUCCESS
        said = f"{standing.sentence(card)} {more}".strip()
        messages.add_message(request, level, said, extra_tags=card.url)
    elif more:
        messages.info(request, more)
    return redirect(following or card.url + chosen.query())


def tell_of_many(request: PageRequest, confirmed: Collection[str]) -> None:
    if not confirmed:
        messages.info(request, "You chose no calls, so nothing was confirmed.")
        return
    found = Request.objects.filter(pk__in=confirmed).select_related("call__run")
    cards = [Card(each.call, each, request.actor) for each in found]
    tools = Counter(card.call.tool for card in cards)
    listed = ", ".join(f"{tool} ({number})" for tool, number in tools.most_common(5))
    said = f"You confirmed {count(len(cards), 'call')}: {listed}{', …' * (len(tools) > 5)}."
    if short := sum(card.pending for card in cards):
        said += f" Still waiting for someone else's approval: {short}."
    if halted := sum(card.waits_for == "halt" for card in cards):
        said += f" Halted, and not starting until that is lifted: {halted}."
    messages.add_message(request, messages.WARNING if short or halted else messages.SUCCESS, said)
