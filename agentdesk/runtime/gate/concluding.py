"""Recording how an attempt ended, without ever guessing and without dropping an answer."""

import logging
import time
from datetime import datetime

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from agentdesk.client.endings import Ending
from agentdesk.executors import outcome
from agentdesk.executors.outcome import Outcome
from agentdesk.runtime import leases
from agentdesk.runtime.gate import recovery
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from traces import lifecycle, payloads
from traces.actors import SYSTEM, Actor
from traces.audit.events import Event
from traces.messages import Failure
from traces.models import Call, Run, call_by_id
from traces.text import clip
from traces.vocabulary import CallStatus, ErrorType, Risk, StepKind

logger = logging.getLogger(__name__)
_AFTER_OUTAGE_S = 0.5


def record_patiently(settings: Settings, claimed: Call, answer: Outcome) -> None:
    """The answer exists nowhere else, so this waits for the database for as long as it takes."""
    written: tuple[datetime, datetime] | None = None
    warned = False
    while True:
        try:
            with lifecycle.locked(claimed.run_id) as run:
                # A commit can land although the connection breaks before it says so.
                if written and run.steps.filter(call=claimed, at__range=written).exists():
                    return
                began = timezone.now()
                record(settings, run, claimed, answer)
                written = (began, timezone.now())
            return
        except (OperationalError, InterfaceError) as error:
            if not warned:
                logger.warning("The answer of %s waits for the database: %s", claimed.id, error)
            warned = True
            connection.close()
            time.sleep(_AFTER_OUTAGE_S)


def record(
    settings: Settings, run: Run, claimed: Call, answer: Outcome, actor: Actor = SYSTEM
) -> None:
    """Call this under the run's lock."""
    (call,) = call_by_id(claimed.id)
    latest = call.attempts == claimed.attempts
    if latest and call.status == CallStatus.RUNNING:
        _conclude(settings, run, call, answer, actor)
    elif not answer.answered:
        return
    elif latest and (call.unsettled or call.status == CallStatus.APPROVED):
        # It was given up for lost, but nobody has acted on that, and no retry has begun.
        call.in_doubt = call.attempts > 1 and call.risk != Risk.L1
        _conclude(settings, run, call, answer, actor)
    else:
        _record_late(run, call, answer, actor)


def take_over(settings: Settings, seen: Call) -> None:
    if leases.is_held(seen):  # Its lease lapsed in an outage, but this worker is still at it.
        return
    with lifecycle.locked(seen.run_id) as run:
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
    call.broke_midway = bool(answer.failure) and (
        call.broke_midway or (answer.ending == Ending.BROKE and call.risk != Risk.L1)
    )

    if not answer.failure:
        lifecycle.end_call(
            run, call, CallStatus.SUCCEEDED, answer.result, actor=actor, since=call.started_at
        )
    elif not (answer.passing and recovery.retry(settings, run, call, answer.failure)):
        call.faulted = answer.faulted
        recovery.fail(settings, run, call, answer.failure, actor=actor, since=call.started_at)


def _record_late(run: Run, call: Call, answer: Outcome, actor: Actor) -> None:
    """Keep an answer that came after others had moved on. The model's history stays as it is."""
    status = _status(answer)
    event = Event.CALL_ANSWERED_LATE
    step = lifecycle.record_outcome(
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
