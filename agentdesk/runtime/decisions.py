"""What people do to calls: decide them, and settle those whose outcome is unknown.

The rules are in `approvals`. They are reached from here because an edit, or a second attempt,
has to go through the gate like anything that a model proposes.
"""

from collections.abc import Collection, Mapping
from enum import StrEnum

from django.utils import timezone

from agentdesk.runtime import in_force
from agentdesk.runtime.gate import admission, judging, recovery, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants, quorum
from approvals.models import Request
from approvals.policy import Ruling
from traces import lifecycle, payloads
from traces.actors import Actor
from traces.audit.events import Event
from traces.messages import Failure
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Invalid, Refusal
from traces.vocabulary import CallStatus, ErrorType, Risk, StepKind


class Resolution(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRY = "retry"


def decide(
    request: Request,
    *,
    approve: bool,
    digest: str,
    reason: str = "",
    arguments: JsonObject | None = None,
    seen_preview: str | None = None,
    actor: Actor,
) -> None:
    """With `arguments` that differ from the call's, an approval is an edit.

    Where the edit's effect was shown to the editor, `seen_preview` is that preview's hash.
    """
    quorum.require_may_reject(actor, request, request.call.run)
    reason = lifecycle.bounded_reason(reason)
    if arguments is not None and not approve:
        raise Invalid("Edited arguments go with an approval, not with a rejection.")
    if approve and request.call.is_help_request:
        raise Conflict("This request asks for help. Give guidance or a result, or stop the run.")
    if request.overdue:
        approvals.expire_if_overdue(request)
    approvals.require_open(request, digest)

    settings = in_force.current()
    edit = None
    if arguments is not None and not payloads.same(arguments, request.call.arguments):
        edit, _ = try_edit(settings, request, arguments, actor=actor)
        if edit.preview is not None and seen_preview not in (None, edit.preview_hash):
            raise Conflict("You have not seen this edit's present effect. Read it, then decide.")
    with lifecycle.locked(request.call.run_id) as run:
        request = approvals.reload_open(run, request.id, digest)
        if not approve:
            approvals.reject(run, request, reason, actor=actor)
        elif edit is None or payloads.same(edit.arguments, request.call.arguments):
            approvals.approve(run, request, reason, actor=actor)
        else:
            ruling = _judge_edit(settings, run, request.call, edit)
            approvals.edit(run, request, edit.subject(settings), ruling, reason, actor=actor)


def confirm_many(digests: Mapping[str, str], *, actor: Actor) -> list[tuple[Request, Refusal]]:
    """Approve L2 requests, by id, each at the digest that was read. Returns those refused."""
    refused = []
    for request_id, digest in digests.items():
        request = Request.objects.find(request_id, actor)
        try:
            approvals.require_open(request, digest)  # another risk would have another digest
            if request.call.risk != Risk.L2:
                raise Conflict("Only L2 calls are confirmed in bulk.")
            decide(request, approve=True, digest=digest, actor=actor)
        except Refusal as refusal:
            refused.append((request, refusal))
    return refused


def approve_with_grant(
    request: Request,
    digest: str,
    fixed: Collection[str],
    uses: int,
    minutes: int,
    reason: str,
    *,
    actor: Actor,
) -> None:
    with lifecycle.locked(request.call.run_id) as run:
        request = approvals.reload_open(run, request.id, digest)
        grants.create(run, request, fixed, uses, minutes, actor=actor)
        approvals.approve(run, request, lifecycle.bounded_reason(reason), actor=actor)


def try_edit(
    settings: Settings, request: Request, arguments: JsonObject, *, actor: Actor
) -> tuple[Vetted, Ruling]:
    """What an edit would come to. Changes nothing; raises `Invalid` if it could not be made."""
    call, run = request.call, request.call.run
    quorum.require_may_approve(actor, request, run)
    text = payloads.dumps(arguments)
    vetted = vetting.vet(settings, run, call.tool, text, cwd=call.cwd, repair=False)
    if vetted.failure:
        raise Invalid(vetted.failure.message)
    return vetted, _judge_edit(settings, run, call, vetted)


def settle(call: Call, resolution: Resolution, reason: str, *, actor: Actor) -> None:
    quorum.require_may_settle(actor, call, approvals.request_of(call))
    reason = lifecycle.bounded_reason(reason)
    if not reason:
        raise Invalid("Say how you know: the reason is the only evidence that this call will have.")
    _require_unsettled(call)
    settings = in_force.current()
    vetted = None
    if resolution == Resolution.RETRY:
        vetted = vetting.vet_again(settings, call)

    with lifecycle.locked(call.run_id) as run:
        call = Call.objects.get(pk=call.pk)
        _require_unsettled(call)
        if vetted:
            _require_may_try_again(run, call, vetted)
        body = {"decision": resolution, "reason": reason}
        since = call.outcome.at if call.outcome else None
        lifecycle.record(
            run,
            Event.CALL_SETTLED,
            StepKind.DECISION,
            body,
            actor=actor,
            call=call,
            since=since,
            outcome=resolution,
        )
        call.in_doubt = False
        if vetted:
            call.ended_at = timezone.now()  # its status stays `unknown`, which is the truth
            call.save()
            admission.admit(settings, run, call.turn, call.slot, vetted, follows=call)
            return
        said = f"The tool gave no answer, but a person confirmed that it {resolution}: {reason}"
        if resolution == Resolution.FAILED:
            call.faulted = call.broke_midway = False  # A person has looked already.
            recovery.fail(
                settings, run, call, Failure(ErrorType.REPORTED_FAILED, said), actor=actor
            )
        else:
            lifecycle.end_call(run, call, CallStatus.SUCCEEDED, said, actor=actor)


def help_run(
    request: Request, *, guidance: str | None = None, result: Json = None, actor: Actor
) -> None:
    """Answer an escalation, with guidance or else with the result that the tool could not give."""
    quorum.require_may_reject(actor, request, request.call.run)
    if not request.call.is_help_request:
        raise Conflict("This request asks for a decision, not for help.")
    if (guidance is None) == (result is None) or not (guidance is None or guidance.strip()):
        raise Invalid("Give either guidance or a result.")
    if guidance:
        result = Failure(
            ErrorType.TOOL_ERROR, f"A person's guidance: {lifecycle.bounded_reason(guidance)}"
        )
    with lifecycle.locked(request.call.run_id) as run:
        request = approvals.reload_open(run, request.id, request.digest)
        request.call.recovery += [] if guidance else ["They supplied this result."]
        approvals.give_help(run, request, "guidance" if guidance else "result", result, actor=actor)


def _require_unsettled(call: Call) -> None:
    if not call.unsettled:
        state = "already settled" if call.status == CallStatus.UNKNOWN else call.status
        raise Conflict(f"This call is {state}. Only one with an unknown outcome can be settled.")


def _require_may_try_again(run: Run, call: Call, vetted: Vetted) -> None:
    if run.ended_at:
        raise Conflict(f"The run is {run.status}, so its calls cannot be tried again.")
    if call.deadline and (left_s := (call.deadline - timezone.now()).total_seconds()) > 0:
        raise Conflict(f"The first attempt may still be running. Try again in {left_s + 1:.0f} s.")
    if vetted.failure:
        raise Invalid(f"The call can no longer be made. {vetted.failure.message}")


def _judge_edit(settings: Settings, run: Run, call: Call, vetted: Vetted) -> Ruling:
    ruling = judging.judge(settings, run, vetted, call)
    if ruling.denial:
        raise Invalid(judging.denial(ruling).message)
    return ruling
