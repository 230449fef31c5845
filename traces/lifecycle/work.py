"""The unit of work: one transaction that has one run to itself.

It loads the run and its open calls once. Verbs change those in memory and add steps and audit
records, and all of it is written at the end, so no change commits without its record.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import TypeVar

from django.db import models, transaction
from django.dispatch import Signal
from django.utils import timezone

from traces import masking
from traces.actors import SYSTEM, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.lifecycle.transitions import move_run
from traces.models import AuditHead, Call, Run, Setup, Step, statements
from traces.payloads import Json, JsonObject
from traces.steps import Content, Decision, duration_ms
from traces.vocabulary import Mode, RunStatus, Topic

Row = TypeVar("Row", bound=models.Model)

# Sent after the commit, with the `id` of a Run or Call (the sender) that a worker should look at.
became_due = Signal()
# Sent inside the transaction, with the `run` and its `news`, each a `Topic` with its details.
happened = Signal()
# Set whenever this process has changed a run, for whoever waits on one.
committed = threading.Event()


@contextmanager
def locked(run_id: str) -> Iterator["Work"]:
    """Work on a stored run. Others wait for the block, so it must never wait for the network."""
    with masking.lifted(), transaction.atomic():
        if not (found := statements.select(Run, id=run_id, lock=True)):
            raise Run.DoesNotExist(run_id)
        yield (work := Work(found[0]))
        work.finish()


@contextmanager
def beginning(run: Run) -> Iterator["Work"]:
    """Work on a run that has not been stored yet."""
    with masking.lifted(), transaction.atomic():
        Setup.objects.bulk_create([run.setup], ignore_conflicts=True)
        yield (work := Work(run))
        work.finish()


class Work:
    def __init__(self, run: Run) -> None:
        self.run, self._first_status = run, run.status
        self.rows: list[models.Model] = []  # Each is written at the end, if it is new or changed.
        self._stored: dict[int, JsonObject] = {}  # This has each row's stored columns, by its id().
        self._made_due: list[Run | Call] = []
        self._records: list[JsonObject] = []
        self._head: AuditHead | None = None
        self._news: list[tuple[Topic, JsonObject]] = []
        # A turn falls due only once every call has ended, so then there are none to load.
        self._has_no_open_call = run._state.adding or (run.due_at and run.mode != Mode.EXTERNAL)
        self.keep(run)

    def keep(self, row: Row) -> Row:
        """Have the row written when the work is flushed."""
        self.rows.append(row)
        if not row._state.adding:
            self._stored[id(row)] = _columns(row)
        return row

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._calls.values() if not call.ended_at]

    def call(self, call_id: str) -> Call:
        """Return the call as it is now. A copy from before the lock may be out of date."""
        if call_id not in self._calls:
            self.keep_call(self.run.calls.get(pk=call_id))
        return self._calls[call_id]

    def unchanged(self, seen: Call) -> Call | None:
        """Return the open call, unless someone has moved it on since it was `seen`."""
        call = self._calls.get(seen.id)
        return call if call and (call.status, call.due_at) == (seen.status, seen.due_at) else None

    def keep_call(self, call: Call) -> Call:
        self._calls[call.id] = self.keep(call)
        return call

    def all_calls(self) -> Iterator[Call]:
        """Yield copies of the run's calls, to read. The query waits until the first is wanted."""
        self.flush()
        yield from self.run.calls.own().order_by("number")

    def add_step(
        self, content: Content, *, call: Call | None = None, since: datetime | None = None
    ) -> Step:
        """The caller must seal the step into an audit record; `record` does both."""
        run, at = self.run, timezone.now()
        took_ms = duration_ms(since, at)
        run.step_count += 1
        run.active_ms += 0 if isinstance(content, Decision) else took_ms or 0
        step = Step(run=run, position=run.step_count, kind=content.kind, body=content.to_json())
        step.call, step.at, step.duration_ms = call, at, took_ms
        return self.keep(step)

    def record(
        self,
        event: Event,
        content: Content,
        *,
        actor: Actor = SYSTEM,
        call: Call | None = None,
        since: datetime | None = None,
        **facts: Json,
    ) -> Step:
        """Add a step and the audit record that seals it."""
        step = self.add_step(signed(content, actor), call=call, since=since)
        self.log(event, actor=actor, call=call, step=step, **facts)
        return step

    def log(self, event: Event, *, actor: Actor = SYSTEM, **about: Json) -> None:
        self._records.append(log.describe(event, actor=actor, run=self.run, **about))

    def announce(self, topic: Topic, **about: Json) -> None:
        self._news.append((topic, about))

    def make_due(self, row: Run | Call) -> None:
        """Have a worker look at the row as soon as the work has been committed."""
        row.due_at = timezone.now()
        self._made_due.append(row)

    def hold_off_changes(self) -> AuditHead:
        """Whatever is read from now on, such as halts and settings, stays so until the commit."""
        self._head = self._head or log.locked_head()
        return self._head

    def follow_calls(self) -> None:
        """A run works while any of its calls is due, and waits while they are all with people.

        Once all have ended, its next turn is due; or it is external, and may lie idle for a while.
        """
        run, is_external = self.run, self.run.mode == Mode.EXTERNAL
        if run.ended_at or (run.due_at and not is_external):
            return
        run.due_at, calls = None, self.open_calls
        if calls or is_external or run.status == RunStatus.WAITING:
            waits = calls and not any(call.due_at for call in calls)
            move_run(run, "follow_calls", RunStatus.WAITING if waits else RunStatus.RUNNING)
        if is_external and not calls:
            run.due_at = timezone.now() + timedelta(seconds=run.idle_s)
        elif not calls:
            self.make_due(run)

    def flush(self) -> None:
        """Write the rows now, so that a query can see them. Steps go first, for their ids."""
        new = [row for row in self.rows if row._state.adding]
        for model in dict.fromkeys([Step, *map(type, new)]):
            if rows := [_with_ids(row) for row in new if type(row) is model]:
                statements.insert(rows)
                self._stored |= {id(row): _columns(row) for row in rows}
        for row in self.rows:
            stored, now = self._stored[id(row)], _columns(_with_ids(row))
            if changed := [name for name in now if _differ(now[name], stored[name])]:
                statements.update(row, changed)
                self._stored[id(row)] = now

    def finish(self) -> None:
        """Write the rows and their audit records, and tell whoever waits for the change."""
        self.follow_calls()
        self.flush()
        if self._records:
            log.write(self._records, self.hold_off_changes())
        run = self.run
        if run.is_real and run.status != self._first_status:
            if run.ended_at:
                self.announce(Topic.RUN_ENDED)
            elif run.status == RunStatus.WAITING:
                self.announce(Topic.RUN_WAITING)
        if self._news:
            happened.send(Run, run=run, news=self._news)
        for row in dict.fromkeys(self._made_due):
            if row.due_at and row.due_at <= timezone.now():  # A later verb may have taken it on.
                transaction.on_commit(partial(became_due.send, type(row), id=row.pk))
        transaction.on_commit(committed.set)

    @cached_property
    def _calls(self) -> dict[str, Call]:
        its_own: JsonObject = {"run_id": self.run.id, "ended_at": None}
        calls = [] if self._has_no_open_call else statements.select(Call, **its_own)
        for call in calls:
            call.run = self.run
        return {call.id: self.keep(call) for call in sorted(calls, key=lambda call: call.number)}


def signed(content: Content, actor: Actor) -> Content:
    """The content with the name of the person who caused it, if one did."""
    if not actor.id:
        return content
    return replace(content, by=actor.name, role=actor.role or "", channel=actor.channel)


def _columns(row: models.Model) -> JsonObject:
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def _differ(now: object, stored: object) -> bool:
    """A payload is replaced and never changed in place. `!=` would take 1.0 or true for 1."""
    return now is not stored and (isinstance(now, dict | list) or now != stored)


def _with_ids(row: Row) -> Row:
    """Fill in the ids of steps, which had none yet when the row was pointed at them."""
    for field in row._meta.concrete_fields:
        if field.related_model is Step and getattr(row, field.attname) is None:
            setattr(row, field.name, getattr(row, field.name))
    return row
