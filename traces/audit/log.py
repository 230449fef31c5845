"""Appending to the audit log, always inside the transaction of the change it records."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db.models import QuerySet
from django.utils import timezone

from traces import payloads
from traces.actors import Actor
from traces.audit import chain
from traces.audit.events import Event
from traces.models import AuditHead, AuditRecord, Call, Run, Step
from traces.payloads import Json, JsonObject
from traces.text import one_line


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
    head = AuditHead.objects.select_for_update().get()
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
        columns = {key: fields.get(key, "") for key in ("action", "run", "tool")}
        name = about["actor"].name
        records.append(AuditRecord(head.seq, at, name, hash=head.hash, line=line, **columns))

    yield add
    AuditRecord.objects.bulk_create(records)
    AuditHead.objects.update(seq=head.seq, hash=head.hash)


def matching(**filters: str | None) -> QuerySet[AuditRecord]:
    """The records whose columns equal each filter that has a value."""
    return AuditRecord.objects.filter(**{k: one_line(v) for k, v in filters.items() if v})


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
        fields |= {"call": call.id} | ({"tool": call.tool, "risk": call.risk} if call.risk else {})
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
