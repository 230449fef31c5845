"""One turn of an agent's loop: ask the model, and put what it proposes through the gate.

Nothing here waits for a tool or a person. When the turn's last call ends, the run falls due
again. Every write is fenced by the lease's epoch, so a worker that lost the run adds nothing.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from django.db import DatabaseError
from django.utils import timezone

from agentdesk import providers
from agentdesk.config import Agent
from agentdesk.providers.errors import ModelError
from agentdesk.runtime import in_force, leases, limits
from agentdesk.runtime.gate import admission, rehearsal, vetting
from agentdesk.runtime.in_force import Settings
from approvals import halts
from approvals.arguments import schemas
from traces import history, lifecycle, payloads
from traces.actors import SYSTEM
from traces.audit import log
from traces.audit.events import Event
from traces.messages import ProposedCall, Reply
from traces.models import Run, Step
from traces.payloads import Json, JsonObject
from traces.prepared import Prepared
from traces.recording import Recording
from traces.replay import archive, lineage
from traces.text import clip, one_line
from traces.vocabulary import Mode, RunStatus, StepKind, StopReason

logger = logging.getLogger(__name__)

MAX_CALLS_PER_TURN = 128
MAX_CORRECTIONS = 2
MAX_RETRY_AFTER_S = 600
_DRAFT_EVERY_S, _DRAFT_LENGTH = 0.3, 20_000
_due = Prepared(
    lambda id, now: halts.free_runs(Run.objects.filter(pk=id, due_at__lte=now)).values_list("id")
)


def advance(run_id: str) -> None:
    """Take the run's next turn if one is due. Safe to run any number of times, anywhere."""
    if not _due(run_id, timezone.now()):
        return
    settings = in_force.current()
    run = _take_lease(settings, run_id)
    if run is None:
        return
    with leases.holding(Run, pk=run.pk, leased=True, epoch=run.epoch):
        write: Callable[[Run], None]
        try:
            write = _think(settings, run)
        except DatabaseError:
            raise  # the lease lapses, and the turn is taken again
        except ModelError as error:
            write = partial(_record_model_error, settings, error)
        except Exception as error:
            logger.exception("Could not take a turn of %s", run_id)
            message = f"The desk itself failed ({type(error).__name__}). Its log has the details."
            write = partial(_fail, reason=StopReason.INTERNAL_ERROR, message=message)
        with lifecycle.locked(run_id) as current:
            if current.leased and current.epoch == run.epoch:
                current.leased, current.due_at, current.takeovers = False, None, 0
                current.draft = ""
                write(current)


def _take_lease(settings: Settings, run_id: str) -> Run | None:
    with lifecycle.locked(run_id) as run:
        if run.due_at is None or run.due_at > timezone.now():
            return None
        if run.mode == Mode.EXTERNAL:
            log.append(Event.RUN_IDLED, actor=SYSTEM, run=run)
            lifecycle.end_run(run, RunStatus.COMPLETED, StopReason.IDLE)
            return None
        run.takeovers += run.leased
        if stop := limits.before_turn(run, settings.config.agent(run.agent)):
            _fail(run, *stop)
            return None
        run.status, run.leased, run.epoch = RunStatus.RUNNING, True, run.epoch + 1
        run.due_at = leases.lapse_time(settings)
        return run


def _think(settings: Settings, run: Run) -> Callable[[Run], None]:
    """Do the slow work without a lock, and return what to write once it is taken again."""
    model, agent = settings.config.models.get(run.model), settings.config.agent(run.agent)
    if model is None:
        raise ModelError(f"The settings no longer have [models.{run.model}].")
    # A forced choice holds for a message's first turn alone, or the model could never answer.
    choice = agent.tool_choice if not run.turns or agent.tool_choice == "none" else "auto"
    conversation = replace(
        history.for_next_turn(run), tool_choice=choice, answer_schema=agent.answer_schema
    )
    leases.release_connection()
    asked_at = timezone.now()
    reply = providers.complete(model, conversation, _Draft(run))
    took = timezone.now() - asked_at
    flaw, cost = _flaw(reply, agent), model.cost(reply.input_tokens, reply.output_tokens)
    proposed = () if flaw else reply.turn.calls
    vetted = [vetting.vet(settings, run, c.name, c.arguments) for c in proposed if run.is_real]
    origin = archive.load_one(run.origin_id) if run.follows_origin and run.origin_id else None

    def write(run: Run) -> None:
        since = timezone.now() - took  # so that the duration leaves out the vetting
        run.turns, run.model_failures = run.turns + 1, 0
        run.input_tokens += reply.input_tokens or 0
        run.output_tokens += reply.output_tokens or 0
        run.cost = run.cost if cost is None else (run.cost or 0) + cost
        spent = limits.before_calls(run, agent, len(proposed)) if proposed else None
        if stop := (StopReason.BAD_REPLY, flaw) if flaw else spent:
            received = [reply.turn.text, *(f"{c.name}({c.arguments})" for c in reply.turn.calls)]
            text = clip(settings.redact("\n".join(filter(None, received))), 20_000)
            _fail(run, stop[0], f"{stop[1]} Nothing in this reply was run.", since, received=text)
            return
        turn = lifecycle.add_step(run, StepKind.TURN, _turn_body(reply, cost), since=since)
        for slot, call in enumerate(vetted):
            admission.admit(settings, run, turn, slot, call)
        if origin and not run.is_real:
            _rehearse(settings, run, origin, turn, proposed)
        if proposed:
            return
        if reply.paused or (misfit := _misfit(reply.turn.text, agent)):
            log.append(Event.RUN_RETRIED, actor=SYSTEM, run=run, step=turn)
            if not reply.paused:
                _ask_for_another_answer(run, misfit)
        else:
            _complete(run, turn, origin)

    return write


class _Draft:
    """Shows a reply on the run's page as it is streamed, a few times a second."""

    def __init__(self, run: Run) -> None:
        self._run, self._text, self._shown_at = run, "", 0.0

    def __call__(self, piece: str) -> None:
        self._text = (self._text + piece)[-_DRAFT_LENGTH:]
        if piece and time.monotonic() - self._shown_at > _DRAFT_EVERY_S:
            self._shown_at = time.monotonic()
            mine = Run.objects.filter(pk=self._run.pk, leased=True, epoch=self._run.epoch)
            still_mine = mine.update(draft=self._text)
            leases.release_connection()
            if not still_mine:
                raise ModelError("The run was stopped.")


def _misfit(answer: str, agent: Agent) -> str:
    if agent.answer_schema is None:
        return ""
    try:
        value = payloads.loads_strictly(answer)
    except ValueError as error:
        return f"it is not JSON: {error}"
    return "; ".join(schemas.compiled(agent.answer_schema).violations(value, "the answer"))


def _ask_for_another_answer(run: Run, misfit: str) -> None:
    message = f"The answer does not fit its schema: {misfit}"
    recent = run.steps.filter(position__gt=run.step_count - 1 - 2 * MAX_CORRECTIONS)
    if sum("tell" in step.body for step in recent) >= MAX_CORRECTIONS:
        _fail(run, StopReason.BAD_ANSWER, message)
        return
    error = {"type": StopReason.BAD_ANSWER, "message": message}
    body = {"error": error, "tell": f"{message}\nAnswer again, with nothing but JSON that fits."}
    lifecycle.record(run, Event.RUN_RETRIED, StepKind.ERROR, body, actor=SYSTEM)


def _rehearse(
    settings: Settings, run: Run, origin: Recording, turn: Step, calls: Sequence[ProposedCall]
) -> None:
    found = [
        rehearsal.admit(settings.config, run, origin, turn, *each) for each in enumerate(calls)
    ]
    if not all(found):
        tool = one_line(calls[found.index(False)].name)
        message = f"The model called {tool} in a way that the recording has no result for."
        _fail(run, StopReason.DIVERGED, message)


def _complete(run: Run, turn: Step, origin: Recording | None) -> None:
    log.append(Event.RUN_COMPLETED, actor=SYSTEM, run=run, step=turn)
    run.answer = turn
    lifecycle.end_run(run, RunStatus.COMPLETED, StopReason.ANSWERED)
    if origin and (text := lineage.next_message(origin, run.round)) is not None:
        if run.is_real and run.origin:  # The message may have been written since the replay began.
            run.requesters = list(dict.fromkeys(run.requesters + run.origin.requesters))
            run.requester_tokens = list({*run.requester_tokens, *run.origin.requester_tokens})
        lifecycle.add_message(run, text, actor=SYSTEM)


def _flaw(reply: Reply, agent: Agent) -> str:
    if reply.flaw:
        return reply.flaw
    if reply.turn.calls and reply.input_tokens is None and (agent.max_tokens or agent.max_cost):
        return "The provider reports no usage, so the agent's budget cannot be kept."
    if len(reply.turn.calls) > MAX_CALLS_PER_TURN:
        return f"The reply has more than {MAX_CALLS_PER_TURN} tool calls."
    return (
        "" if reply.turn.calls or reply.turn.text.strip() or reply.paused else "The reply is empty."
    )


def _turn_body(reply: Reply, cost: float | None) -> JsonObject:
    return (
        reply.turn.to_json()
        | ({} if cost is None else {"cost": cost})
        | {
            "model": one_line(reply.model),
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
        }
    )


def _record_model_error(settings: Settings, error: ModelError, run: Run) -> None:
    run.model_failures += 1
    message = settings.redact(str(error))
    if not error.passing or run.model_failures > settings.config.models[run.model].retries:
        _fail(run, StopReason.MODEL_ERROR, message)
        return
    delay_s = min(max(leases.backoff_s(run.model_failures), error.retry_after_s), MAX_RETRY_AFTER_S)
    body = {"error": {"type": StopReason.MODEL_ERROR, "message": message}, "retry_in_s": delay_s}
    lifecycle.record(run, Event.RUN_RETRIED, StepKind.ERROR, body, actor=SYSTEM)
    run.due_at = timezone.now() + timedelta(seconds=delay_s)


def _fail(
    run: Run, reason: StopReason, message: str, since: datetime | None = None, **more: Json
) -> None:
    body = {"error": {"type": reason, "message": message}} | more
    lifecycle.record(
        run, Event.RUN_FAILED, StepKind.ERROR, body, actor=SYSTEM, since=since, stop_reason=reason
    )
    lifecycle.end_run(run, RunStatus.FAILED, reason)
