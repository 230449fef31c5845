"""Appending to the audit log, always inside the transaction of the change it records."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat

from django.db import connection, transaction
from django.utils import timezone

from traces import payloads
from traces.actors import Actor
from traces.audit import chain
from traces.audit.events import Event
from traces.models import AuditHead, AuditRecord, Call, Run, Step
from traces.payloads import Json, JsonObject
from traces.prepared import Prepared

logger = logging.getLogger(__name__)
COLUMNS = ("actor", "step", "action", "run", "tool", "agent", "risk", "call")
_lock_head = Prepared(lambda: AuditHead.objects.select_for_update())


def append(
    event: Event,
    *,
    actor: Actor,
    run: Run | None = None,
    call: Call | None = None,
    step: Step | None = None,
    **facts: Json,
) -> None:
    """`facts` must be names, numbers and digests: content stays out, so that it can be erased."""
    with batch() as add:
        add(event, actor=actor, run=run, call=call, step=step, **facts)


@contextmanager
def batch() -> Iterator[Callable[..., None]]:
    """Gives a function like `append`, whose records are written together.

    Lock a run before this, never after. The head's lock is held until commit.
    """
    head = _lock_head()[0]
    records = []

    def add(event: Event, **about: Json) -> None:
        at = timezone.now()
        stamp = {
            "v": chain.VERSION,
            "seq": head.seq + 1,
            "at": at.isoformat(timespec="microseconds"),
        }
        fields = stamp | _describe(event, **about)
        line = json.dumps(fields, separators=(",", ":"))
        head.seq, head.hash = head.seq + 1, chain.link(head.hash, line)
        columns = dict(zip(COLUMNS, columns_of(fields), strict=True))
        records.append(AuditRecord(head.seq, at, hash=head.hash, line=line, **columns))

    yield add
    for record in (*records, head):
        record.save()
    if logger.isEnabledFor(logging.INFO):
        transaction.on_commit(lambda: _tell(records))


def take_turn() -> None:
    """Until commit, no other change can be recorded, and so none can be made."""
    if connection.features.has_select_for_update:  # on SQLite every transaction is alone anyway
        _lock_head()


def columns_of(fields: JsonObject) -> tuple[object, ...]:
    """The values of `COLUMNS` that a record's fields call for."""
    named = map(fields.get, COLUMNS[2:], repeat(""))
    return fields["actor"]["name"], fields.get("step") or fields.get("steps", 0), *named


def seal_arguments(run: Run, call: Call, arguments: Json) -> str:
    """One label for all of a call's arguments, so the chain alone shows when they were the same."""
    return chain.seal(run.salt, call.id, payloads.dumps(arguments))


def _describe(
    event: Event,
    *,
    actor: Actor,
    run: Run | None = None,
    call: Call | None = None,
    step: Step | None = None,
    **facts: Json,
) -> JsonObject:
    fields: JsonObject = {"actor": _identify(actor), "action": event.value}
    if run:
        # Outside a live run, an agent's name may come from anyone's file, and so is content.
        fields |= {"run": run.id} | ({"agent": run.agent} if run.is_real else {"mode": run.mode})
    if call:
        # Only a real tool has a risk. Any other name is the model's own text, which is content.
        named = {"tool": call.tool, "risk": call.risk} if call.risk or call.is_help_request else {}
        fields |= {"call": call.id} | named
    if run and step:
        content = chain.seal(run.salt, step.public_id, payloads.dumps(step.body))
        fields |= {"step": step.position, "content": content}
    return fields | facts


def _identify(actor: Actor) -> JsonObject:
    known = {
        "kind": actor.kind,
        "name": actor.name,
        "id": actor.id,
        "role": actor.role if actor.id else None,
        "groups": sorted(actor.groups),
        "channel": actor.channel,
        "token": actor.token,
    }
    return {key: value for key, value in known.items() if value}


def _tell(records: list[AuditRecord]) -> None:
    for record in records:
        ids = {
            key: value
            for key in ("seq", "actor", "run", "call", "tool")
            if (value := getattr(record, key))
        }
        logger.info(record.action, extra={"ids": ids})
