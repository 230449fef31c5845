"""Recording a model's reply: its calls are admitted, its answer ends the run, or it is refused."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.utils import timezone

from agentdesk.config import Agent
from agentdesk.providers.errors import ModelError, Trouble
from agentdesk.runtime import limits, outages, spending
from agentdesk.runtime.gate import admission, rehearsal, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals.arguments import schemas
from traces import payloads, steps
from traces.actors import SYSTEM
from traces.audit.events import Event
from traces.formats import flaws
from traces.lifecycle import runs
from traces.lifecycle.work import Work
from traces.messages import Flaw, Reply
from traces.models import Call, Step
from traces.payloads import Json, JsonObject
from traces.recording import UNRECORDED, Recording
from traces.replay import lineage
from traces.text import clip, one_line
from traces.vocabulary import StepKind, StopReason

MAX_CALLS_PER_TURN = 128
MAX_CORRECTIONS = 2
_CANNOT_FIT = (
    "The request was refused as too long, and nothing more can be left out: the prompt, the tools, "
    "the user's messages and the list of writes always stay."
)


@dataclass(frozen=True)
class Heard:
    """A reply, with all that had to be found out about it before the run is locked."""

    reply: Reply
    took: timedelta
    cost: float | None
    room: int  # If the model's window is full, later requests keep to this many tokens.
    vetted: list[Vetted]  # A dry replay's calls are not vetted, since that would reach outside.
    played: dict[int, rehearsal.Played]  # A dry replay's calls end like this, by slot.
    origin: Recording | None  # A replay gets its later messages from here.


def flaw_of(reply: Reply, cost: float | None, agent: Agent) -> Flaw | None:
    """The provider's own flaw, or else the desk's reason not to act on the reply's calls."""
    if reply.flaw or not reply.turn.calls:
        return reply.flaw
    is_metered = agent.max_tokens or agent.max_cost or agent.max_cost_per_day
    if is_metered and reply.usage.input_tokens is None:
        return Flaw("The provider reports no usage, so the agent's budget cannot be kept.")
    if (agent.max_cost or agent.max_cost_per_day) and cost is None:
        return Flaw("The model's prices are not known, so the agent's budget cannot be kept.")
    if len(reply.turn.calls) > MAX_CALLS_PER_TURN:
        return Flaw(f"The reply has more than {MAX_CALLS_PER_TURN} tool calls.")
    return None


def record(work: Work, settings: Settings, heard: Heard) -> list[tuple[Call, Vetted]]:
    """Record the reply and act on it. Returns its calls that went through admission."""
    run, reply, proposed = work.run, heard.reply, heard.reply.turn.calls
    agent, since = settings.config.agent(run.agent), timezone.now() - heard.took
    run.model_failures, run.stalled_at, run.room = 0, None, heard.room or run.room
    if not reply.flaw or reply.usage.input_tokens is not None:  # An error is not billed.
        spending.add(run, reply.usage, heard.cost)
    metered: JsonObject = vars(reply.usage) | {"cost": heard.cost}

    spent = limits.before_calls(run, agent, len(proposed)) if proposed else None
    if reply.flaw or spent:
        parts = [reply.turn.text, *(f"{call.name}({call.arguments})" for call in proposed)]
        received = clip(settings.redact("\n".join(filter(None, parts))), 20_000)
        about: JsonObject = metered | {"received": received or None, "since": since}
        if reply.flaw:
            _refuse(work, settings, reply.flaw, heard.room, about)
        elif spent:
            runs.fail(work, spent[0], f"{spent[1]} Nothing in this reply was run.", **about)
        return []

    run.turns += 1
    content = steps.ModelTurn(
        **vars(reply.turn), **metered, model=one_line(reply.model), wire=reply.wire
    )
    turn = work.add_step(content, since=since)
    if reply.paused and not proposed:
        work.log(Event.RUN_RETRIED, step=turn)
    elif not proposed:
        _answer(work, agent, turn)
    else:
        run.corrections = 0
        if not run.is_real:
            _rehearse(work, settings, heard.played, turn)
    admitted = [
        (admission.admit(work, settings, turn, slot, vetted), vetted)
        for slot, vetted in enumerate(heard.vetted)
    ]
    if heard.origin and run.follows_origin and (run.answer or (proposed and not run.ended_at)):
        _follow(work, heard.origin)
    return admitted


def record_error(work: Work, settings: Settings, error: Exception, began: datetime) -> None:
    """Fail the run, or wait out an outage, after a request sent at `began` got no reply."""
    if not isinstance(error, ModelError):
        message = f"The desk itself failed ({type(error).__name__}). Its log has the details."
        runs.fail(work, StopReason.INTERNAL_ERROR, message)
    elif error.trouble == Trouble.OUTAGE:
        model = settings.config.models[work.run.model]
        outages.met(work, model, error, settings.redact(str(error)), began)
    else:
        runs.fail(work, StopReason.MODEL_ERROR, settings.redact(str(error)))


def _refuse(work: Work, settings: Settings, flaw: Flaw, room: int, about: JsonObject) -> None:
    """The reply does not become a turn, so the model never sees it again."""
    message = settings.redact(flaw.message)
    if not flaw.is_overflow:
        _ask_again(work, StopReason.BAD_REPLY, replace(flaw, message=message), **about)
    elif room:
        since, fault = about.pop("since"), steps.Fault(StopReason.MODEL_ERROR, message)
        work.record(Event.RUN_RETRIED, steps.Error(error=fault, retry_in_s=0, **about), since=since)
    else:
        runs.fail(work, StopReason.MODEL_ERROR, f"{_CANNOT_FIT} {message}", **about)


def _ask_again(
    work: Work, reason: StopReason, flaw: Flaw, since: datetime | None = None, **about: Json
) -> None:
    if not flaw.correction or work.run.corrections >= MAX_CORRECTIONS:
        nothing_ran = " Nothing in this reply was run." if reason == StopReason.BAD_REPLY else ""
        runs.fail(work, reason, flaw.message + nothing_ran, since, **about)
        return
    work.run.corrections += 1
    error = steps.Error(error=steps.Fault(reason, flaw.message), tell=flaw.correction, **about)
    work.record(Event.RUN_RETRIED, error, since=since)


def _answer(work: Work, agent: Agent, turn: Step) -> None:
    if misfit := _misfit(turn.holding(steps.ModelTurn).text, agent):
        work.log(Event.RUN_RETRIED, step=turn)
        message = f"The answer does not fit its schema: {misfit}"
        _ask_again(work, StopReason.BAD_ANSWER, Flaw(message, f"{message}\n{flaws.ANSWER_AGAIN}"))
        return
    runs.complete(work, turn)


def _follow(work: Work, origin: Recording) -> None:
    """Send a replay its origin's next messages, once it has answered or has come just as far."""
    run, turns = work.run, None
    if not run.answer:
        work.flush()
        said = run.steps.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN]).order_by("-position")
        turns = list(said.values_list("kind", flat=True)).index(StepKind.MESSAGE)
    for text in lineage.next_messages(origin, run.round, turns):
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


def _rehearse(
    work: Work, settings: Settings, played: dict[int, rehearsal.Played], turn: Step
) -> None:
    for slot, call in enumerate(turn.holding(steps.ModelTurn).calls):
        if slot in played:
            rehearsal.admit(work, turn, slot, played[slot])
        else:  # This reads the replay's own results.
            vetted = vetting.vet(settings, work.run, call.name, call.arguments)
            admission.admit(work, settings, turn, slot, vetted)
    if stray := next((each for each in played.values() if each.outcome is UNRECORDED), None):
        tool = one_line(stray.call.tool)
        message = f"The model called {tool} in a way that the recording has no result for."
        if stray.sandbox_fault:
            message += f" Its sandbox did not answer. {stray.sandbox_fault}"
        runs.fail(work, StopReason.DIVERGED, message)
