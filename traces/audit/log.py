"""Appending to the audit log, always inside the transaction of the change it records."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat

from django.db import connection, transaction
from django.utils import timezone

from traces import payloads
from traces.actors import Actor
from traces.audit import chain
from traces.audit.events import Event, is_for_end_user, sentence
from traces.models import AuditHead, AuditRecord, Call, Run, Step, statements
from traces.payloads import Json, JsonObject
from traces.steps import Holder

logger = logging.getLogger(__name__)
COLUMNS = ("actor", "step", "action", "run", "tool", "agent", "risk", "call")


def append(event: Event, *, actor: Actor, **about: Json) -> None:
    """Record a change that is made outside a unit of work. The arguments are `describe`'s."""
    write([describe(event, actor=actor, **about)], locked_head())


@contextmanager
def batch() -> Iterator[Callable[..., None]]:
    """Yield a function like `append`, whose records are written together."""
    described: list[JsonObject] = []
    yield lambda event, **about: described.append(describe(event, **about))
    write(described, locked_head())


def locked_head() -> AuditHead:
    """The lock lasts until the commit. Lock a run before the head, never after it."""
    return statements.select(AuditHead, lock=True)[0]


def hold_off_changes() -> None:
    """Until the commit, nobody else can add a record, and so nobody can change anything."""
    if connection.features.has_select_for_update:  # On SQLite every transaction is alone anyway.
        locked_head()


def write(described: Sequence[JsonObject], head: AuditHead) -> None:
    records = []
    for about in described:
        at, seq = timezone.now(), head.seq + 1
        fields = {"v": chain.VERSION, "seq": seq, "at": at.isoformat(timespec="microseconds")}
        line = json.dumps(fields | about, separators=(",", ":"))
        head.seq, head.hash = seq, chain.link(head.hash, line)
        columns = dict(zip(COLUMNS, columns_of(about), strict=True))
        records.append(AuditRecord(seq, at, hash=head.hash, line=line, **columns))
    if records:
        statements.insert(records)
        statements.update(head, ["seq", "hash"])
    if logger.isEnabledFor(logging.INFO):
        transaction.on_commit(lambda: _to_process_log(records))


def columns_of(fields: JsonObject) -> tuple[object, ...]:
    """The values of `COLUMNS` that a record's fields call for."""
    named = map(fields.get, COLUMNS[2:], repeat(""))
    return fields["actor"]["name"], fields.get("step") or fields.get("steps", 0), *named


def seal_arguments(run: Run, call: Call, arguments: Json) -> str:
    """A call's arguments share one label, so the chain alone shows when they were the same."""
    return chain.seal(run.salt, call.id, payloads.dumps(arguments))


def seal_steps(run: Run, steps: Iterable[Holder]) -> str:
    """One seal for a run's first steps, where they came together and have no record each."""
    return seal_bodies(run, (payloads.dumps(step.body) for step in steps))


def seal_bodies(run: Run, bodies: Iterable[str]) -> str:
    """The same seal as `seal_steps` gives, for a caller that has the steps' stored texts."""
    return chain.seal(run.salt, run.id, f"[{','.join(bodies)}]")


def seal_spans(salt: str, run_id: str, stored: Sequence[bytes | memoryview]) -> str:
    digests = (hashlib.sha256(each).hexdigest() for each in stored)
    return chain.seal(salt, f"{run_id}/spans", " ".join(digests))


def describe(
    event: Event,
    *,
    actor: Actor,
    run: Run | None = None,
    call: Call | None = None,
    step: Step | None = None,
    **facts: Json,
) -> JsonObject:
    """A record's fields. `facts` must be names, numbers and seals: content has to be erasable."""
    fields: JsonObject = {"actor": _identify(actor), "action": event.value}
    if run:
        # Outside a live run, an agent's name may come from anyone's file, and so is content.
        fields |= {"run": run.id} | ({"agent": run.agent} if run.is_real else {"mode": run.mode})
    if call:
        # Only a real tool has a risk. Any other name is the model's own text, which is content.
        named = {"tool": call.tool, "risk": call.risk} if call.risk or call.is_the_desks else {}
        fields |= {"call": call.id} | named
    if run and step:
        content = chain.seal(run.salt, step.public_id, payloads.dumps(step.body))
        fields |= {"step": step.position, "content": content}
    return fields | facts


def in_words(fields: JsonObject) -> str:
    """A record's sentence, with the end user's name from its step until that has been erased."""
    if not is_for_end_user(fields):
        return sentence(fields)
    step = Step.objects.filter(run=fields.get("run"), position=fields.get("step", 0)).first()
    return sentence(fields, step.body.get("end_user", "") if step else "")


def _identify(actor: Actor) -> JsonObject:
    known = {
        "kind": actor.kind,
        "name": actor.name,
        "id": actor.id,
        "role": actor.role if actor.id else None,
        "groups": sorted(actor.groups),
        "channel": actor.channel,
        "token": actor.token,
        "for_end_user": bool(actor.end_user),
    }
    return {key: value for key, value in known.items() if value}


def _to_process_log(records: list[AuditRecord]) -> None:
    for record in records:
        ids = {
            key: value
            for key in ("seq", "actor", "run", "call", "tool")
            if (value := getattr(record, key))
        }
        logger.info(record.action, extra={"ids": ids})
