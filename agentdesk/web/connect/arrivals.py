"""The latest gated calls and spans that programs elsewhere have sent.

They are read from the end of the audit log, which says when each came and by which channel. Only a
fixed number of records is read, so the cost does not grow with the desk.
"""

from dataclasses import dataclass
from datetime import datetime

from traces.actors import Actor, Channel
from traces.audit.events import Event
from traces.models import AuditRecord, Call, Run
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
    """A call that follows another was proposed by a person, and not sent by the program."""
    records = _last(Event.CALL_PROPOSED)
    sent = [each for each in records if "follows" not in each.fields]
    return Arrivals(_latest(sent, actor, mode=Mode.EXTERNAL), _horizon(records))


def of_spans(actor: Actor) -> Arrivals:
    """Spans from a file come by the web or the command line, and only an exporter's by the API."""
    records = _last(Event.SPANS_RECEIVED)
    sent = [each for each in records if each.fields.get("actor", {}).get("channel") == Channel.API]
    return Arrivals(_latest(sent, actor), _horizon(records))


def _last(event: Event) -> list[AuditRecord]:
    records = AuditRecord.objects.filter(action=event).only("at", "run", "call", "line")
    return list(records.order_by("-seq")[:RECORDS_READ])


def _horizon(records: list[AuditRecord]) -> datetime | None:
    return records[-1].at if len(records) == RECORDS_READ else None


def _latest(records: list[AuditRecord], actor: Actor, **of_runs: str) -> list[Arrival]:
    runs = Run.objects.visible_to(actor).filter(pk__in={each.run for each in records}, **of_runs)
    senders = dict(runs.values_list("id", "started_by__username"))
    by_account: dict[str, AuditRecord] = {}
    for record in records:
        if (account := senders.get(record.run)) and len(by_account) < _ACCOUNTS_SHOWN:
            by_account.setdefault(account, record)
    calls = Call.objects.in_bulk([each.call for each in by_account.values()])
    return [
        Arrival(record.at, account, record.run, calls.get(record.call))
        for account, record in by_account.items()
    ]
