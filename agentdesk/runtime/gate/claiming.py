"""The last look before a tool starts. The check and the claim are one transaction."""

from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from agentdesk.runtime import in_force, leases
from agentdesk.runtime.gate import judging, ordering
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants, halts, quorum
from approvals.models import Request
from approvals.policy import Ruling
from traces import lifecycle, payloads
from traces.actors import SYSTEM, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.messages import Failure
from traces.models import Call, Run, call_by_id
from traces.payloads import JsonObject
from traces.vocabulary import CallStatus, ErrorType, Risk


def claim(settings: Settings, seen: Call, vetted: Vetted, actor: Actor = SYSTEM) -> Call | None:
    """Returns the call, committed as running, to the one worker or caller that may now run it.

    `vetted` is a fresh look at the call as it was when `seen`, under `settings`.
    """
    with lifecycle.locked(seen.run_id) as run:
        call = call_by_id.first(seen.id)
        unchanged = call and (call.status, call.due_at) == (CallStatus.APPROVED, seen.due_at)
        if call is None or not unchanged or not run.is_real or run.ended_at:
            return None
        log.take_turn()  # so that a halt or new settings are either seen here, or come after
        if halts.hold(run.agent, call.tool):
            return None
        if in_force.current().hash != settings.hash:
            lifecycle.clear_call(run, call)  # look again, under the new settings
            return None
        if vetted.failure:
            approvals.call_off(run, call, CallStatus.DENIED, vetted.failure, actor=SYSTEM)
            return None

        ruling = judging.judge(settings, run, vetted, call)
        request = approvals.request_of(call)
        if request:
            ruling = replace(ruling, quorums=request.widened(ruling.quorums))
        is_unasked = request is None and (not ruling.quorums or ruling.takes_a_grant)
        if ruling.denial:
            approvals.call_off(run, call, CallStatus.DENIED, judging.denial(ruling), actor=SYSTEM)
        elif request and request.overdue:
            approvals.expire(run, call)
        elif is_unasked and ruling.risk != Risk.L1 and ordering.holds_back(run, call):
            return None
        elif not (again := _reason_to_ask(settings, run, call, request, vetted, ruling)):
            _start(settings, run, call, request, vetted, ruling, actor)
            return call
        elif call.in_doubt:  # the unanswered attempt may itself be what changed things
            failure = Failure(ErrorType.NO_ANSWER, again)
            approvals.call_off(run, call, CallStatus.CANCELLED, failure, actor=SYSTEM)
        else:
            approvals.ask(run, call, vetted.subject(settings), ruling, again=again)
    return None


def _reason_to_ask(
    settings: Settings, run: Run, call: Call, request: Request | None, now: Vetted, ruling: Ruling
) -> str:
    if not ruling.quorums:
        return ""
    if request is None and call.needs and ruling.takes_a_grant:
        return "" if grants.use(run, call) else "The standing grant for it has run out."
    if request is None or ruling.risk > call.risk:
        return ruling.doubt or "The policy for this call became stricter before it could run."
    subject = now.subject(settings)
    if approvals.digest_of(run, call, request.revision, subject) != request.digest:
        if payloads.dumps(subject.preview) != payloads.dumps(request.asked.body["preview"]):
            return "Its effect changed after it was approved, so it did not run."
        return "The tool's settings changed after the call was approved, so it did not run."
    approved_under = in_force.version(request.asked.body["settings"])
    if now.tool and now.tool.python and settings.code.differs(approved_under.code, now.tool.python):
        return "The tool's code changed after this call was asked about, so it did not run."
    if not quorum.met(ruling.quorums, quorum.approvers(request), run, call):
        return "The approvals that it had no longer satisfy the policy, so it did not run."
    return ""


def _start(
    settings: Settings,
    run: Run,
    call: Call,
    request: Request | None,
    now: Vetted,
    ruling: Ruling,
    actor: Actor,
) -> None:
    assert now.tool
    call.status, call.risk, call.attempts = CallStatus.RUNNING, ruling.risk, call.attempts + 1
    call.started_at = timezone.now()
    call.deadline = call.started_at + timedelta(seconds=now.tool.timeout_s)
    call.due_at = call.deadline if call.by_caller else leases.lapse_time(settings)
    call.save(
        update_fields=["status", "risk", "attempts", "started_at", "deadline", "due_at", "grant"]
    )

    authority: JsonObject = {"rule": ruling.confirmed_by} if ruling.confirmed_by else {}
    if call.grant and not request:
        authority = {"grant": call.grant}
    if request and ruling.quorums:
        authority = {
            "digest": request.digest,
            "quorums": [demand.to_json() for demand in ruling.quorums],
            "approvers": [person.name for person in quorum.approvers(request)],
        }
    authority |= {"not_evaluated": ruling.unsure} if ruling.unsure else {}
    log.append(
        Event.CALL_STARTED if call.attempts == 1 else Event.CALL_RESTARTED,
        actor=actor,
        run=run,
        call=call,
        attempt=call.attempts,
        arguments=log.seal_arguments(run, call, call.arguments),
        settings=settings.hash,
        rules=ruling.rules,
        requesters=run.requesters,
        **authority,
    )
