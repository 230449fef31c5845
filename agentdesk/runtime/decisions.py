"""What people do to calls: decide them, and settle those whose outcome is unknown.

The rules are in `approvals`. They are reached from here because an edit, or a second attempt,
has to go through the gate like anything that a model proposes.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from enum import StrEnum

from django.utils import timezone

from agentdesk.runtime import in_force, privacy
from agentdesk.runtime.gate import admission, judgement, recovery, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants, quorum
from approvals.fates import fate_of
from approvals.models import Request
from approvals.policy import Ruling
from traces import masking, payloads
from traces.actors import Actor, Role
from traces.lifecycle import calls
from traces.lifecycle.runs import bounded_reason
from traces.lifecycle.work import Work, locked
from traces.masks import holds_mask
from traces.messages import Failure
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, Invalid, Refusal
from traces.steps import Decision
from traces.vocabulary import ErrorType, Risk, StepKind


class Resolution(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRY = "retry"


@masking.unmasked
def decide(
    request: Request,
    *,
    approve: bool,
    digest: str,
    reason: str = "",
    arguments: JsonObject | None = None,
    seen_preview: str | None = None,
    sign: approvals.Sign = approvals.cannot_sign,
    actor: Actor,
) -> None:
    """Approve or reject a request. With `arguments` that differ from the call's, it is an edit.

    Where the edit's effect was shown to the editor, `seen_preview` is that preview's hash.
    """
    if actor.role == Role.AGENT:
        actor = _for_end_user(actor, request.call.run, is_edit=arguments is not None)
    quorum.require_may_reject(actor, request, request.call.run)
    reason = bounded_reason(reason)
    if arguments is not None and not approve:
        raise Invalid("Edited arguments go with an approval, not with a rejection.")
    if approve and request.call.is_help_request:
        raise Conflict("This request asks for help. Give guidance or a result, or stop the run.")
    if approve and request.call.is_question:
        raise Conflict("This request is a question, so there is nothing to approve. Answer it.")
    if request.overdue:
        approvals.expire_if_overdue(request)
    approvals.require_open(request, digest)

    edit, arguments = None, arguments and _with_true_values(arguments, request.call)
    if arguments is not None and not payloads.same(arguments, request.call.arguments):
        settings = in_force.current()
        edit, _ = try_edit(settings, request, arguments, actor=actor)
        with privacy.masked():
            is_seen = edit.preview is None or seen_preview in (None, edit.preview_hash)
        if not is_seen:
            raise Conflict("You have not seen this edit's present effect. Read it, then decide.")
    with locked(request.call.run_id) as work:
        request = approvals.still_open(work, request, digest)
        if not approve:
            approvals.reject(work, request, reason, actor=actor)
        elif edit is None or payloads.same(edit.arguments, request.call.arguments):
            approvals.approve(work, request, reason, actor=actor, sign=sign)
        else:
            ruling = _judge_edit(work, settings, request.call, edit)
            shown = edit.as_shown(settings)
            approvals.edit(work, request, shown, ruling, reason, actor=actor, sign=sign)


def confirm_many(digests: Mapping[str, str], *, actor: Actor) -> list[tuple[Request, Refusal]]:
    """Approve L2 requests, by id, each at the digest that was read. Returns those refused."""
    refused = []
    for request_id, digest in digests.items():
        request = Request.objects.find(request_id, actor)
        try:
            approvals.require_open(request, digest)  # Another risk would have another digest.
            if request.call.risk != Risk.L2:
                raise Conflict("Only L2 calls are confirmed in bulk.")
            decide(request, approve=True, digest=digest, actor=actor)
        except Refusal as refusal:
            refused.append((request, refusal))
    return refused


@masking.unmasked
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
    with locked(request.call.run_id) as work:
        request = approvals.still_open(work, request, digest)
        grants.create(work, request, fixed, uses, minutes, actor=actor)
        approvals.approve(work, request, bounded_reason(reason), actor=actor)


@masking.unmasked
def try_edit(
    settings: Settings, request: Request, arguments: JsonObject, *, actor: Actor
) -> tuple[Vetted, Ruling]:
    """Find what an edit would come to, changing nothing. Raises `Invalid` if it is refused."""
    call, run = request.call, request.call.run
    quorum.require_may_approve(actor, request, run)
    text = payloads.dumps(_with_true_values(arguments, call))
    vetted = vetting.vet(settings, run, call.tool, text, call=call, cwd=call.cwd, repair=False)
    if vetted.failure:
        raise Invalid(vetted.failure.message)
    approvals.require_fit(request, vetted.arguments)
    return vetted, _judge_edit(Work(run), settings, call, vetted)  # Nothing is locked or written.


@masking.unmasked
def settle(call: Call, resolution: Resolution, reason: str, *, actor: Actor) -> None:
    """Record what a person says of an unknown outcome, or propose the call afresh."""
    quorum.require_may_settle(actor, call, approvals.request_of(call))
    reason = bounded_reason(reason)
    if not reason:
        raise Invalid("Say how you know: the reason is the only evidence that this call will have.")
    _require_unsettled(call)
    settings = in_force.current()
    vetted = None
    if resolution == Resolution.RETRY:
        vetted = vetting.vet_again(settings, call)

    with locked(call.run_id) as work:
        _require_unsettled(call := work.call(call.id))
        if vetted:
            _require_may_try_again(work.run, call, vetted)
        calls.settle(work, call, resolution, reason, actor=actor)
        said = f"The tool gave no answer, but a person confirmed that it {resolution}: {reason}"
        if vetted:
            calls.supersede(call)
            admission.admit(work, settings, call.turn, call.slot, vetted, follows=call)
        elif resolution == Resolution.FAILED:
            call.faulted = call.broke_midway = False  # A person has looked already.
            failure = Failure(ErrorType.REPORTED_FAILED, said)
            recovery.fail(work, settings, call, failure, actor=actor)
        else:
            calls.finish(work, call, said, actor=actor)


@masking.unmasked
def help_run(
    request: Request, *, guidance: str | None = None, result: Json = None, actor: Actor
) -> None:
    """Answer a help request, with guidance or else with the result that the tool could not give.

    A question takes either as its answer.
    """
    quorum.require_may_reject(actor, request, request.call.run)
    if not request.call.is_the_desks:
        raise Conflict("This request asks for a decision, not for help.")
    kind = "answer" if request.call.is_question else "guidance" if guidance else "result"
    said = result if guidance is None else guidance
    is_blank = isinstance(said, str) and not said.strip()
    if kind == "answer" and (is_blank or said is None):
        raise Invalid("Give an answer.")
    if (guidance is None) == (result is None) or (is_blank and result is None):
        raise Invalid("Give either guidance or a result.")
    masking.require_no_mask(said, f"The {kind}")
    if guidance:
        result = bounded_reason(guidance)
    if kind == "guidance":
        result = Failure(ErrorType.TOOL_ERROR, f"A person's guidance: {result}")
    with locked(request.call.run_id) as work:
        request = approvals.still_open(work, request, request.digest)
        if kind == "result":
            request.call.recovery = [*request.call.recovery, "They supplied this result."]
        approvals.give_help(work, request, kind, result, actor=actor)


def _with_true_values(edited: JsonObject, call: Call) -> JsonObject:
    """What an edit leaves masked keeps its true value. No other mask may stand in it."""
    if not holds_mask(edited):
        return edited
    mask = in_force.current().config.privacy.projection
    whole: JsonObject = mask.restored(edited, call.arguments) if mask else edited
    for name, value in whole.items():
        if name not in call.arguments or not payloads.same(value, call.arguments[name]):
            masking.require_no_mask([name, value], name)
    return whole


def _for_end_user(actor: Actor, run: Run, *, is_edit: bool) -> Actor:
    """Make a front end speak for the run's end user. `quorum` knows where that word counts."""
    if not in_force.current().config.agent(run.agent).user_confirms:
        raise Forbidden(
            "The agent role may not confirm or decide calls. It can pass on an end user's word "
            f"only where the settings of {run.agent} have user_confirms = true."
        )
    if not run.user:
        raise Forbidden("This run names no `user`, so the record could not say whose word this is.")
    if is_edit:
        raise Forbidden("An end user can say yes or no to a call, but cannot edit it.")
    return replace(actor, end_user=run.user)


def _require_unsettled(call: Call) -> None:
    calls.require_gated(call)
    if not call.unsettled:
        for step in call.steps.filter(kind=StepKind.DECISION):
            if (said := step.holding(Decision)).decision in list(Resolution):
                raise Conflict(f"This call was already settled by {said.by}, as {said.decision}.")
        raise Conflict(
            f"This call is {call.status}. Only one with an unknown outcome can be settled."
        )


def _require_may_try_again(run: Run, call: Call, vetted: Vetted) -> None:
    if run.ended_at:
        raise Conflict(f"The run is {run.status}, so its calls cannot be tried again.")
    if call.deadline and (left_s := (call.deadline - timezone.now()).total_seconds()) > 0:
        raise Conflict(f"The first attempt may still be running. Try again in {left_s + 1:.0f} s.")
    if vetted.failure:
        raise Invalid(f"The call can no longer be made. {vetted.failure.message}")


def _judge_edit(work: Work, settings: Settings, call: Call, vetted: Vetted) -> Ruling:
    ruling = judgement.judge(work, settings, vetted, call)
    if isinstance(fate := fate_of(ruling), Failure):
        raise Invalid(fate.message)
    return ruling
