"""Putting refusals, and reads of teams' runs, on the audit log without flooding it.

Time is cut into periods. Within one, an account's repeats of the same access are left out, and its
first few reads and refusals each get a record. The rest share one record when the period is over.
Anyone can fail to sign in, so all those failures count as the refusals of one account.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from agentdesk.accounts.models import User
from agentdesk.runtime.models import Access
from traces.actors import ANONYMOUS, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.expressions import LongList
from traces.models.scope import Scoped
from traces.models.team import Teams
from traces.payloads import JsonObject
from traces.sightings import Look, Sighting
from traces.text import one_line

PERIOD = timedelta(minutes=10)
RECORDED_SINGLY = 20
_NAMED_IN_A_SUMMARY = 500
_REFUSALS = (Event.ACCESS_REFUSED, Event.USER_SIGN_IN_FAILED)
_SUMMARIES = {False: Event.ACCESS_READ_MORE, True: Event.ACCESS_REFUSED_MORE}


class Entry(NamedTuple):
    event: Event
    what: str  # Two entries with the same words are repeats. They hold names and ids, no content.
    facts: JsonObject


def refusal(route: str, status: int) -> Entry:
    return Entry(Event.ACCESS_REFUSED, f"{route} ({status})", {"status": status})


def failed_sign_in(name: str, address: str) -> Entry:
    """The time is among its words, since each guess at a password counts, and none is a repeat."""
    what = f"a sign-in at {timezone.now().isoformat()} from {address or 'an unknown address'}"
    facts: JsonObject = {"user": name, "address": address}
    return Entry(Event.USER_SIGN_IN_FAILED, one_line(f"{what} as {name}", 200), facts)


def entries(sightings: list[Sighting], actor: Actor) -> Iterator[Entry]:
    """A program that reads only its own runs is not recorded for reading them."""
    teams = Teams.now()
    has_opened = any(each.look == Look.OPENED for each in sightings)
    for look, model, ids in sightings:
        rows = model.objects.filter(pk__in=ids)
        if look == Look.MISSED:
            yield from _about(Event.ACCESS_REFUSED, rows, status=404)
        elif isinstance(rows, Scoped) and actor.can(Ability.READ_ALL):
            closed = rows.exclude(pk__in=rows.clear_of(teams.groups, ANONYMOUS))
            if look == Look.OPENED:
                yield from _about(Event.ACCESS_READ, closed)
            elif not has_opened:  # The parts of an opened run are no further read.
                agents = {name for run in closed.runs() for name in teams.owning(run.id, run.agent)}
                for agent in sorted(agents):
                    yield Entry(Event.ACCESS_LISTED, f"runs of {agent}", {"agent": agent})


def record(entries: Iterable[Entry], actor: Actor) -> None:
    """A repeat costs one query, and takes no lock."""
    wanted = {(each.event in _REFUSALS, each.what): each for each in entries}
    own = Access.objects.filter(account=actor.id, period=(period := _period()))
    known = own.filter(what__in=LongList(what for _, what in wanted))
    if not wanted or wanted.keys() <= set(known.values_list("is_refusal", "what")):
        return
    with transaction.atomic():
        log.hold_off_changes()
        for is_refusal, what in sorted(
            wanted.keys() - set(known.values_list("is_refusal", "what"))
        ):
            is_single = (
                own.filter(is_refusal=is_refusal, is_recorded=True).count() < RECORDED_SINGLY
            )
            row = {"is_refusal": is_refusal, "what": what, "is_recorded": is_single}
            Access.objects.create(account_id=actor.id, period=period, **row)
            if is_single:
                entry = wanted[is_refusal, what]
                log.append(entry.event, actor=actor, what=what, **entry.facts)


def close_periods() -> None:
    """Record in sum what got no record of its own, and forget the periods that are over."""
    over = Access.objects.filter(period__lt=_period())
    for account, period, is_refusal in set(over.values_list("account", "period", "is_refusal")):
        with transaction.atomic():
            log.hold_off_changes()
            rows = over.filter(account=account, period=period, is_refusal=is_refusal)
            rest = rows.filter(is_recorded=False).order_by("id").values_list("what", flat=True)
            if number := rest.count():
                facts = {"number": number, "since": period.isoformat()}
                actor = User.objects.get(pk=account).as_actor() if account else ANONYMOUS
                named = list(rest[:_NAMED_IN_A_SUMMARY])
                log.append(_SUMMARIES[is_refusal], actor=actor, which=named, **facts)
            rows.delete()


def _about(event: Event, rows: Scoped[Any], **facts: object) -> Iterator[Entry]:
    """Whatever belongs to one run counts as that run."""
    if rows.to_run is None:
        for key in rows.values_list("pk", flat=True):
            yield Entry(event, f"the {rows.model.__name__.lower()} {key}", facts)
    for run in rows.runs():
        yield Entry(event, f"the run {run.id}", facts | {"run": run})


def _period() -> datetime:
    seconds = timezone.now().timestamp()
    return datetime.fromtimestamp(seconds - seconds % PERIOD.total_seconds(), UTC)
