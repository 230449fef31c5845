"""Recording a model's reply: its calls are admitted, its answer ends the run, or it is refused."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from agentdesk.config import Agent
from agentdesk.providers.errors import ModelError
from agentdesk.runtime import leases, limits
from agentdesk.runtime.gate import admission, rehearsal
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals.arguments import schemas
from traces import payloads, steps
from traces.actors import SYSTEM
from traces.audit.events import Event
from traces.lifecycle import runs
from traces.lifecycle.work import Work
from traces.messages import Reply
from traces.models import Call, Step
from traces.recording import Recording
from traces.replay import lineage
from traces.text import clip, one_line
from traces.vocabulary import StepKind, StopReason

MAX_CALLS_PER_TURN = 128
MAX_CORRECTIONS = 2
MAX_RETRY_AFTER_S = 600


@dataclass(frozen=True)
class Heard:
    """A reply, with all that had to be found out about it before the run is locked."""

    reply: Reply
    took: timedelta
    flaw: str
    vetted: list[Vetted]  # A dry replay's calls are not vetted, since that would reach outside.
    origin: Recording | None  # A replay gets its results and later messages from here.


def flaw_of(reply: Reply, agent: Agent) -> str:
    """Why nothing in the reply may be acted on, or "" if it is sound."""
    turn = reply.turn
    if reply.flaw:
        return reply.flaw
    if turn.calls and reply.input_tokens is None and (agent.max_tokens or agent.max_cost):
        return "The provider reports no usage, so the agent's budget cannot be kept."
    if len(turn.calls) > MAX_CALLS_PER_TURN:
        return f"The reply has more than {MAX_CALLS_PER_TURN} tool calls."
    return "" if turn.calls or turn.text.strip() or reply.paused else "The reply is empty."


def record(work: Work, settings: Settings, heard: Heard) -> list[tuple[Call, Vetted]]:
    """Returns the calls that went through admission."""
    run, reply, proposed = work.run, heard.reply, heard.reply.turn.calls
    agent, since = settings.config.agent(run.agent), timezone.now() - heard.took
    cost = settings.config.models[run.model].cost(reply.input_tokens, reply.output_tokens)
    run.turns, run.model_failures = run.turns + 1, 0
    run.input_tokens += reply.input_tokens or 0
    run.output_tokens += reply.output_tokens or 0
    run.cost = run.cost if cost is None else (run.cost or 0) + cost

    spent = limits.before_calls(run, agent, len(proposed)) if proposed else None
    if stop := (StopReason.BAD_REPLY, heard.flaw) if heard.flaw else spent:
        parts = [reply.turn.text, *(f"{call.name}({call.arguments})" for call in proposed)]
        received = clip(settings.redact("\n".join(filter(None, parts))), 20_000)
        runs.fail(work, stop[0], f"{stop[1]} Nothing in this reply was run.", since, received)
        return []

    content = steps.ModelTurn(
        **vars(reply.turn),
        cost=cost,
        model=one_line(reply.model),
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
    )
    turn = work.add_step(content, since=since)
    if reply.paused and not proposed:
        work.log(Event.RUN_RETRIED, step=turn)
    elif not proposed:
        _answer(work, agent, turn, heard.origin)
    elif heard.origin and not run.is_real:
        _rehearse(work, settings, heard.origin, turn)
    return [
        (admission.admit(work, settings, turn, slot, vetted), vetted)
        for slot, vetted in enumerate(heard.vetted)
    ]


def record_error(work: Work, settings: Settings, error: Exception) -> None:
    """There is no reply. The model is asked again later if its fault may pass."""
    if not isinstance(error, ModelError):
        message = f"The desk itself failed ({type(error).__name__}). Its log has the details."
        runs.fail(work, StopReason.INTERNAL_ERROR, message)
        return
    run, message = work.run, settings.redact(str(error))
    run.model_failures += 1
    if not error.passing or run.model_failures > settings.config.models[run.model].retries:
        runs.fail(work, StopReason.MODEL_ERROR, message)
        return
    delay_s = min(max(leases.backoff_s(run.model_failures), error.retry_after_s), MAX_RETRY_AFTER_S)
    fault = steps.Fault(StopReason.MODEL_ERROR, message)
    work.record(Event.RUN_RETRIED, steps.Error(error=fault, retry_in_s=delay_s))
    run.due_at = timezone.now() + timedelta(seconds=delay_s)


def _answer(work: Work, agent: Agent, turn: Step, origin: Recording | None) -> None:
    run = work.run
    if misfit := _misfit(turn.holding(steps.ModelTurn).text, agent):
        work.log(Event.RUN_RETRIED, step=turn)
        _ask_for_another_answer(work, f"The answer does not fit its schema: {misfit}")
        return
    runs.complete(work, turn)
    if origin and (text := lineage.next_message(origin, run.round)) is not None:
        if run.is_real and run.origin:  # The message may have been written since the replay began.
            run.requesters = list(dict.fromkeys(run.requesters + run.origin.requesters))
            run.requester_tokens = list({*run.requester_tokens, *run.origin.requester_tokens})
        runs.add_message(work, text, actor=SYSTEM)


def _misfit(answer: str, agent: Agent) -> str:
    if agent.answer_schema is None:
        return ""
    try:
        value = payloads.loads_strictly(answer)
    except ValueError as error:
        return f"it is not JSON: {error}"
    return "; ".join(schemas.compiled(agent.answer_schema).violations(value, "the answer"))


def _ask_for_another_answer(work: Work, message: str) -> None:
    """Each correction so far has added two steps: the answer, and the error."""
    after = work.run.step_count - 1 - 2 * MAX_CORRECTIONS
    errors = work.run.steps.filter(kind=StepKind.ERROR, position__gt=after)
    if sum(bool(step.holding(steps.Error).tell) for step in errors) >= MAX_CORRECTIONS:
        runs.fail(work, StopReason.BAD_ANSWER, message)
        return
    tell = f"{message}\nAnswer again, with nothing but JSON that fits."
    fault = steps.Fault(StopReason.BAD_ANSWER, message)
    work.record(Event.RUN_RETRIED, steps.Error(error=fault, tell=tell))


def _rehearse(work: Work, settings: Settings, origin: Recording, turn: Step) -> None:
    proposed = turn.holding(steps.ModelTurn).calls
    found = [rehearsal.admit(work, settings.config, origin, turn, n) for n in range(len(proposed))]
    if not all(found):
        tool = one_line(proposed[found.index(False)].name)
        message = f"The model called {tool} in a way that the recording has no result for."
        runs.fail(work, StopReason.DIVERGED, message)
