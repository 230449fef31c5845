"""The verbs of a call, in the order of its life."""

from dataclasses import replace
from datetime import datetime, timedelta

from django.utils import timezone

from traces import causes, steps
from traces.actors import SYSTEM, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.lifecycle.transitions import SUPERSEDED, move_call
from traces.lifecycle.work import Work
from traces.messages import Failure
from traces.models import Attachment, Call, Step
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict
from traces.text import one_line
from traces.vocabulary import WRITE_LEVELS, CallStatus, Topic

_ENDINGS = {
    CallStatus.INVALID: Event.CALL_REFUSED,
    CallStatus.DENIED: Event.CALL_REFUSED,
    CallStatus.EXPIRED: Event.CALL_EXPIRED,
    CallStatus.CANCELLED: Event.CALL_CANCELLED,
}


def propose(work: Work, turn: Step, slot: int, tool: str, **fields: Json) -> Call:
    """Add a pending call. The caller goes on to hold it, clear it or call it off."""
    run = work.run
    run.call_count += 1
    place = {"run": run, "number": run.call_count, "round": run.round, "turn": turn, "slot": slot}
    call = Call(id=new_id("call"), tool=one_line(tool), status=CallStatus.PENDING, **place | fields)
    work.keep_call(call)
    sealed = {"arguments": call.proposed_arguments}
    sealed |= {key: value for key in ("repairs", "cwd") if (value := getattr(call, key))}
    facts: JsonObject = {key: log.seal_arguments(run, call, value) for key, value in sealed.items()}
    facts |= {"follows": call.follows_id} if call.follows_id else {}
    work.log(Event.CALL_PROPOSED, call=call, step=turn, slot=slot, **facts)
    return call


def hold(work: Work, call: Call, asking: steps.Asking, **facts: Json) -> Step:
    """Put the call before people, with the arguments that they are shown."""
    move_call(call, "hold", CallStatus.PENDING)
    call.arguments, call.risk = asking.arguments, asking.risk
    call.due_at = call.wanted_at = None
    sealed = log.seal_arguments(work.run, call, call.arguments)
    return work.record(Event.CALL_HELD, asking, call=call, arguments=sealed, **facts)


def clear(work: Work, call: Call, until: datetime | None = None) -> None:
    """Approve the call, which a worker then claims at once.

    If it cannot start without its caller, it waits for them `until` then, or else for `idle_s`.
    """
    move_call(call, "clear", CallStatus.APPROVED)
    if call.by_caller or (work.run.attended and not call.is_wanted):
        until = until or timezone.now() + timedelta(seconds=work.run.idle_s)
        call.wanted_at, call.due_at = None, until
    else:
        work.make_due(call)


def clear_behind(call: Call, slot: int) -> None:
    """Approve the call, but keep it from falling due until another call of its turn ends."""
    move_call(call, "clear", CallStatus.APPROVED)
    call.due_at, call.waits_from = None, slot


def start(
    work: Work, call: Call, timeout_s: float, lease_ends: datetime, *, actor: Actor, **facts: Json
) -> None:
    """Claim the call. Its tool may begin only once this has been committed."""
    move_call(call, "start", CallStatus.RUNNING)
    call.attempts, call.started_at = call.attempts + 1, timezone.now()
    call.deadline = call.started_at + timedelta(seconds=timeout_s)
    call.due_at = call.deadline if call.by_caller else lease_ends
    event = Event.CALL_STARTED if call.attempts == 1 else Event.CALL_RESTARTED
    sealed = log.seal_arguments(work.run, call, call.arguments)
    work.log(event, actor=actor, call=call, attempt=call.attempts, arguments=sealed, **facts)


def retry(work: Work, call: Call, failure: Failure, delay_s: float) -> None:
    move_call(call, "retry", CallStatus.APPROVED)
    error = steps.Error(error=steps.Fault.of(failure), retry_in_s=delay_s)
    work.record(Event.CALL_RETRIED, error, call=call, since=call.started_at, error=failure.type)
    call.due_at = timezone.now() + timedelta(seconds=delay_s)


def finish(
    work: Work, call: Call, outcome: Failure | Json, *, actor: Actor, since: datetime | None = None
) -> None:
    """End a call that ran, with its result or its failure."""
    move_call(call, "finish", status_of(outcome))
    _give_result(work, call, outcome, actor, since)


def doubt(
    work: Work,
    call: Call,
    failure: Failure,
    *,
    actor: Actor = SYSTEM,
    since: datetime | None = None,
) -> None:
    """The call may or may not have taken effect. It stays open until a person says which."""
    move_call(call, "doubt", CallStatus.UNKNOWN)
    error = steps.Error.of(CallStatus.UNKNOWN, failure)
    call.outcome = _record_outcome(work, call, Event.CALL_UNKNOWN, error, failure, actor, since)
    call.error_type, call.failure = causes.columns(call.tool, error)
    call.in_doubt, call.due_at = True, None
    work.announce(Topic.CALL_UNKNOWN, call=call)


def call_off(work: Work, call: Call, status: CallStatus, failure: Failure, *, actor: Actor) -> None:
    """End a call without running it. If an earlier attempt is in doubt, it becomes unknown."""
    if call.in_doubt:
        message = f"An attempt gave no answer, and the retry was {status}."
        doubt(work, call, replace(failure, message=message))
    else:
        move_call(call, "call_off", status)
        _give_result(work, call, failure, actor)


def settle(work: Work, call: Call, outcome: str, reason: str, *, actor: Actor) -> None:
    """Record what a person says of an unknown call. The caller finishes or supersedes it next."""
    decision = steps.Decision(decision=outcome, reason=reason)
    since = call.outcome.at if call.outcome else None
    work.record(Event.CALL_SETTLED, decision, actor=actor, call=call, since=since, outcome=outcome)
    call.in_doubt = False


def supersede(call: Call) -> None:
    """A new call takes the place of this unknown one, and the model will hear that one's result."""
    move_call(call, "supersede", SUPERSEDED)
    call.ended_at = timezone.now()


def answer_late(work: Work, call: Call, outcome: Failure | Json, *, actor: Actor) -> None:
    """Keep an answer that came after others had moved on. The model's history stays as it is."""
    notice = steps.Notice.of(status_of(outcome), outcome)
    step = _record_outcome(work, call, Event.CALL_ANSWERED_LATE, notice, outcome, actor)
    if call.is_superseded:
        move_call(call, "answer_late", notice.status)
        call.outcome = step
        call.error_type, call.failure = causes.columns(call.tool, notice)


def stand_in(
    work: Work,
    call: Call,
    status: CallStatus,
    outcome: Failure | Json,
    *,
    actor: Actor = SYSTEM,
    sandbox: bool = False,
) -> None:
    """End a call that nothing executes, with an outcome from a person, a recording or a sandbox."""
    move_call(call, "stand_in", SUPERSEDED if status == CallStatus.UNKNOWN else status)
    _give_result(work, call, outcome, actor, sandbox=sandbox)


def status_of(outcome: Failure | Json) -> CallStatus:
    return CallStatus.FAILED if isinstance(outcome, Failure) else CallStatus.SUCCEEDED


def require_gated(call: Call) -> None:
    if call.is_reported:
        raise Conflict("Only spans report this call. This run's gate has no record to change.")


def _give_result(
    work: Work,
    call: Call,
    outcome: Failure | Json,
    actor: Actor,
    since: datetime | None = None,
    *,
    sandbox: bool = False,
) -> None:
    """Add the one result that the model hears, for a call that has its last status."""
    facts: JsonObject = {"sandbox": True} if sandbox else {}
    if call.before_edits is not None:  # Unedited arguments were sealed as they were proposed.
        facts["arguments"] = log.seal_arguments(work.run, call, call.arguments)
    if isinstance(outcome, Failure):
        if call.follows and call.follows.status == CallStatus.UNKNOWN:
            earlier = "The first attempt gave no answer, and may have taken effect. The second:"
            outcome = replace(outcome, message=f"{earlier} {outcome.message}")
        facts["error"] = outcome.type.value
    notes = {"edited_arguments": call.edited_arguments, "recovery": call.recovery}
    result = steps.Result.of(call.status, outcome, sandbox=sandbox, **notes)
    event = _ENDINGS.get(CallStatus(call.status), Event.CALL_ENDED)
    call.outcome = _record_outcome(work, call, event, result, outcome, actor, since, **facts)
    call.error_type, call.failure = causes.columns(call.tool, result)
    call.ended_at, call.due_at = call.outcome.at, None
    if call.is_in_session:
        call.join_key = None
    if call.risk in WRITE_LEVELS or call.follows_id:  # Later writes may have waited for it.
        for other in work.open_calls:
            if other.status == CallStatus.APPROVED and not other.due_at:
                work.make_due(other)


def _record_outcome(
    work: Work,
    call: Call,
    event: Event,
    content: steps.Outcome,
    whole: Json,
    actor: Actor,
    since: datetime | None = None,
    **facts: Json,
) -> Step:
    if call.by_caller and actor.token and actor.id == work.run.started_by_id and call.attempts:
        content, facts["reported_by_caller"] = replace(content, reported_by_caller=True), True
    facts = {"status": content.status} | facts
    step = work.record(event, content, actor=actor, call=call, since=since, **facts)
    if content.is_cut:
        work.keep(Attachment(step=step, value=whole))
    return step
