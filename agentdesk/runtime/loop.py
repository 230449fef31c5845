"""An agent's loop: ask the model, put what it proposes through the gate, and go round again.

A thread goes on with one run for as long as it can do so at once. It claims a turn's lone read in
the transaction that records the turn, and leases the next turn in the one that records the last
result. Whatever else falls due is queued, and nothing here waits for a person.
"""

import logging
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.db import DatabaseError
from django.utils import timezone

from agentdesk import logs, providers
from agentdesk.providers import prices
from agentdesk.providers.errors import ModelError, Trouble
from agentdesk.runtime import (
    capacity,
    drafts,
    in_force,
    leases,
    limits,
    outages,
    prompts,
    replies,
    spending,
)
from agentdesk.runtime.capacity import APPROVED_CALLS, CALLS, TURNS
from agentdesk.runtime.gate import execution, rehearsal, vetting
from agentdesk.runtime.gate.claim import claim
from agentdesk.runtime.gate.execution import Attempt
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from agentdesk.runtime.outages import Way
from approvals import halts
from traces.lifecycle import runs
from traces.lifecycle.work import Work, locked
from traces.models import Run, statements
from traces.replay import archive
from traces.vocabulary import Mode, Risk, StopReason

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Turn:
    """A run whose next turn this thread has leased."""

    settings: Settings
    run: Run
    way: Way
    began: datetime = field(default_factory=timezone.now)


def advance(run_id: str) -> None:
    """Take the run's next turn if one is due. This is safe to do any number of times, anywhere."""
    with capacity.given_back_after(TURNS), suppress(Run.DoesNotExist):
        # In a crowd most runs must wait, and finding that out should not take their locks.
        if len(TURNS) < capacity.PLACES // 2 or _finds_a_place(run_id):
            with locked(run_id) as work:
                turn = _lease(work)
            _go_round(turn)


def execute(call_id: str) -> None:
    """Do whatever is due for the call, and go on with its run if no other call is open."""
    with capacity.given_back_after(TURNS):
        with capacity.given_back_after(CALLS, APPROVED_CALLS), ExitStack() as cleanup:
            attempt = execution.begin(call_id, cleanup)
            turn = execution.run_and_record(attempt, then=_lease_next) if attempt else None
        _go_round(turn)


def _finds_a_place(run_id: str) -> bool:
    return any(map(capacity.take_for_turn, statements.select(Run, id=run_id)))


def _go_round(turn: _Turn | None) -> None:
    while turn:
        logs.about(run=turn.run.id)
        with capacity.given_back_after(CALLS), ExitStack() as cleanup:
            with capacity.given_back_after(TURNS), leases.holding(turn.run):
                attempt = _take_turn(turn, cleanup)
            turn = execution.run_and_record(attempt, then=_lease_next) if attempt else None


def _lease_next(work: Work) -> _Turn | None:
    work.follow_calls()
    return _lease(work)


def _lease(work: Work) -> _Turn | None:
    """Take the lease on the turn that is due, unless the run has to wait or to end."""
    run = work.run
    is_due = run.due_at and run.due_at <= timezone.now()
    if not is_due or not capacity.take_for_turn(run) or halts.covering(run.agent):
        return None
    if run.mode == Mode.EXTERNAL:
        runs.complete_idle(work)
        return None
    settings = in_force.current()
    runs.deliver_queued(work)
    run.takeovers += run.leased  # A run that is due while it is leased has lost its worker.
    if stop := limits.before_turn(work, settings.config.agent(run.agent)):
        runs.fail(work, *stop)
        return None
    if (model := settings.config.models.get(run.model)) is None:
        message = f"The settings no longer have [models.{run.model}]."
        runs.fail(work, StopReason.MODEL_ERROR, message)
        return None
    if spending.pause_if_spent(work, settings) or (way := outages.way_for(work, model)) == Way.SHUT:
        return None
    runs.begin_turn(work, leases.lapse_time(settings))
    return _Turn(settings, run, way)


def _take_turn(turn: _Turn, cleanup: ExitStack) -> Attempt | None:
    """Ask the model and record its reply. Returns the turn's lone read, if that was claimed.

    No lock is held while the model is asked. If another worker has taken over, nothing is written.
    """
    settings, run = turn.settings, turn.run
    heard: replies.Heard | Exception
    try:
        heard = _ask_model(settings, run)
    except DatabaseError:
        raise  # The lease lapses, and the turn is taken again.
    except Exception as error:
        if not isinstance(error, ModelError):
            logger.exception("Could not take a turn of %s", run.id)
        heard = error
    is_away = isinstance(heard, ModelError) and heard.trouble == Trouble.OUTAGE
    if turn.way == Way.TRIAL and not is_away:
        outages.end(settings.config, settings.config.models[run.model], turn.began)
    executor = None
    read = _lone_read(heard.vetted) if isinstance(heard, replies.Heard) else None
    if read and CALLS.take(read.name, run.id):
        with suppress(OSError):  # The read is then queued like any other call.
            executor = cleanup.enter_context(execution.executor_for(settings, read, run.id))

    with locked(run.id) as work:
        if not work.run.leased or work.run.epoch != run.epoch:
            return None
        runs.end_turn(work)
        if isinstance(heard, Exception):
            replies.record_error(work, settings, heard, turn.began)
            return None
        for call, vetted in replies.record(work, settings, heard):
            if executor and not capacity.closed.is_set() and claim(work, settings, call, vetted):
                return Attempt(settings, call, executor)
    return None


def _ask_model(settings: Settings, run: Run) -> replies.Heard:
    model, agent = settings.config.models[run.model], settings.config.agent(run.agent)
    prompt, wants_json = prompts.for_next_turn(run, agent, model), agent.answer_schema is not None
    leases.release_connection()
    asked_at = timezone.now()
    with drafts.writing(run) as on_text:
        reply = providers.complete(model, prompt.conversation, on_text, wants_json=wants_json)
    took, cost = timezone.now() - asked_at, prices.cost(model, reply.usage, reply.model)
    turn = replace(reply.turn, sent=prompt.sent)
    reply = replace(reply, turn=turn, flaw=replies.flaw_of(reply, cost, agent))
    proposed = turn.calls if run.is_real and not reply.flaw else ()
    vetted = [vetting.vet(settings, run, call.name, call.arguments) for call in proposed]
    origin = archive.load_one(run.origin_id) if run.follows_origin and run.origin_id else None
    is_rehearsed = run.mode == Mode.DRY and turn.calls and not reply.flaw
    played = {}
    if origin and is_rehearsed:
        played = rehearsal.play_turn(settings, run, origin, turn.calls)
    room = prompts.room_after(prompt, reply, run, model)
    return replies.Heard(reply, took, cost, room, vetted, played, origin)


def _lone_read(calls: list[Vetted]) -> Vetted | None:
    """The turn's only call, if it is a read that this thread can run at once.

    It cannot run a call to an MCP server, which must go to the worker that has the run's session.
    """
    tool = calls[0].tool if len(calls) == 1 and not calls[0].failure else None
    return calls[0] if tool and tool.risk == Risk.L1 and (tool.python or tool.endpoint) else None
