"""Every change to a run, its steps and its calls.

All of them happen inside `locked`, which keeps two invariants: a change commits together with
its audit record, and a run's status and due time always follow from its open calls.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from traces.actors import SYSTEM, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.messages import Declaration, Failure
from traces.models import Attachment, Call, Run, Setup, Step, setup_by_hash
from traces.payloads import Json, JsonObject
from traces.prepared import Prepared
from traces.recording import outcome_body
from traces.refusals import Conflict, Invalid
from traces.text import one_line
from traces.vocabulary import (
    CallStatus,
    FailureClass,
    Mode,
    Risk,
    RunStatus,
    StepKind,
    StopReason,
    Topic,
    Verdict,
)

MAX_REASON = 2_000

# Sent after commit with the `id` of a Run or Call (the sender) that a worker should look at.
became_due = Signal()
# Sent inside the transaction, by a `Topic`, with the `run` and perhaps its `call`.
happened = Signal()
# Set whenever this process has changed a run, for whoever waits on one.
committed = threading.Event()

_lock = Prepared(lambda id: Run.objects.select_for_update(no_key=True).filter(pk=id))
_due_times = Prepared(
    lambda run: (
        Call.objects.open().filter(run=run).order_by("due_at").values_list("due_at", flat=True)
    )
)
_waiting_in_turn = Prepared(
    lambda run, turn: Call.objects.open().filter(
        run=run, turn=turn, status=CallStatus.APPROVED, due_at=None
    )
)
_ENDINGS = {
    CallStatus.INVALID: Event.CALL_REFUSED,
    CallStatus.DENIED: Event.CALL_REFUSED,
    CallStatus.EXPIRED: Event.CALL_EXPIRED,
    CallStatus.CANCELLED: Event.CALL_CANCELLED,
}


@contextmanager
def locked(run_id: str) -> Iterator[Run]:
    """One transaction that has the run to itself. Never wait for the network inside it."""
    with transaction.atomic():
        run = _lock(run_id)[0]
        before = _columns(run)
        yield run
        _follow_calls(run)
        changed = {name: value for name, value in _columns(run).items() if value != before[name]}
        if changed:
            run.save(update_fields=changed)
        transaction.on_commit(committed.set)
        if (
            run.is_real
            and "status" in changed
            and (run.ended_at or run.status == RunStatus.WAITING)
        ):
            happened.send(Topic.RUN_ENDED if run.ended_at else Topic.RUN_WAITING, run=run)


def make_due(row: Run | Call) -> None:
    row.due_at = timezone.now()
    transaction.on_commit(partial(became_due.send, type(row), id=row.pk))


def create_run(
    agent: str, title: str, system: str, tools: Sequence[Declaration], **fields: Json
) -> Run:
    setup = Setup.of(system, tools)
    if not setup_by_hash(setup.hash):
        Setup.objects.bulk_create([setup], ignore_conflicts=True)
    return Run.create(id=new_id("run"), agent=agent, title=one_line(title), setup=setup, **fields)


def add_step(
    run: Run,
    kind: StepKind,
    body: JsonObject,
    *,
    call: Call | None = None,
    since: datetime | None = None,
) -> Step:
    """The caller seals the step into an audit record; `record` does both."""
    run.step_count += 1
    at = timezone.now()
    duration_ms = max(0, round((at - since).total_seconds() * 1000)) if since else None
    run.active_ms += 0 if kind == StepKind.DECISION else duration_ms or 0
    return Step.create(
        run=run,
        position=run.step_count,
        kind=kind,
        call=call,
        at=at,
        duration_ms=duration_ms,
        body=body,
    )


def record(
    run: Run,
    event: Event,
    kind: StepKind,
    body: JsonObject,
    *,
    actor: Actor,
    call: Call | None = None,
    since: datetime | None = None,
    **facts: Json,
) -> Step:
    """Add a step and the audit record that seals it."""
    if actor.id:
        body = body | {"by": actor.name, "role": actor.role, "channel": actor.channel}
    step = add_step(run, kind, body, call=call, since=since)
    log.append(event, actor=actor, run=run, call=call, step=step, **facts)
    return step


def add_message(run: Run, text: str, *, actor: Actor) -> None:
    """Begin a new round: the run is queued again, whatever it was doing."""
    event = Event.RUN_CONTINUED if run.round else Event.RUN_STARTED
    body = {"text": text} | ({} if run.round else {"context": run.context})
    record(run, event, StepKind.MESSAGE, body, actor=actor, setup=run.setup_id)
    add_requester(run, actor)
    run.round += 1
    run.turns = run.recoveries = 0
    run.status, run.stop_reason, run.ended_at, run.answer = RunStatus.QUEUED, "", None, None


def add_requester(run: Run, actor: Actor) -> None:
    if actor.id and actor.id not in run.requesters:
        run.requesters = [*run.requesters, actor.id]
    if actor.token and actor.token not in run.requester_tokens:
        run.requester_tokens = [*run.requester_tokens, actor.token]


def review(
    run: Run, verdict: Verdict, note: str, failure_class: FailureClass | None, *, actor: Actor
) -> Run:
    """A later review replaces the verdict, and the earlier one stays among the steps."""
    actor.require(Ability.REVIEW)
    if failure_class and verdict == Verdict.GOOD:
        raise Invalid("A class of failure goes with a bad run, not with a good one.")
    body = {"verdict": verdict, "failure_class": failure_class, "note": bounded_reason(note)}
    with locked(run.id) as run:
        require_content(run)
        record(run, Event.RUN_REVIEWED, StepKind.REVIEW, body, actor=actor, verdict=verdict)
        run.verdict, run.verdict_class = verdict, failure_class or ""
    return run


def require_content(run: Run) -> None:
    if run.erased_at:
        raise Conflict("This run was erased.")


def bounded_reason(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise Invalid(f"A reason or a note may have up to {MAX_REASON:,} characters.")
    return reason.strip()


def end_run(run: Run, status: RunStatus, reason: StopReason) -> None:
    """The caller has recorded why. A worker that still holds the lease loses it here."""
    run.status, run.stop_reason, run.ended_at = status, reason, timezone.now()
    run.leased, run.due_at, run.draft = False, None, ""


def add_call(run: Run, turn: Step, slot: int, tool: str, **fields: Json) -> Call:
    run.call_count += 1
    call = Call.create(
        id=new_id("call"),
        run=run,
        number=run.call_count,
        round=run.round,
        turn=turn,
        slot=slot,
        tool=one_line(tool),
        status=CallStatus.PENDING,
        **fields,
    )
    follows = {"follows": call.follows_id} if call.follows_id else {}
    given = {key: value for key in ("repairs", "cwd") if (value := getattr(call, key))}
    seals = {key: log.seal_arguments(run, call, value) for key, value in given.items()}
    sealed = log.seal_arguments(run, call, call.proposed_arguments)
    log.append(
        Event.CALL_PROPOSED,
        actor=SYSTEM,
        run=run,
        call=call,
        step=turn,
        slot=slot,
        arguments=sealed,
        **seals | follows,
    )
    return call


def clear_call(run: Run, call: Call) -> None:
    """Let the call be claimed. One that someone must come for falls due when that is too late."""
    call.status = CallStatus.APPROVED
    if call.by_caller or (run.attended and not call.is_wanted):
        call.wanted_at, call.due_at = None, timezone.now() + timedelta(seconds=run.idle_s)
    else:
        make_due(call)
    call.save(update_fields=["status", "due_at", "wanted_at"])


def end_call(
    run: Run,
    call: Call,
    status: CallStatus,
    outcome: Failure | Json,
    *,
    actor: Actor,
    since: datetime | None = None,
) -> None:
    """Give the call its one result.

    A call in doubt cannot simply be called off: it becomes `unknown`, for a person to settle.
    """
    if call.in_doubt:
        if status != CallStatus.FAILED:
            outcome = Failure(
                outcome.type, f"An attempt gave no answer, and the retry was {status}."
            )
        _doubt(run, call, outcome, since, actor if status == CallStatus.FAILED else SYSTEM)
        return
    facts = {"status": status.value}
    if call.before_edits is not None:  # any others are sealed already, as they were proposed
        facts["arguments"] = log.seal_arguments(run, call, call.arguments)
    if isinstance(outcome, Failure):
        if call.follows and call.follows.status == CallStatus.UNKNOWN:
            earlier = "The first attempt gave no answer, and may have taken effect. The second:"
            outcome = Failure(outcome.type, f"{earlier} {outcome.message}")
        facts["error"] = outcome.type.value
    event = _ENDINGS.get(status, Event.CALL_ENDED)
    call.outcome = record_outcome(
        run, call, event, StepKind.RESULT, outcome, actor=actor, since=since, **facts
    )
    call.status, call.error_type = status, facts.get("error", "")
    call.ended_at, call.due_at = call.outcome.at, None
    call.save()
    if call.risk != Risk.L1 or call.follows_id:  # Later writes of its turn may wait for it.
        for waiting in _waiting_in_turn(run.id, call.turn_id):
            make_due(waiting)
            waiting.save(update_fields=["due_at"])


def edited_arguments(call: Call) -> JsonObject | None:
    """What a person changed its arguments to, in it or in a call whose place it took."""
    if call.before_edits is None:
        return edited_arguments(call.follows) if call.follows else None
    edited: JsonObject = call.arguments
    return edited


def _doubt(run: Run, call: Call, failure: Failure, since: datetime | None, actor: Actor) -> None:
    """The call may or may not have taken effect. It stays open until a person says which."""
    call.outcome = record_outcome(
        run,
        call,
        Event.CALL_UNKNOWN,
        StepKind.ERROR,
        failure,
        actor=actor,
        since=since,
        status="unknown",
    )
    call.status, call.error_type = CallStatus.UNKNOWN, failure.type
    call.in_doubt, call.due_at = True, None
    call.save()
    happened.send(Topic.CALL_UNKNOWN, run=run, call=call)


def record_outcome(
    run: Run,
    call: Call,
    event: Event,
    kind: StepKind,
    outcome: Failure | Json,
    *,
    actor: Actor = SYSTEM,
    since: datetime | None = None,
    **facts: Json,
) -> Step:
    """Record a result or failure, leaving the call as it is."""
    body = outcome_body(facts["status"], outcome)
    if kind == StepKind.RESULT and (edited := edited_arguments(call)) is not None:
        body["edited_arguments"] = edited
    if call.by_caller and actor.token and actor.id == run.started_by_id and call.attempts:
        body["reported_by_caller"] = facts["reported_by_caller"] = True
    if kind == StepKind.RESULT and call.recovery:
        body["recovery"] = call.recovery
    step = record(run, event, kind, body, actor=actor, call=call, since=since, **facts)
    if "excerpt" in body:
        Attachment.objects.create(step=step, value=outcome)
    return step


def _follow_calls(run: Run) -> None:
    is_external = run.mode == Mode.EXTERNAL
    if run.ended_at or (run.due_at and not is_external):
        return
    run.due_at = None
    due_times = _due_times(run.id)
    if any(due_times):
        run.status = RunStatus.RUNNING
    elif due_times:
        run.status = RunStatus.WAITING
    elif is_external:
        run.status, run.due_at = RunStatus.RUNNING, timezone.now() + timedelta(seconds=run.idle_s)
    else:
        if run.status == RunStatus.WAITING:
            run.status = RunStatus.RUNNING
        make_due(run)


def _columns(run: Run) -> JsonObject:
    return {field.attname: getattr(run, field.attname) for field in Run._meta.concrete_fields}
