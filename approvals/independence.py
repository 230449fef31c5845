"""Which accounts the desk can tell to be different people.

An account's `hands` are its owner and its sponsors: the admins who could be behind it. Two accounts
that share a hand may be one person, and so count as one.
"""

from collections.abc import Sequence
from itertools import combinations

from django.contrib.auth import get_user_model
from django.db.models import Q
from django.db.models.functions import Upper

from approvals.policy import Quorum
from traces.actors import Actor
from traces.models import Run
from traces.payloads import JsonObject


def headcount(people: Sequence[Actor], up_to: int) -> int:
    """The most of these accounts that share no hand. The search stops once it has `up_to`."""
    sponsors = frozenset[str]().union(*(person.sponsors for person in people))
    shared = [person.hands & sponsors for person in people]
    free, tied = shared.count(frozenset()), set(filter(None, shared))
    size = 0
    while free + size < up_to and any(map(_are_disjoint, combinations(tied, size + 1))):
        size += 1
    return free + size


def requesters(run: Run) -> list[Actor]:
    """The accounts that started the run or wrote to it, and the one that its end user names."""
    named = Q(pk__in=run.requesters)
    if run.user:  # A page may have the name masked, and a unit of work may not have stored it yet.
        stored = Run.objects.filter(pk=run.pk).values(name=Upper("user"))
        named |= Q(username__iexact=run.user) | Q(upper_name__in=stored)
    accounts = get_user_model().objects.alias(upper_name=Upper("username"))
    return [Actor.of(account) for account in accounts.filter(named).order_by("pk")]


def token_makers(run: Run) -> list[Actor]:
    """The admins who made a token that started the run or wrote to it, and so saw its secret."""
    accounts = get_user_model().objects
    makers = accounts.filter(tokens__in=run.requester_tokens).values("tokens__made_by")
    return [Actor.of(account) for account in accounts.filter(pk__in=makers).order_by("pk")]


def tokens_made_by(admins: Sequence[Actor]) -> list[str]:
    owners = get_user_model().objects.filter(tokens__made_by__in=[each.id for each in admins])
    return list(owners.values_list("tokens", flat=True))


def barred(run: Run) -> frozenset[str]:
    """Without `self_approval`, no account with one of these hands may approve the run's calls."""
    return frozenset[str]().union(*(each.hands for each in requesters(run) + token_makers(run)))


def akin(person: Actor) -> list[Actor]:
    """The accounts that share a hand with this person, whose own account is among them."""
    accounts = get_user_model().objects.filter(Q(username__in=person.hands) | ~Q(sponsors=[]))
    return [each for each in map(Actor.of, accounts) if each.hands & person.hands]


def why_barred(person: Actor, run: Run) -> str:
    if person.id in run.requesters:
        return "You started or wrote to this run, so someone else must approve this call."
    asking, makers = requesters(run), token_makers(run)
    if any(each.id == person.id for each in makers):
        return (
            "You made a token that started or wrote to this run, and could have used it, so "
            "someone else must approve this call."
        )
    twin = next((each for each in asking + makers if each.hands & person.hands), None)
    if twin is None or any(each.id == person.id for each in asking):
        return "This run names you as its end user, so someone else must approve this call."
    return f"Someone else must approve, as {twin.name} may have asked. {why_one(person, twin)}"


def why_one(first: Actor, second: Actor) -> str:
    """Say why two accounts that share a hand count as one person, and how to part them."""
    admins = first.hands & second.hands
    sponsored = sorted(each.name for each in (first, second) if each.sponsors & admins)
    return (
        f"{first.name} and {second.name} count as one person, because "
        f"{' or '.join(sorted(admins))} made, reset or promoted {' and '.join(sponsored)} "
        "and could be behind both. Another admin can confirm "
        f"{'that account' if len(sponsored) == 1 else 'those accounts'} under Settings, People."
    )


def doubts(people: Sequence[Actor]) -> list[str]:
    return [why_one(*pair) for pair in combinations(people, 2) if pair[0].hands & pair[1].hands]


def facts(run: Run, approvers: Sequence[Actor], quorums: Sequence[Quorum]) -> JsonObject:
    """What the record of a start must hold, so that an auditor can check all this again."""
    has_bar = not all(each.self_approval for each in quorums)
    asking = requesters(run) if run.user else []
    found = {
        "end_user_account": next((p.name for p in asking if p.id not in run.requesters), ""),
        "sponsors": {each.name: sorted(each.sponsors) for each in approvers if each.sponsors},
        "barred": sorted(barred(run)) if has_bar else [],
    }
    return {key: value for key, value in found.items() if value}


def _are_disjoint(hands: Sequence[frozenset[str]]) -> bool:
    return sum(map(len, hands)) == len(frozenset[str]().union(*hands))
