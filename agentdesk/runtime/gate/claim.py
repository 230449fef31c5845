"""The last look before a tool starts. The check and the claim are one transaction."""

from dataclasses import replace

from agentdesk.runtime import in_force, leases
from agentdesk.runtime.gate import judgement, ordering
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants, halts, independence, quorum
from approvals.fates import Fate, fate_of
from approvals.models import Request
from approvals.policy import Ruling
from traces import payloads, steps
from traces.actors import SYSTEM, Actor
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Failure
from traces.models import Call
from traces.payloads import JsonObject
from traces.vocabulary import CallStatus, ErrorType, Risk


def claim(
    work: Work, settings: Settings, seen: Call, vetted: Vetted, actor: Actor = SYSTEM
) -> Call | None:
    """Returns the call, now running, to the one worker or caller that may run its tool.

    `vetted` is a fresh look at the call as it was when `seen`, under `settings`.
    """
    run, call = work.run, work.unchanged(seen)
    if call is None or call.status != CallStatus.APPROVED or not run.is_real or run.ended_at:
        return None
    work.hold_off_changes()
    if halts.covering(run.agent, call.tool):
        return None
    if in_force.current().hash != settings.hash:
        approvals.clear(work, call)  # A worker will look at it again, under the new settings.
        return None
    if vetted.failure:
        approvals.call_off(work, call, CallStatus.DENIED, vetted.failure)
        return None
    _start_if_allowed(work, settings, call, vetted, actor)
    return call if call.status == CallStatus.RUNNING else None


def _start_if_allowed(
    work: Work, settings: Settings, call: Call, vetted: Vetted, actor: Actor
) -> None:
    """Apply the policy again. The call starts, unless it is now refused or has to wait."""
    ruling = judgement.judge(work, settings, vetted, call, claims=True)
    request = approvals.request_in(work, call)
    if request:
        ruling = replace(ruling, quorums=request.widened(ruling.quorums))
    approvers = quorum.approvers(request, signed=ruling.needs_passkey) if request else []
    grant = grants.covering(work.run, call) if call.needs and not request else None
    fate = fate_of(ruling, has_grant=grant is not None)
    # No person stands behind the call, so it must not overtake an earlier write of its turn.
    is_unasked = request is None and (fate == Fate.CLEARED or ruling.takes_a_grant)
    again = ""
    if fate == Fate.HELD:
        again = _reason_to_ask_again(settings, call, request, approvers, vetted, ruling)

    if isinstance(fate, Failure):
        approvals.call_off(work, call, CallStatus.DENIED, fate)
    elif request and request.overdue:
        approvals.expire(work, call)
    elif is_unasked and ruling.risk != Risk.L1 and ordering.holds_back(work, call):
        return
    elif again and call.in_doubt:  # The unanswered attempt may itself be what changed things.
        approvals.call_off(work, call, CallStatus.CANCELLED, Failure(ErrorType.NO_ANSWER, again))
    elif again:
        approvals.ask(work, call, vetted.as_shown(settings), ruling, again=again)
    else:
        assert vetted.tool
        if grant and fate == Fate.GRANTED:
            grants.use(grant, call)
        call.risk = ruling.risk
        calls.start(
            work,
            call,
            vetted.tool.timeout_s,
            leases.lapse_time(settings),
            actor=actor,
            settings=settings.hash,
            rules=ruling.rules,
            requesters=work.run.requesters,
            **independence.facts(work.run, approvers, ruling.quorums),
            **_authority(call, request, approvers, ruling),
        )


def _reason_to_ask_again(
    settings: Settings,
    call: Call,
    request: Request | None,
    approvers: list[Actor],
    now: Vetted,
    ruling: Ruling,
) -> str:
    """Say why a call that needs people must wait for them, or "" if its approvals still hold."""
    if request is None and call.needs and ruling.takes_a_grant:
        return "The standing grant for it has run out."
    if request is None or ruling.risk > call.risk:
        return ruling.doubt or "The policy for this call became stricter before it could run."
    asked, shown = request.asked.holding(steps.Asking), now.as_shown(settings)
    if approvals.digest_of(call.run, call, request.revision, shown) != request.digest:
        if payloads.dumps(shown.preview) != payloads.dumps(asked.preview):
            return "Its effect changed after it was approved, so it did not run."
        return "The tool's settings changed after the call was approved, so it did not run."
    function = now.tool and now.tool.python
    if function and settings.code.differs(in_force.version(asked.settings).code, function):
        return "The tool's code changed after this call was asked about, so it did not run."
    if not quorum.met(ruling.quorums, approvers, call.run, call):
        return "The approvals that it had no longer satisfy the policy, so it did not run."
    return ""


def _authority(
    call: Call, request: Request | None, approvers: list[Actor], ruling: Ruling
) -> JsonObject:
    """What the audit record of the start says of who allowed it. Receipts are read from this."""
    authority: JsonObject = {"rule": ruling.confirmed_by} if ruling.confirmed_by else {}
    if call.grant and not request:
        authority = {"grant": call.grant}
    if request and ruling.quorums:
        authority = {
            "digest": request.digest,
            "quorums": [demand.to_json() for demand in ruling.quorums],
            "approvers": [person.lasting_label for person in approvers],
        }
    return authority | ({"not_evaluated": ruling.unsure} if ruling.unsure else {})
