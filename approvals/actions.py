"""The verbs of a request: asking people about a call, and what their answers do.

An approval names a digest of everything that was shown. Anything that changes the digest voids
the approvals before it, so what was approved is what runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.contrib.auth import get_user_model
from django.dispatch import Signal
from django.utils import timezone

from approvals import quorum
from approvals.arguments import described
from approvals.conditions import agent_names
from approvals.models import Approval, Request, RequestStatus
from approvals.policy import Quorum, Ruling
from traces import payloads, steps
from traces.actors import SYSTEM, Actor
from traces.audit import chain
from traces.audit.assertions import Assertion, Subject, of_approval
from traces.audit.events import Event
from traces.fields import new_id
from traces.lifecycle import calls
from traces.lifecycle.work import Work, locked
from traces.messages import Failure
from traces.models import Call, Run, statements
from traces.models.team import Teams
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, Invalid
from traces.vocabulary import UNCLAIMED, CallStatus, ErrorType, Mode, StepKind, Topic

# Sent with the `work` and the `request`, whenever one of its revisions is left waiting for people.
waiting = Signal()
# It returns the approver's checked signature over the subject, or raises, and so undoes the work.
Sign = Callable[[Subject], Assertion]


def cannot_sign(_: Subject) -> Assertion:
    raise Forbidden(
        "A rule demands that a passkey signs this approval. Give it on the request's own page."
    )


def request_of(call: Call) -> Request | None:
    if not call.needs:  # The policy has never asked for anyone.
        return None
    for request in statements.select(Request, along="asked", call_id=call.id):
        request.call = call
        return request
    return None


def request_in(work: Work, call: Call) -> Request | None:
    """The call's request as part of the work, so that changes to it are written."""
    for row in work.rows:
        if isinstance(row, Request) and row.call_id == call.id:
            return row
    return work.keep(request) if (request := request_of(call)) else None


def as_described(request: Request) -> JsonObject:
    """What the call's caller said of its tool, where the settings say nothing."""
    first = request.asked
    if request.revision > 1:
        first = request.call.steps.filter(kind=StepKind.REQUEST).earliest("position")
    return first.holding(steps.Asking).described


def require_fit(request: Request, edited: JsonObject) -> None:
    """Refuse an edit that the caller's function could not take, lest it waste the approval."""
    parameters = as_described(request).get("parameters", {})
    if found := described.violations(parameters, request.call.arguments, edited):
        raise Invalid("; ".join(found))


def digest_of(run: Run, call: Call, revision: int, shown: steps.Asking) -> str:
    """The salted digest that a decision names. It covers all that says what would run."""
    covered = [call.id, revision, call.tool, shown.target, shown.arguments, shown.preview]
    covered += [shown.cwd] if shown.cwd else []
    return chain.seal(run.salt, f"{call.id}/{revision}", payloads.dumps(covered))


def ask(
    work: Work,
    call: Call,
    shown: steps.Asking,
    ruling: Ruling,
    *,
    again: str = "",
    notify: bool = True,
) -> Request:
    """Put the call in the inbox; or put it there afresh, saying why in `again`."""
    request = request_in(work, call) or work.keep(Request(id=new_id("req"), call=call))
    request.revision += 1
    request.digest = digest_of(work.run, call, request.revision, shown)
    request.demands = [demand.to_json() for demand in ruling.quorums]
    request.expires_at = timezone.now() + timedelta(seconds=ruling.expires_s)
    request.escalates_at = _next_escalation(request)
    request.status, request.closed_at = RequestStatus.PENDING, None
    request.closed_by = request.end_user = ""
    call.needs = call.needs or ruling.needs

    risk = "" if call.is_the_desks else ruling.risk
    cited: JsonObject = {"request": request.id, "revision": request.revision}
    cited["digest"] = request.digest
    if work.run.user and any(demand.end_user for demand in ruling.quorums):
        shown = replace(shown, user_may_confirm=True)
    request.asked = calls.hold(
        work,
        call,
        replace(shown, risk=risk, why=_on_record(ruling.why, work.run.agent), again=again, **cited),
        quorums=[demand.to_json() for demand in request.quorums],
        requesters=work.run.requesters,
        settings=shown.settings,
        **cited,
    )
    if notify:
        _announce(work, request)
    return request


def _on_record(why: Sequence[str], agent: str) -> list[str]:
    """The reasons quote conditions, and one agent's record must not name another team's agent."""
    others = Teams.now().groups.keys() - {agent} if any(map(agent_names.are_tested, why)) else ()
    return [agent_names.without(others, each, [agent]) for each in why]


def still_open(work: Work, seen: Request, digest: str) -> Request:
    """The request as it is under the run's lock, if a decision on `digest` can still land."""
    require_open(request := _reloaded(work, seen), digest)
    return request


def require_open(request: Request, digest: str) -> None:
    pending = request.status == RequestStatus.PENDING
    if request.status == RequestStatus.EXPIRED or (pending and request.overdue):
        raise Conflict("This request has expired, so the call will not run.")
    if not pending:
        is_answered = request.status == RequestStatus.APPROVED and request.call.is_the_desks
        ended = "answered" if is_answered else request.status  # An answer approves nothing.
        raise Conflict(f"This request was already {ended} by {request.closer}.")
    if digest != request.digest:
        raise Conflict("The call has changed since you saw it. Read it again before you decide.")


def approve(
    work: Work, request: Request, reason: str, *, actor: Actor, sign: Sign = cannot_sign
) -> None:
    """Count one person's approval, and clear the call if every quorum is now met."""
    quorum.require_may_approve(actor, request, work.run)
    people = quorum.approvers(request)
    is_new = all(person.id != actor.id for person in people)
    # The approvals that it has may be enough by now, since roles and groups can change.
    if not is_new and not quorum.met(request.quorums, people, work.run, request.call):
        raise Conflict(f"{actor.name} has already approved this call. It needs someone else too.")
    signed = sign(_subject(request, actor)) if request.needs_passkey else None
    if is_new:
        people.append(_add_approval(work, request, actor, signed))
    _record_approval(work, request, people, reason, actor, signed)


def edit(
    work: Work,
    request: Request,
    shown: steps.Asking,
    ruling: Ruling,
    reason: str,
    *,
    actor: Actor,
    sign: Sign,
) -> None:
    """Replace the arguments, and count that as an approval of them if the editor qualifies."""
    run, call = work.run, request.call
    quorum.require_may_approve(actor, request, run)
    needs_passkey = request.needs_passkey or ruling.needs_passkey  # No edit dodges the demand.
    change = steps.Decision(decision="edit", before=call.arguments, arguments=shown.arguments)
    _record_decision(work, request, Event.CALL_EDITED, replace(change, reason=reason), actor)
    if call.before_edits is None:
        call.before_edits = call.arguments
    ask(work, call, shown, ruling, again=f"{actor.name} edited the arguments.", notify=False)
    signed = sign(_subject(request, actor)) if needs_passkey else None
    if not ruling.quorums or any(quorum.counts(actor, q, run, call) for q in request.quorums):
        editor = _add_approval(work, request, actor, signed)
        _record_approval(work, request, [editor], "", actor, signed)
    if request.status == RequestStatus.PENDING:
        _announce(work, request)


def reject(work: Work, request: Request, reason: str, *, actor: Actor) -> None:
    quorum.require_may_reject(actor, request, work.run)
    decision = steps.Decision(decision="reject", reason=reason)
    _record_decision(work, request, Event.CALL_REJECTED, decision, actor)
    said = f"Their reason: {reason}" if reason else "They gave no reason."
    who = "The user" if actor.end_user else "A person"
    failure = Failure(ErrorType.REJECTED, f"{who} rejected this call; it did not run. {said}")
    call_off(work, request.call, CallStatus.REJECTED, failure, actor=actor)


def give_help(
    work: Work, request: Request, kind: str, outcome: Failure | Json, *, actor: Actor
) -> None:
    """Answer a help request or a question. The model hears `outcome` as the result of its call."""
    call, since = request.call, request.asked.at
    _close(work, request, RequestStatus.APPROVED, actor)
    decision = steps.Decision(decision=kind)
    work.record(Event.CALL_HELPED, decision, actor=actor, call=call, since=since, help=kind)
    calls.stand_in(work, call, calls.status_of(outcome), outcome, actor=actor)


def clear(work: Work, call: Call) -> None:
    """Let the call start. In a named session, its caller may come until the request expires."""
    request = request_in(work, call) if call.is_in_session else None
    calls.clear(work, call, until=request.expires_at if request else None)


def call_off(
    work: Work, call: Call, status: CallStatus, failure: Failure, *, actor: Actor = SYSTEM
) -> None:
    """End a call that is not running, and take it out of the inbox."""
    closed = status if status in RequestStatus.values else RequestStatus.CANCELLED
    withdraw(work, call, closed, actor=actor)
    calls.call_off(work, call, status, failure, actor=actor)


def withdraw(work: Work, call: Call, status: str, *, actor: Actor = SYSTEM) -> None:
    """Take the call out of the inbox, if it is there."""
    if (request := request_in(work, call)) and request.status == RequestStatus.PENDING:
        _close(work, request, status, actor)


def cancel_unclaimed(work: Work, why: str, *, actor: Actor) -> None:
    failure = Failure(ErrorType.CANCELLED, why)
    for call in work.open_calls:
        if call.status in UNCLAIMED:
            call_off(work, call, CallStatus.CANCELLED, failure, actor=actor)


def expire(work: Work, call: Call) -> None:
    failure = Failure(ErrorType.EXPIRED, "The request for this call expired; it did not run.")
    call_off(work, call, CallStatus.EXPIRED, failure)


def expire_if_overdue(seen: Request) -> None:
    with locked(seen.call.run_id) as work:
        request = _reloaded(work, seen)
        if request.status == RequestStatus.PENDING and request.overdue:
            expire(work, request.call)


def escalate_if_due(seen: Request) -> None:
    """Open a request that has waited too long to the further groups that its rules name."""
    with locked(seen.call.run_id) as work:
        request = _reloaded(work, seen)
        waited_s = (timezone.now() - request.created_at).total_seconds()
        due = [each for each in _yet_to_escalate(request) if each.escalate_after_s <= waited_s]
        if request.status != RequestStatus.PENDING or not due:
            return
        request.escalated = [*request.escalated, *(each.rule for each in due)]
        request.escalates_at = _next_escalation(request)
        groups = [group for each in due for group in each.escalate_to]
        to, quorums = " and ".join(groups), [each.to_json() for each in request.quorums]
        notice = steps.Notice(text=f"The request has waited too long, and was escalated to {to}.")
        work.record(Event.CALL_ESCALATED, notice, call=request.call, to=to, quorums=quorums)
        work.announce(Topic.REQUEST_ESCALATED, call=request.call, groups=groups)


def _announce(work: Work, request: Request) -> None:
    work.announce(Topic.REQUEST_WAITING, call=request.call)
    waiting.send(Request, work=work, request=request)


def _yet_to_escalate(request: Request) -> list[Quorum]:
    return [q for q in request.quorums if q.escalate_to and q.rule not in request.escalated]


def _next_escalation(request: Request) -> datetime | None:
    waits = [timedelta(seconds=each.escalate_after_s) for each in _yet_to_escalate(request)]
    return request.created_at + min(waits) if waits else None


def _reloaded(work: Work, seen: Request) -> Request:
    request = request_in(work, work.call(seen.call_id))
    assert request
    return request


def _subject(request: Request, actor: Actor) -> Subject:
    return of_approval(actor.name, request.call.id, request.call.tool, request.digest)


def _add_approval(work: Work, request: Request, actor: Actor, signed: Assertion | None) -> Actor:
    """Store the approval, and return its giver with the role and groups that they have now."""
    account = get_user_model().objects.get(pk=actor.id or 0)
    if not account.is_active:
        raise Forbidden("This account has been disabled.")
    given = Approval(request=request, user=account, digest=request.digest, end_user=actor.end_user)
    given.passkey = signed.id if signed else ""
    return work.keep(given).giver


def _record_approval(
    work: Work,
    request: Request,
    people: list[Actor],
    reason: str,
    actor: Actor,
    signed: Assertion | None,
) -> None:
    work.hold_off_changes()  # The approval's time then says which claims could have counted it.
    decision = steps.Decision(decision="approve", reason=reason)
    proof = {"passkey": asdict(signed)} if signed else {}
    _record_decision(work, request, Event.CALL_APPROVED, decision, actor, **proof)
    if quorum.met(request.quorums, people, work.run, request.call):
        _close(work, request, RequestStatus.APPROVED, actor)
        clear(work, request.call)


def _record_decision(
    work: Work,
    request: Request,
    event: Event,
    decision: steps.Decision,
    actor: Actor,
    **facts: Json,
) -> None:
    decision = replace(decision, digest=request.digest, end_user=actor.end_user)
    since = request.asked.at
    cited: JsonObject = {"request": request.id, "digest": request.digest}
    work.record(event, decision, actor=actor, call=request.call, since=since, **cited, **facts)


def _close(work: Work, request: Request, status: str, actor: Actor) -> None:
    request.status, request.closed_at = status, timezone.now()
    request.closed_by, request.end_user = actor.name, actor.end_user
    if work.run.mode == Mode.EXTERNAL and not work.run.attended:
        work.announce(Topic.CALL_DECIDED, call=request.call)
