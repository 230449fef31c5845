"""Running a claimed call, and recording how it ended without ever guessing."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from agentdesk import logs
from agentdesk.executors import outcome
from agentdesk.executors.outcome import Busy, Changed, Executor, Invocation, Outcome
from agentdesk.executors.run import prepared_tool
from agentdesk.runtime import in_force, leases
from agentdesk.runtime.gate import admission, claiming, judging, recovery, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import halts
from traces import actions as traces
from traces import payloads
from traces.actors import SYSTEM, Actor
from traces.audit.events import Event
from traces.messages import Failure
from traces.models import Call, Run, call_by_id
from traces.prepared import Prepared
from traces.text import clip
from traces.vocabulary import CallStatus, ErrorType, Risk, StepKind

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
        _take_over(settings, seen)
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
    with ExitStack() as stack:
        leases.release_connection()
        try:
            executor = stack.enter_context(
                prepared_tool(vetted.tool, settings.config, settings.code_version)
            )
        except Busy:
            unchanged = Call.objects.filter(pk=seen.pk, due_at=seen.due_at)
            unchanged.update(due_at=timezone.now() + _AFTER_BUSY)
            return
        except Changed as changed:
            halts.hold_changed(seen.tool, changed.now.model_dump())
            return
        if call := claiming.claim(settings, seen, vetted):
            stack.enter_context(
                leases.holding(Call, pk=call.pk, status=call.status, attempts=call.attempts)
            )
            record(settings, call, _run(settings, executor, call, seen.run))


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
    vetted = vetting.vet(settings, seen.run, seen.tool, payloads.dumps(seen.arguments), check=check)
    return replace(vetted, arguments=seen.arguments)  # never as repaired under a newer schema


def _nobody_came(seen: Call) -> None:
    with traces.locked(seen.run_id) as run:
        call = Call.objects.filter(pk=seen.pk, status=seen.status, due_at=seen.due_at).first()
        if call and call.wanted_at:  # its client has only just left, and may be back
            traces.clear_call(run, call)
        elif call:
            failure = Failure(
                ErrorType.EXPIRED, "Its caller did not come for it in time; it did not run."
            )
            approvals.call_off(run, call, CallStatus.EXPIRED, failure, actor=SYSTEM)


def _admit_fallback(settings: Settings, seen: Call) -> None:
    vetted = _look_again(settings, seen)
    with traces.locked(seen.run_id) as run:
        if call := Call.objects.filter(pk=seen.pk, status=seen.status, due_at=seen.due_at).first():
            ruling = None if vetted.failure else judging.judge(settings, run, vetted, call)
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


def record(settings: Settings, claimed: Call, answer: Outcome, actor: Actor = SYSTEM) -> None:
    with traces.locked(claimed.run_id) as run:
        (call,) = call_by_id(claimed.id)
        latest = call.attempts == claimed.attempts
        if latest and call.status == CallStatus.RUNNING:
            _conclude(settings, run, call, answer, actor)
        elif not answer.answered:
            return
        elif latest and call.unsettled:  # it was given up for lost, but nobody has acted on that
            call.in_doubt = call.attempts > 1
            _conclude(settings, run, call, answer, actor)
        else:
            _record_late(run, call, answer, actor)


def _take_over(settings: Settings, seen: Call) -> None:
    with traces.locked(seen.run_id) as run:
        lapsed = {"status": CallStatus.RUNNING, "due_at__lte": timezone.now()}
        if call := Call.objects.filter(pk=seen.pk, **lapsed).first():
            message = "The worker went silent while the tool was running."
            silence = outcome.unanswered(message, ErrorType.WORKER_LOST)
            unreported = outcome.unanswered("Its caller claimed it, and reported nothing in time.")
            _conclude(settings, run, call, unreported if call.by_caller else silence)


def _conclude(
    settings: Settings, run: Run, call: Call, answer: Outcome, actor: Actor = SYSTEM
) -> None:
    if not answer.failure:  # only a success settles earlier attempts: a refusal may be their doing
        call.in_doubt = False
    elif not answer.answered and call.risk != Risk.L1:
        call.in_doubt = True

    if not answer.failure:
        traces.end_call(
            run, call, CallStatus.SUCCEEDED, answer.result, actor=actor, since=call.started_at
        )
    elif not (answer.passing and recovery.retry(settings, run, call, answer.failure)):
        call.faulted = answer.passing or answer.broken
        recovery.fail(settings, run, call, answer.failure, actor=actor, since=call.started_at)


def _record_late(run: Run, call: Call, answer: Outcome, actor: Actor) -> None:
    """Keep an answer that came after others had moved on. The model's history stays as it is."""
    status = _status(answer)
    event = Event.CALL_ANSWERED_LATE
    step = traces.record_outcome(
        run, call, event, StepKind.NOTICE, answer.value, actor=actor, status=status
    )
    superseded = Call.objects.filter(pk=call.pk, status=CallStatus.UNKNOWN, successor__isnull=False)
    superseded.update(status=status, outcome=step)
    unclaimed = [CallStatus.PENDING, CallStatus.APPROVED]
    if retry := Call.objects.filter(follows=call, status__in=unclaimed).first():
        said = answer.failure.message if answer.failure else payloads.as_text(answer.result)
        message = f"Not run again, since the first attempt {status} after all: {clip(said, 2000)}"
        failure = Failure(ErrorType.CANCELLED, message)
        approvals.call_off(run, retry, CallStatus.CANCELLED, failure, actor=SYSTEM)


def _status(answer: Outcome) -> CallStatus:
    return CallStatus.FAILED if answer.failure else CallStatus.SUCCEEDED
