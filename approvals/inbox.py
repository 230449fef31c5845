"""What waits for whom. These queries say of many requests what `quorum` says of one.

Requests are many, but their demands are few. So each distinct demand is read once, in Python.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, TypeVar

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Upper
from django.db.models.lookups import In, Regex
from django.utils import timezone

from approvals import independence, quorum
from approvals.models import Approval, Request, RequestQuerySet
from approvals.policy import Quorum
from traces import desk_tools, masking, payloads
from traces.actors import Ability, Actor
from traces.expressions import LongList, stored_text
from traces.masks import without_masks
from traces.models import Call
from traces.text import one_line
from traces.vocabulary import CallStatus, Risk

_NONE, _MAX_WORDS = Q(pk__in=[]), 16
_COLUMNS = {"agent": "call__run__agent", "tool": "call__tool", "risk": "call__risk"}
FACETS = (*_COLUMNS, "group")
Rows = TypeVar("Rows", bound=QuerySet[Any])


def mine(actor: Actor, among: Sequence[Request] | None = None) -> RequestQuerySet:
    """The requests that the actor can still approve, or answer if they ask for help."""
    pending = Request.objects.visible_to(actor).pending()
    if among is not None:
        pending = pending.filter(pk__in=[each.id for each in among])
    if not actor.can(Ability.CONFIRM):
        return pending.none()
    tests = (same & _may_answer(actor, like) for like, same in _demands(pending))
    own = _independent(pending.filter(expires_at__gt=timezone.now()), actor, "call__run__")
    # Few requests have some of their approvals, so those are looked at one by one.
    approved = Approval.objects.filter(request=OuterRef("pk"), digest=OuterRef("digest"))
    begun = list(pending.filter(Exists(approved)).select_related("call__run"))
    people = quorum.approvers_of(begun) if begun else {}
    done = [r.id for r in begun if r.id in people and not quorum.is_needed(actor, r, people[r.id])]
    return own.filter(reduce(or_, tests, _NONE)).exclude(pk__in=done)


def unknown(actor: Actor, *, only_mine: bool) -> QuerySet[Call]:
    """The calls whose outcomes wait to be settled."""
    calls = Call.objects.visible_to(actor).unsettled()
    if not only_mine:
        return calls
    if not actor.can(Ability.DECIDE):
        return calls.none()
    asked = _requests_of(calls)
    barred = (same for like, same in _demands(asked) if _is_outside(actor, like))
    others = asked.filter(reduce(or_, barred, _NONE))
    return _independent(calls, actor, "run__").exclude(request__in=others)


def count_mine(actor: Actor) -> int:
    return mine(actor).count() + unknown(actor, only_mine=True).count()


@dataclass(frozen=True)
class Filters:
    agent: str = ""
    tool: str = ""
    risk: str = ""
    group: str = ""
    q: str = ""
    only: str = ""  # This may leave only the "requests", or only the "unknown" outcomes.

    def __str__(self) -> str:
        return " · ".join(filter(None, vars(self).values()))

    def requests(self, rows: RequestQuerySet) -> RequestQuerySet:
        rows = self._matching(rows.none() if self.only == "unknown" else rows, "call__")
        return rows.filter(self._of_the_group(rows)) if self.group else rows

    def calls(self, rows: QuerySet[Call]) -> QuerySet[Call]:
        if self.group:
            asked = _requests_of(rows)
            rows = rows.filter(request__in=asked.filter(self._of_the_group(asked)))
        return self._matching(rows.none() if self.only == "requests" else rows, "")

    def counts(self, requests: RequestQuerySet, calls: QuerySet[Call]) -> dict[str, Counter[str]]:
        """For each facet, how many rows each of its values would leave, given the other filters."""
        words, found = (
            Filters(q=self.q, only=self.only),
            {facet: Counter[str]() for facet in FACETS},
        )
        of_calls = [column.removeprefix("call__") for column in _COLUMNS.values()]
        grouped = [
            words.requests(requests).values_list(*_COLUMNS.values(), "demands", "escalated"),
            words.calls(calls).values_list(*of_calls, "request__demands", "request__escalated"),
        ]
        for rows in grouped:
            for *own, demands, escalated, number in rows.annotate(Count("pk")).order_by():
                groups = Request(demands=demands or [], escalated=escalated or []).groups
                values = dict(zip(FACETS, [*([each] for each in own), groups], strict=True))
                unmet = {f for f in FACETS if getattr(self, f) not in ("", *values[f])}
                for facet in (facet for facet in FACETS if unmet <= {facet}):
                    found[facet].update(dict.fromkeys(filter(None, values[facet]), number))
        return found

    def _of_the_group(self, rows: RequestQuerySet) -> Q:
        tests = (same for like, same in _demands(rows) if self.group in like.groups)
        return reduce(or_, tests, _NONE)

    def _matching(self, rows: Rows, to_call: str) -> Rows:
        for facet, column in _COLUMNS.items():
            if value := getattr(self, facet):
                rows = rows.filter(**{to_call + column.removeprefix("call__"): one_line(value)})
        written = stored_text(f"{to_call}arguments")
        labels = [to_call + name for name in ("tool", "run__agent", "run__title")]
        for word in (words := self.q.split()[:_MAX_WORDS]):
            tests = [Q((f"{label}__regex", _in_any_case(one_line(word)))) for label in labels]
            stored = payloads.dumps(word[:200])[1:-1]
            rows = rows.filter(reduce(or_, tests, Q(Regex(written, _in_any_case(stored)))))
        if words and masking.current():  # The database has matched the true values.
            shown = rows.values_list("pk", f"{to_call}arguments", *labels)
            found = (pk for pk, *texts in shown if _has_all(texts, words))
            rows = rows.filter(pk__in=LongList(found))
        return rows


def _has_all(texts: list[Any], words: list[str]) -> bool:
    written = without_masks(payloads.dumps(texts)).lower()
    return all(payloads.dumps(word[:200])[1:-1].lower() in written for word in words)


def _in_any_case(word: str) -> str:
    """A pattern for the word. Which letters a database can fold depends on its locale."""
    cases = (sorted({sign, sign.lower(), sign.upper()}) for sign in word)
    return "".join(f"(?:{'|'.join(map(re.escape, each))})" for each in cases)


def _requests_of(calls: QuerySet[Call]) -> RequestQuerySet:
    return Request.objects.filter(call__in=calls.filter(status=CallStatus.UNKNOWN))


def _demands(rows: RequestQuerySet) -> Iterator[tuple[Request, Q]]:
    """Yield a stand-in for each distinct demand, with the test for the requests that have it."""
    for demands, escalated in rows.values_list("demands", "escalated").order_by().distinct():
        yield Request(demands=demands, escalated=escalated), Q(demands=demands, escalated=escalated)


def _is_outside(actor: Actor, like: Request) -> bool:
    return bool(like.groups) and actor.groups.isdisjoint(like.groups)


def _may_answer(actor: Actor, like: Request) -> Q:
    if _is_outside(actor, like):
        return _NONE
    may_approve = reduce(or_, (_counts(actor, each) for each in like.quorums), _NONE)
    return may_approve | Q(call__risk="") if actor.can(Ability.DECIDE) else may_approve


def _counts(actor: Actor, demand: Quorum) -> Q:
    if demand.groups and actor.groups.isdisjoint(demand.groups):
        return _NONE
    test = ~_NONE if demand.self_approval else ~_asked_for(actor)
    if actor.can(Ability.DECIDE):
        return test
    is_small = Q(call__risk=Risk.L2) | Q(call__risk="", call__tool=desk_tools.ASK.name)
    return _NONE if demand.rule else test & is_small & Q(call__run__started_by=actor.id)


def _asked_for(actor: Actor) -> Q:
    accounts = independence.akin(actor)
    ids = "|".join(str(each.id) for each in accounts)
    wrote = Q(Regex(stored_text("call__run__requesters"), f"[^0-9]({ids})[^0-9]"))
    if tokens := "|".join(map(payloads.dumps, independence.tokens_made_by(accounts))):
        wrote |= Q(Regex(stored_text("call__run__requester_tokens"), tokens))
    end_user = Upper(Coalesce("call__run__user", Value("")))
    return wrote | Q(In(end_user, [each.name.upper() for each in accounts]))


def _independent(rows: Rows, actor: Actor, to_run: str) -> Rows:
    if not actor.token:
        return rows
    tokens = stored_text(f"{to_run}requester_tokens")
    return rows.alias(tokens=tokens).exclude(tokens__contains=payloads.dumps(actor.token))
