"""Appending to the audit log, always inside the transaction of the change it records."""

import json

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
    """`facts` must be names, numbers and digests: content stays out, so that it can be erased.

    Lock a run before calling this, never after. The head's lock is held until commit.
    """
    head = AuditHead.objects.select_for_update().get()
    at = timezone.now()
    fields: JsonObject = {
        "v": chain.VERSION,
        "seq": head.seq + 1,
        "at": at.isoformat(timespec="microseconds"),
        "actor": _identify(actor),
        "action": event.value,
    }
    if run:
        fields |= {"run": run.id, "agent": run.agent}
    if call:
        # Only a real tool has a risk. Any other name is the model's own text, which is content.
        fields |= {"call": call.id} | ({"tool": call.tool, "risk": call.risk} if call.risk else {})
    if run and step:
        content = chain.seal(run.salt, step.public_id, payloads.dumps(step.body))
        fields |= {"step": step.position, "content": content}
    line = json.dumps(fields | facts, separators=(",", ":"))
    record = AuditRecord.objects.create(
        seq=fields["seq"],
        at=at,
        actor=actor.name,
        action=event.value,
        run=fields.get("run", ""),
        tool=fields.get("tool", ""),
        hash=chain.link(head.hash, line),
        line=line,
    )
    AuditHead.objects.update(seq=record.seq, hash=record.hash)


def matching(**filters: str | None) -> QuerySet[AuditRecord]:
    """The records whose columns equal each filter that has a value."""
    return AuditRecord.objects.filter(**{k: one_line(v) for k, v in filters.items() if v})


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
