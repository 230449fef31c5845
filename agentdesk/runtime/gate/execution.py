"""Doing whatever is due for a call, which most often is to claim it and run it."""

import logging
from contextlib import ExitStack
from datetime import timedelta

from django.utils import timezone

from agentdesk import logs
from agentdesk.executors import outcome
from agentdesk.executors.factory import tool_executor
from agentdesk.executors.outcome import Busy, Changed, Executor, InSession, Invocation, Outcome
from agentdesk.runtime import in_force, leases
from agentdesk.runtime.gate import (
    admission,
    claiming,
    concluding,
    judging,
    mcp_state,
    vetting,
)
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import halts
from traces import lifecycle
from traces.actors import SYSTEM, Actor
from traces.messages import Failure
from traces.models import Call, Run
from traces.prepared import Prepared
from traces.vocabulary import CallStatus, ErrorType, Risk

logger = logging.getLogger(__name__)
_AFTER_BUSY = timedelta(seconds=0.25)
_due = Prepared(
    lambda id, now: Call.objects.filter(pk=id, due_at__lte=now).select_related("run__setup")
)


def execute(call_id: str) -> None:
    """Do whatever is due for the call. Safe to run any number of times, anywhere."""
    seen = _due.first(call_id, timezone.now())
    if seen is None:
        return
    logs.add(run=seen.run_id)
    settings = in_force.current()
    if seen.status == CallStatus.RUNNING:
        concluding.take_over(settings, seen)
        return
    if halts.hold(seen.run.agent, seen.tool):
        return
    if seen.status == CallStatus.PENDING:
        _admit_fallback(settings, seen)
        return
    if seen.by_caller or (seen.run.attended and not (seen.is_wanted or seen.attempts)):
        _nobody_came(seen)
        return

    vetted = _look_again(settings, seen)
    if vetted.failure or not vetted.tool:
        claiming.claim(settings, seen, vetted)  # which refuses it
        return
    if mcp_state.hand_to_holder(settings, seen, vetted.tool):
        return
    with ExitStack() as lease:
        if ran := _claim_and_run(settings, seen, vetted, lease):
            concluding.record_patiently(settings, *ran)


def _claim_and_run(
    settings: Settings, seen: Call, vetted: Vetted, lease: ExitStack
) -> tuple[Call, Outcome] | None:
    """The call's lease goes on `lease`, so that it lasts until the answer is on record."""
    assert vetted.tool
    leases.release_connection()
    try:
        with tool_executor(vetted.tool, settings.config, settings.code, seen.run_id) as executor:
            if isinstance(executor, InSession) and not mcp_state.goes_on(
                settings, seen, executor.session
            ):
                return None
            if call := claiming.claim(settings, seen, vetted):
                fence = {"pk": call.pk, "status": call.status, "attempts": call.attempts}
                lease.enter_context(leases.holding(Call, **fence))
                return call, _run(settings, executor, call, seen.run)
    except Busy:
        unchanged = Call.objects.filter(pk=seen.pk, due_at=seen.due_at)
        unchanged.update(due_at=timezone.now() + _AFTER_BUSY)
    except Changed as changed:
        halts.hold_changed(seen.tool, changed.now.model_dump())
    return None


def hand_over(seen: Call, actor: Actor) -> Call | None:
    """Claim a call for its caller to run."""
    assert seen.due_at
    if seen.due_at <= timezone.now():
        _nobody_came(seen)
        return None
    settings = in_force.current()
    return claiming.claim(settings, seen, _look_again(settings, seen), actor)


def _look_again(settings: Settings, seen: Call) -> Vetted:
    # What the business rule said may be a day old, if people were asked since.
    check = seen.status == CallStatus.PENDING or (seen.risk != Risk.L1 and not seen.attempts)
    return vetting.vet_again(settings, seen, check=check)


def _nobody_came(seen: Call) -> None:
    with lifecycle.locked(seen.run_id) as run:
        call = Call.objects.filter(pk=seen.pk, status=seen.status, due_at=seen.due_at).first()
        if call and call.wanted_at:  # its client has only just left, and may be back
            lifecycle.clear_call(run, call)
        elif call:
            failure = Failure(
                ErrorType.EXPIRED, "Its caller did not come for it in time; it did not run."
            )
            approvals.call_off(run, call, CallStatus.EXPIRED, failure, actor=SYSTEM)


def _admit_fallback(settings: Settings, seen: Call) -> None:
    vetted = _look_again(settings, seen)
    with lifecycle.locked(seen.run_id) as run:
        if call := Call.objects.filter(pk=seen.pk, status=seen.status, due_at=seen.due_at).first():
            ruling = None if vetted.failure else judging.judge(settings, run, vetted, call)
            if ruling:
                call.risk = ruling.risk
                call.save(update_fields=["risk"])
            admission.route(settings, run, call, vetted, ruling, call.recovery[-1])


def _run(settings: Settings, executor: Executor, call: Call, run: Run) -> Outcome:
    assert call.deadline
    tool = settings.config.tools[call.tool]
    remaining_s = (call.deadline - timezone.now()).total_seconds()
    if remaining_s <= 0:  # this worker was frozen, and people may have acted on the deadline
        return outcome.unreachable("The tool was not started, because its deadline had passed.")
    given = Invocation(call.arguments, run.context, remaining_s, run.id, call.id, tool.headers_env)
    try:
        answer = vetting.invoke(executor, given, settings)
    except Exception as error:
        logger.exception("The executor of %s failed", call.id)
        return outcome.unanswered(f"The desk lost track of the tool ({type(error).__name__}).")
    timed_out = answer.failure and answer.failure.type == ErrorType.TIMEOUT
    return outcome.timed_out(tool.timeout_s) if timed_out else answer
