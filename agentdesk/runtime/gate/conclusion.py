"""Recording how an attempt ended, without ever guessing and without dropping an answer."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from agentdesk.client.endings import Ending
from agentdesk.executors import outcome
from agentdesk.executors.outcome import Outcome
from agentdesk.runtime import leases
from agentdesk.runtime.gate import recovery
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from traces import payloads
from traces.actors import SYSTEM, Actor
from traces.lifecycle import calls
from traces.lifecycle.work import Work, locked
from traces.messages import Failure
from traces.models import Call
from traces.text import clip
from traces.vocabulary import UNCLAIMED, CallStatus, ErrorType, Risk

logger = logging.getLogger(__name__)
Next = TypeVar("Next")
_AFTER_OUTAGE_S = 0.5


def record_patiently(
    settings: Settings, claimed: Call, answer: Outcome, then: Callable[[Work], Next] | None
) -> Next | None:
    """Record the answer, which exists nowhere else, however long the database is away.

    `then` is called in the same transaction, and its result is returned.
    """
    written: tuple[datetime, datetime] | None = None
    warned = False
    while True:
        try:
            with locked(claimed.run_id) as work:
                # A commit can land although the connection breaks before it says so.
                if written and work.run.steps.filter(call=claimed, at__range=written).exists():
                    return None
                began = timezone.now()
                record(work, settings, claimed, answer)
                written = (began, timezone.now())
                return then(work) if then else None
        except (OperationalError, InterfaceError) as error:
            if not warned:
                logger.warning("The answer of %s waits for the database: %s", claimed.id, error)
            warned = True
            connection.close()
            time.sleep(_AFTER_OUTAGE_S)
        except Exception:
            if then is None:
                raise
            logger.exception("The answer of %s is recorded without what follows it", claimed.id)
            then = None


def record(
    work: Work, settings: Settings, claimed: Call, answer: Outcome, actor: Actor = SYSTEM
) -> None:
    """Conclude the attempt with its answer, or keep it as a late one if the call has moved on."""
    call = work.call(claimed.id)
    is_latest = call.attempts == claimed.attempts
    if is_latest and call.status == CallStatus.RUNNING:
        _conclude(work, settings, call, answer, actor)
    elif not answer.answered:
        return
    elif is_latest and (call.unsettled or call.status == CallStatus.APPROVED):
        # The attempt was given up for lost, but nobody has acted on that, and no retry has begun.
        call.in_doubt = call.attempts > 1 and call.risk != Risk.L1
        _conclude(work, settings, call, answer, actor)
    else:
        _record_late(work, call, answer, actor)


def take_over(settings: Settings, seen: Call) -> None:
    """Conclude an attempt whose lease has lapsed."""
    if leases.is_held(seen):  # The lease lapsed in an outage, but this worker is still at it.
        return
    with locked(seen.run_id) as work:
        if call := work.unchanged(seen):
            message = "The worker went silent while the tool was running."
            silence = outcome.unanswered(message, ErrorType.WORKER_LOST)
            unreported = outcome.unanswered("Its caller claimed it, and reported nothing in time.")
            _conclude(work, settings, call, unreported if call.by_caller else silence, SYSTEM)


def _conclude(work: Work, settings: Settings, call: Call, answer: Outcome, actor: Actor) -> None:
    if not answer.failure:
        # Only a success settles earlier attempts, since a refusal may be their doing.
        call.in_doubt = call.broke_midway = False
        calls.finish(work, call, answer.result, actor=actor, since=call.started_at)
        return
    if call.risk != Risk.L1:
        call.in_doubt |= not answer.answered
        call.broke_midway |= answer.ending == Ending.BROKE
    if not (answer.passing and recovery.retry(work, settings, call, answer.failure)):
        call.faulted = answer.faulted
        recovery.fail(work, settings, call, answer.failure, actor=actor, since=call.started_at)


def _record_late(work: Work, call: Call, answer: Outcome, actor: Actor) -> None:
    """Keep a late answer, and cancel a second try that has not begun."""
    calls.answer_late(work, call, answer.value, actor=actor)
    for retry in work.open_calls:
        if retry.follows_id == call.id and retry.status in UNCLAIMED:
            said = answer.failure.message if answer.failure else payloads.as_text(answer.result)
            ended = f"the first attempt {calls.status_of(answer.value)} after all"
            failure = Failure(
                ErrorType.CANCELLED, f"Not run again, since {ended}: {clip(said, 2000)}"
            )
            retry.follows = call  # The stored row would still say that its outcome is unknown.
            approvals.call_off(work, retry, CallStatus.CANCELLED, failure)
