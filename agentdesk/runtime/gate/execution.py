"""Doing whatever is due for a call, which most often is to claim it and run its tool."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from agentdesk import logs
from agentdesk.executors import outcome
from agentdesk.executors.factory import close_spare, tool_executor
from agentdesk.executors.outcome import Busy, Changed, Executor, InSession, Invocation, Outcome
from agentdesk.runtime import capacity, in_force, leases
from agentdesk.runtime.gate import admission, conclusion, mcp_state, tracing, vetting
from agentdesk.runtime.gate.claim import claim
from agentdesk.runtime.gate.conclusion import Next
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import halts
from traces import priority
from traces.actors import Actor
from traces.lifecycle import calls
from traces.lifecycle.work import Work, locked
from traces.messages import Failure
from traces.models import Call, statements
from traces.priority import Priority
from traces.vocabulary import CallStatus, ErrorType, Risk

logger = logging.getLogger(__name__)
_AFTER_BUSY = timedelta(seconds=0.25)


@dataclass(frozen=True)
class Attempt:
    """A call that this thread has claimed, and the executor that is ready for it."""

    settings: Settings
    call: Call
    executor: Executor


def begin(call_id: str, cleanup: ExitStack) -> Attempt | None:
    """Do whatever is due for the call. This is safe to do any number of times, anywhere.

    If the call is claimed, `run_and_record` must follow before `cleanup` lets go of its executor.
    """
    with priority.of(Priority.GATE):
        seen = next(iter(statements.select(Call, along="run", id=call_id)), None)
    if seen is None or seen.due_at is None or seen.due_at > timezone.now():
        return None
    logs.about(run=seen.run_id, call=seen.id)
    settings = in_force.current()
    if seen.status == CallStatus.RUNNING:
        conclusion.take_over(settings, seen)
    elif halts.covering(seen.run.agent, seen.tool):
        pass  # The call stays due, and the sweep finds it once the halt is lifted.
    elif seen.status == CallStatus.PENDING:
        if capacity.take_for_call(seen):  # Its check or its preview may take long.
            _admit_fallback(settings, seen)
    elif seen.by_caller or (seen.run.attended and not (seen.is_wanted or seen.attempts)):
        _nobody_came(seen)
    elif capacity.take_for_call(seen):
        with priority.of(Priority.GATE if seen.needs else Priority.USUAL):
            return _try_to_claim(settings, seen, cleanup)
    return None


def run_and_record(attempt: Attempt, then: Callable[[Work], Next]) -> Next | None:
    """Run the tool and record its answer. `then` is called in the transaction that records it."""
    logs.about(run=attempt.call.run_id, call=attempt.call.id)
    with leases.holding(attempt.call):
        return conclusion.record_patiently(attempt.settings, attempt.call, _run(attempt), then)


def executor_for(
    settings: Settings, vetted: Vetted, run_id: str
) -> AbstractContextManager[Executor]:
    """Get the tool's executor. That may take long, so do it before the claim and any lock."""
    assert vetted.tool
    leases.release_connection()
    return tool_executor(vetted.tool, settings.config, settings.code, run_id)


def close_idle() -> None:
    """Close the tools' processes and MCP sessions that are no longer likely to be needed."""
    close_spare()
    mcp_state.close_idle()


def hand_over(seen: Call, actor: Actor) -> Call | None:
    """Claim a call for its caller to run."""
    assert seen.due_at
    if seen.due_at <= timezone.now():
        _nobody_came(seen)
        return None
    settings = in_force.current()
    vetted = _look_again(settings, seen)
    with locked(seen.run_id) as work:
        return claim(work, settings, seen, vetted, actor)


def _try_to_claim(settings: Settings, seen: Call, cleanup: ExitStack) -> Attempt | None:
    vetted = _look_again(settings, seen)
    if vetted.failure or not vetted.tool:
        with locked(seen.run_id) as work:
            claim(work, settings, seen, vetted)  # The claim refuses a call that failed its vetting.
        return None
    if mcp_state.hand_to_holder(settings, seen, vetted.tool.served):
        return None
    try:
        executor = cleanup.enter_context(executor_for(settings, vetted, seen.run_id))
    except Busy:
        unchanged = Call.objects.filter(pk=seen.pk, due_at=seen.due_at)
        unchanged.update(due_at=timezone.now() + _AFTER_BUSY)
        return None
    except Changed as changed:
        halts.hold_changed(seen.tool, changed.now.model_dump())
        return None
    with locked(seen.run_id) as work:
        if capacity.closed.is_set():
            return None
        if isinstance(executor, InSession):
            mcp_state.cancel_if_reset(work, settings, seen, executor.session)
        call = claim(work, settings, seen, vetted)
    return Attempt(settings, call, executor) if call else None


def _look_again(settings: Settings, seen: Call) -> Vetted:
    # What the business rule said may be a day old, if people were asked since.
    check = seen.status == CallStatus.PENDING or (seen.risk != Risk.L1 and not seen.attempts)
    return vetting.vet_again(settings, seen, check=check)


def _nobody_came(seen: Call) -> None:
    """Expire an approved external call whose caller has not come for it."""
    with locked(seen.run_id) as work:
        call = work.unchanged(seen)
        if call and call.wanted_at:  # Its client has only just left, and may be back.
            calls.clear(work, call)
        elif call:
            message = "Its caller did not come for it in time; it did not run."
            approvals.call_off(work, call, CallStatus.EXPIRED, Failure(ErrorType.EXPIRED, message))


def _admit_fallback(settings: Settings, seen: Call) -> None:
    vetted = _look_again(settings, seen)
    with locked(seen.run_id) as work:
        if call := work.unchanged(seen):
            admission.admit_fallback(work, settings, call, vetted)


def _run(attempt: Attempt) -> Outcome:
    call, run = attempt.call, attempt.call.run
    assert call.deadline
    tool = attempt.settings.config.tools[call.tool]
    remaining_s = (call.deadline - timezone.now()).total_seconds()
    if remaining_s <= 0:  # This worker was frozen, and people may have acted on the deadline.
        return outcome.unreachable("The tool was not started, because its deadline had passed.")
    within = tracing.traceparent(run, call)
    given = Invocation(
        call.arguments, run.context, remaining_s, run.id, call.id, tool.headers_env, within
    )
    try:
        answer = vetting.invoke(attempt.executor, given, attempt.settings)
    except Exception as error:
        logger.exception("The executor of %s failed", call.id)
        return outcome.unanswered(f"The desk lost track of the tool ({type(error).__name__}).")
    timed_out = answer.failure and answer.failure.type == ErrorType.TIMEOUT
    return outcome.timed_out(tool.timeout_s) if timed_out else answer
