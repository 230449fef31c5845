"""The latest gated calls and spans that programs elsewhere have sent.

They are read from the end of the audit log, which says when each came and by which channel. Only a
fixed number of records is read, so the cost does not grow with the desk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from traces.actors import Actor, Channel
from traces.audit.events import Event
from traces.models import AuditRecord, Call, Run
from traces.models.team import hidden_from
from traces.payloads import JsonObject
from traces.vocabulary import Mode

RECORDS_READ = 500
_ACCOUNTS_SHOWN = 3


@dataclass(frozen=True)
class Arrival:
    at: datetime
    account: str
    run: str
    call: Call | None  # Spans have none, and neither has a run that was erased.


@dataclass(frozen=True)
class Arrivals:
    latest: list[Arrival]  # Each account has one, and the newest comes first.
    since: datetime | None  # Older records were not read. None means that there are none.


def of_calls(actor: Actor) -> Arrivals:
    """A program has a token. A call that follows another was proposed by a person instead."""
    runs = Run.objects.visible_to(actor).filter(mode=Mode.EXTERNAL).exclude(started_with_token="")
    return _found(Event.CALL_PROPOSED, runs, lambda fields: "follows" not in fields, actor)


def of_spans(actor: Actor) -> Arrivals:
    """Spans from a file come by the web or the command line, and only an exporter's by the API."""
    runs = Run.objects.visible_to(actor)
    return _found(Event.SPANS_RECEIVED, runs, _came_by_the_api, actor)


def _came_by_the_api(fields: JsonObject) -> bool:
    return bool(fields.get("actor", {}).get("channel") == Channel.API)


def _found(
    event: Event, runs: QuerySet[Run], was_sent: Callable[[JsonObject], bool], actor: Actor
) -> Arrivals:
    sender = Subquery(runs.filter(pk=OuterRef("run")).values("started_by__username"))
    newest = AuditRecord.objects.filter(action=event).annotate(sender=sender).order_by("-seq")
    if hidden := hidden_from(actor):  # Teams' records would otherwise push out the reader's own.
        newest = newest.filter(
            Exists(Run.objects.filter(pk=OuterRef("run")).clear_of(hidden, actor))
        )
    records = list(newest[:RECORDS_READ])
    latest: dict[str, Arrival] = {}
    for record in records:
        is_wanted = record.sender and record.sender not in latest and len(latest) < _ACCOUNTS_SHOWN
        if is_wanted and was_sent(record.fields):
            call = Call.objects.filter(pk=record.call).first() if record.call else None
            latest[record.sender] = Arrival(record.at, record.sender, record.run, call)
    return Arrivals(list(latest.values()), records[-1].at if len(records) == RECORDS_READ else None)
