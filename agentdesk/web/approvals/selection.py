"""Which requests the inbox lists, as its address says, and the way from each to the next."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.urls import reverse

from agentdesk.web.pages import PageRequest
from approvals import inbox
from approvals.evidence.card import Card
from approvals.inbox import Filters
from approvals.models import Request, RequestQuerySet, RequestStatus
from traces.actors import Ability, Actor
from traces.models import Call
from traces.paging import Page, cursor_after, page_of

MINE, ROWS_PER_PAGE = "mine", 50
_TABS = {MINE: "Mine", "pending": "All waiting"}
_TABS |= {each.value: each.label for each in RequestStatus if each != RequestStatus.PENDING}


@dataclass(frozen=True)
class Selection:
    actor: Actor
    tab: str
    filters: Filters = field(default_factory=Filters)
    cursor: str = ""

    @classmethod
    def of(cls, request: PageRequest) -> Self:
        given = request.GET
        filters = Filters(**{name: given.get(name, "")[:500] for name in vars(Filters())})
        chosen = cls(request.actor, given.get("status", ""), filters, given.get("cursor", ""))
        return chosen if chosen.tab in chosen.tabs else replace(chosen, tab=next(iter(chosen.tabs)))

    @property
    def tabs(self) -> dict[str, str]:
        can_decide = self.actor.can(Ability.CONFIRM)
        return {name: label for name, label in _TABS.items() if name != MINE or can_decide}

    @property
    def parameters(self) -> dict[str, str]:
        tab = "" if self.tab == next(iter(self.tabs)) else self.tab
        given = {"status": tab, **vars(self.filters), "cursor": self.cursor}
        return {name: value for name, value in given.items() if value}

    def query(self, **changes: str) -> str:
        """The end of an address that keeps this selection. Any change leads to its first page."""
        given = self.parameters | ({"cursor": ""} if changes else {}) | changes
        kept = urlencode({name: value for name, value in given.items() if value})
        return f"?{kept}" if kept else ""

    @property
    def is_waiting(self) -> bool:
        return self.tab in (MINE, RequestStatus.PENDING)

    @property
    def is_filtered(self) -> bool:
        return self.filters != Filters()

    def page(self) -> Page[Request]:
        rows = self._requests.select_related("call__run")
        return page_of(rows, self._order, self.cursor, ROWS_PER_PAGE)

    @cached_property
    def unknown(self) -> list[Call]:
        calls = self.filters.calls(self._all_unknown).select_related("run", "outcome")
        return list(calls.order_by("created_at", "id")[:ROWS_PER_PAGE])

    @cached_property
    def total(self) -> int:
        return self._requests.count() + self.unknown_total

    @cached_property
    def unknown_total(self) -> int:
        return self.filters.calls(self._all_unknown).count()

    def counts(self) -> dict[str, Counter[str]]:
        return self.filters.counts(self._all_requests, self._all_unknown)

    def on(self, tab: str) -> "Selection":
        return self if tab == self.tab else Selection(self.actor, tab, self.filters)

    def beside(self, card: Card, step: int) -> str:
        """The address of the card after this one, or with -1 of the one before; or else ""."""
        unknown = [call.id for call in self.unknown]
        if card.call.id in unknown:
            place = unknown.index(card.call.id) + step
            if place < len(unknown):
                return self._address("call", unknown[place]) if place >= 0 else ""
        order = self._order
        if step < 0:
            order = [each[1:] if each[0] == "-" else f"-{each}" for each in order]
        at = None if card.call.id in unknown else card.request
        rows = self._requests.exclude(call=card.call)
        if step > 0 or at:
            for each in page_of(rows, order, cursor_after(at, order) if at else None, 1).items:
                return self._address("request", each.id)
        return self._address("call", unknown[-1]) if step < 0 and unknown else ""

    def next_of_mine(self, card: Card) -> str:
        """Unknown outcomes come first. Then it goes on from this card, and round to the top."""
        if self.tab != MINE:
            return self.on(MINE).next_of_mine(card)
        for call in (call for call in self.unknown if call != card.call):
            return self._address("call", call.id)
        others = self._requests.exclude(call=card.call).order_by(*self._order)
        later = others.filter(expires_at__gte=card.request.expires_at) if card.request else others
        found = (None if card.was_settled else later.first()) or others.first()
        return self._address("request", found.id) if found else ""

    def _address(self, route: str, id: str) -> str:
        return reverse(route, args=[id]) + self.query()

    @property
    def _order(self) -> list[str]:
        return ["expires_at", "id"] if self.is_waiting else ["-created_at", "-id"]

    @cached_property
    def _all_requests(self) -> RequestQuerySet:
        if self.tab == MINE:
            return inbox.mine(self.actor)
        return Request.objects.visible_to(self.actor).filter(status=self.tab)

    @cached_property
    def _requests(self) -> RequestQuerySet:
        return self.filters.requests(self._all_requests)

    @cached_property
    def _all_unknown(self) -> QuerySet[Call]:
        calls = inbox.unknown(self.actor, only_mine=self.tab == MINE)
        return calls if self.is_waiting else calls.none()
