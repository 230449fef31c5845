"""Asking people about a call, and what their answers do.

An approval names a digest of everything that was shown. Anything that changes the digest voids
the approvals before it, so what was approved is what runs.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone

from approvals import quorum
from approvals.models import Approval, Request
from approvals.policy import Quorum, Ruling
from traces import lifecycle, payloads
from traces.actors import SYSTEM, Actor
from traces.audit import chain, log
from traces.audit.events import Event
from traces.fields import new_id
from traces.messages import Failure
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.prepared import Prepared
from traces.refusals import Conflict, Forbidden
from traces.vocabulary import CallStatus, ErrorType, StepKind, Topic

_of_call = Prepared(lambda call: Request.objects.filter(call=call))
_in_run = Prepared(
    lambda id, run: Request.objects.select_related("call", "asked").filter(pk=id, call__run=run)
)


@dataclass(frozen=True)
class Subject:
    """What a reviewer is asked about."""

    arguments: JsonObject
    target: str  # the function or address that would run it
    preview: Json
    review_note: str
    settings: str  # the hash of the settings in force
    cwd: str = ""  # the folder in which its caller will run it
    defaults: JsonObject = field(default_factory=dict)  # what the tool assumes for the rest


def request_of(call: Call) -> Request | None:
    request = _of_call.first(call.id)
    if request:
        request.call = call
    return request


def digest_of(run: Run, call: Call, revision: int, subject: Subject) -> str:
    covered = [call.id, revision, call.tool, subject.target, subject.arguments, subject.preview]
    covered += [subject.cwd] if subject.cwd else []
    return chain.seal(run.salt, f"{call.id}/{revision}", payloads.dumps(covered))


def ask(
    run: Run, call: Call, subject: Subject, ruling: Ruling, *, again: str = "", tell: bool = True
) -> Request:
    """Put the call in the inbox; or put it there afresh, saying why in `again`."""
    request = request_of(call) or Request(id=new_id("req"), call=call)
    call.status, call.due_at, call.wanted_at = CallStatus.PENDING, None, None
    call.risk = "" if call.is_help_request else ruling.risk
    call.arguments, call.needs = subject.arguments, call.needs or ruling.needs
    call.save()

    request.revision += 1
    request.digest = digest_of(run, call, request.revision, subject)
    request.demands = [demand.to_json() for demand in ruling.quorums]
    request.expires_at = timezone.now() + timedelta(seconds=ruling.expires_s)
    request.escalates_at = _next_escalation(request)
    request.status, request.closed_at, request.closed_by = Request.Status.PENDING, None, ""
    cited: JsonObject = {
        "request": request.id,
        "revision": request.revision,
        "digest": request.digest,
    }
    shown = {k: v for k, v in vars(subject).items() if v or k not in ("cwd", "defaults")}
    shown |= {"risk": call.risk, "why": ruling.why, "again": again}
    request.asked = lifecycle.record(
        run,
        Event.CALL_HELD,
        StepKind.REQUEST,
        cited | shown,
        actor=SYSTEM,
        call=call,
        arguments=log.seal_arguments(run, call, call.arguments),
        quorums=[demand.to_json() for demand in request.quorums],
        requesters=run.requesters,
        settings=subject.settings,
        **cited,
    )
    request.save()
    if tell:
        lifecycle.happened.send(Topic.REQUEST_WAITING, run=run, call=call)
    return request


def escalate_if_due(request: Request) -> None:
    with lifecycle.locked(request.call.run_id) as run:
        request = Request.objects.select_related("call").get(pk=request.pk)
        waited_s = (timezone.now() - request.created_at).total_seconds()
        due = [each for each in _yet_to_escalate(request) if each.escalate_after_s <= waited_s]
        if request.status != Request.Status.PENDING or not due:
            return
        request.escalated = [*request.escalated, *(each.rule for each in due)]
        request.escalates_at = _next_escalation(request)
        request.save(update_fields=["escalated", "escalates_at"])
        groups = [group for each in due for group in each.escalate_to]
        to, quorums = " and ".join(groups), [each.to_json() for each in request.quorums]
        body = {"text": f"The request has waited too long, and was escalated to {to}."}
        lifecycle.record(
            run,
            Event.CALL_ESCALATED,
            StepKind.NOTICE,
            body,
            actor=SYSTEM,
            call=request.call,
            to=to,
            quorums=quorums,
        )
        lifecycle.happened.send(Topic.REQUEST_ESCALATED, run=run, call=request.call, groups=groups)


def _yet_to_escalate(request: Request) -> list[Quorum]:
    return [q for q in request.quorums if q.escalate_to and q.rule not in request.escalated]


def _next_escalation(request: Request) -> datetime | None:
    waits = [timedelta(seconds=each.escalate_after_s) for each in _yet_to_escalate(request)]
    return request.created_at + min(waits) if waits else None


def reload_open(run: Run, request_id: str, digest: str) -> Request:
    """The request as it is under the run's lock, if a decision on `digest` can still land."""
    request = _in_run(request_id, run.id)[0]
    require_open(request, digest)
    return request


def require_open(request: Request, digest: str) -> None:
    pending = request.status == Request.Status.PENDING
    if request.status == Request.Status.EXPIRED or (pending and request.overdue):
        raise Conflict("This request has expired, so the call will not run.")
    if not pending:
        raise Conflict(f"This request was already {request.status} by {request.closed_by}.")
    if digest != request.digest:
        raise Conflict("The call has changed since you saw it. Read it again before you decide.")


def approve(run: Run, request: Request, reason: str, *, actor: Actor) -> None:
    quorum.require_may_approve(actor, request, run)
    people = quorum.approvers(request)
    if any(person.id == actor.id for person in people):
        if quorum.met(request.quorums, people, run, request.call):  # as roles or groups changed
            request.approvals.filter(digest=request.digest, user=actor.id).delete()
        else:
            raise Conflict(
                f"{actor.name} has already approved this call. It needs someone else too."
            )
    _count_approval(run, request, reason, actor)


def edit(
    run: Run, request: Request, subject: Subject, ruling: Ruling, reason: str, *, actor: Actor
) -> None:
    """Replace the arguments, and count that as an approval of them if the editor qualifies."""
    quorum.require_may_approve(actor, request, run)
    call = request.call
    change = {"before": call.arguments, "arguments": subject.arguments, "reason": reason}
    _record_decision(run, request, Event.CALL_EDITED, {"decision": "edit"} | change, actor)
    if call.before_edits is None:
        call.before_edits = call.arguments
    request = ask(
        run, call, subject, ruling, again=f"{actor.name} edited the arguments.", tell=False
    )
    if not ruling.quorums or any(quorum.counts(actor, q, run, call) for q in request.quorums):
        _count_approval(run, request, "", actor)
    if request.status == Request.Status.PENDING:
        lifecycle.happened.send(Topic.REQUEST_WAITING, run=run, call=call)


def reject(run: Run, request: Request, reason: str, *, actor: Actor) -> None:
    quorum.require_may_reject(actor, request, run)
    body = {"decision": "reject", "reason": reason}
    _record_decision(run, request, Event.CALL_REJECTED, body, actor)
    said = f"Their reason: {reason}" if reason else "They gave no reason."
    failure = Failure(ErrorType.REJECTED, f"A person rejected this call; it did not run. {said}")
    call_off(run, request.call, CallStatus.REJECTED, failure, actor=actor)


def give_help(
    run: Run, request: Request, kind: str, outcome: Failure | Json, *, actor: Actor
) -> None:
    """Answer an escalation. The model hears `outcome` as the result of its failed call."""
    request.status = Request.Status.APPROVED
    request.closed_at, request.closed_by = timezone.now(), actor.name
    request.save(update_fields=["status", "closed_at", "closed_by"])
    call, body = request.call, {"decision": kind}
    since = request.asked.at
    lifecycle.record(
        run,
        Event.CALL_HELPED,
        StepKind.DECISION,
        body,
        actor=actor,
        call=call,
        since=since,
        help=kind,
    )
    status = CallStatus.FAILED if isinstance(outcome, Failure) else CallStatus.SUCCEEDED
    lifecycle.end_call(run, call, status, outcome, actor=actor)


def expire(run: Run, call: Call) -> None:
    failure = Failure(ErrorType.EXPIRED, "The request for this call expired; it did not run.")
    call_off(run, call, CallStatus.EXPIRED, failure, actor=SYSTEM)


def expire_if_overdue(request: Request) -> None:
    with lifecycle.locked(request.call.run_id) as run:
        request = Request.objects.select_related("call").get(pk=request.pk)
        if request.status == Request.Status.PENDING and request.overdue:
            expire(run, request.call)


def cancel_unclaimed(run: Run, why: str, *, actor: Actor) -> None:
    unclaimed = run.calls.open().filter(status__in=[CallStatus.PENDING, CallStatus.APPROVED])
    for call in unclaimed.order_by("number"):
        call_off(run, call, CallStatus.CANCELLED, Failure(ErrorType.CANCELLED, why), actor=actor)


def call_off(run: Run, call: Call, status: CallStatus, failure: Failure, *, actor: Actor) -> None:
    """End a call that is not running, and take it out of the inbox."""
    closed = status if status in Request.Status.values else Request.Status.CANCELLED
    Request.objects.pending().filter(call=call).update(
        status=closed, closed_at=timezone.now(), closed_by=actor.name
    )
    lifecycle.end_call(run, call, status, failure, actor=actor)


def _count_approval(run: Run, request: Request, reason: str, actor: Actor) -> None:
    assert actor.id is not None
    Approval.create(request=request, user_id=actor.id, digest=request.digest)
    people = quorum.approvers(request)
    if all(person.id != actor.id for person in people):  # since this decision was sent
        raise Forbidden("This account has been disabled.")
    body = {"decision": "approve", "reason": reason}
    _record_decision(run, request, Event.CALL_APPROVED, body, actor)
    if quorum.met(request.quorums, people, run, request.call):
        request.status = Request.Status.APPROVED
        request.closed_at, request.closed_by = timezone.now(), actor.name
        request.save(update_fields=["status", "closed_at", "closed_by"])
        lifecycle.clear_call(run, request.call)


def _record_decision(
    run: Run, request: Request, event: Event, body: JsonObject, actor: Actor
) -> None:
    lifecycle.record(
        run,
        event,
        StepKind.DECISION,
        body | {"digest": request.digest},
        actor=actor,
        call=request.call,
        since=request.asked.at,
        request=request.id,
        digest=request.digest,
    )
