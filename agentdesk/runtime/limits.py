"""Why a run may not go on: a budget is spent, or its model is going round in circles."""

from collections import Counter

from agentdesk.config import Agent
from traces import payloads
from traces.expressions import unindexed
from traces.lifecycle.work import Work
from traces.models import Run
from traces.text import count
from traces.vocabulary import CallStatus, ErrorType, Mode, StopReason

MAX_TAKEOVERS = 3
MAX_REPEATED_REJECTIONS = 3
MAX_REPEATED_FAILURES = 5
_RECENT_CALLS = 20
_FAILURES = (CallStatus.FAILED, CallStatus.INVALID, CallStatus.DENIED)

Stop = tuple[StopReason, str]


def before_turn(work: Work, agent: Agent) -> Stop | None:
    run = work.run
    if run.takeovers >= MAX_TAKEOVERS:
        return StopReason.WORKER_LOST, f"{MAX_TAKEOVERS} workers in a row were lost on this turn."
    if run.recoveries > agent.max_recoveries:
        return (
            StopReason.MAX_RECOVERIES,
            f"Tools went on failing past max_recoveries ({agent.max_recoveries}).",
        )
    if stop := _circling(work):
        return stop
    if run.turns >= run.max_steps:
        limit = count(run.max_steps, "turn")
        return StopReason.MAX_STEPS, f"The model gave no answer within max_steps ({limit})."
    return before_calls(run, agent, 0)


def before_calls(run: Run, agent: Agent, calls: int) -> Stop | None:
    """Name the budget that forbids so many more `calls`, or with none, the next turn.

    A spent budget stops calls too, since the model could no longer be told how they went.
    """
    if calls and agent.max_calls is not None and run.call_count + calls > agent.max_calls:
        return StopReason.MAX_CALLS, f"The model wanted more than max_calls ({agent.max_calls:,})."
    if calls and agent.max_cost and run.unpriced:
        return StopReason.MAX_COST, "The cost of a reply is not known, so max_cost cannot be kept."
    # An external run's tokens are only what its spans report, and those decide nothing.
    tokens = 0 if run.mode == Mode.EXTERNAL else run.input_tokens + run.output_tokens
    for reason, key, used in (
        (StopReason.MAX_TOKENS, "max_tokens", tokens),
        (StopReason.MAX_COST, "max_cost", run.cost or 0),
        (StopReason.MAX_ACTIVE_TIME, "max_active_s", run.active_ms / 1000),
    ):
        if (limit := getattr(agent, key)) and used >= limit:
            return reason, f"The run has used {used:,.10g}, and {key} is {limit:,.10g}."
    return None


def _circling(work: Work) -> Stop | None:
    """Stop a model that keeps repeating a rejected or failing call since the user last wrote."""
    run = work.run
    if run.turns < 2 or run.call_count < MAX_REPEATED_REJECTIONS:
        return None
    work.flush()
    recent = run.calls.own().filter(round=run.round, number__gt=run.call_count - _RECENT_CALLS)
    own = recent.alias(took_over_from=unindexed("follows")).filter(took_over_from=None)
    columns = ("tool", "arguments", "status", "error_type", "successor__status")
    rejections, failures = 0, Counter[str]()
    for tool, arguments, status, error, then in own.order_by("number").values_list(*columns):
        same = payloads.dumps([tool, arguments])
        rejections += error == ErrorType.ALREADY_REJECTED
        failures[same] = failures[same] + 1 if (then or status) in _FAILURES else 0
    if rejections >= MAX_REPEATED_REJECTIONS:
        return StopReason.REJECTION_LOOP, "The model kept proposing a call that was rejected."
    if max(failures.values(), default=0) >= MAX_REPEATED_FAILURES:
        return (
            StopReason.FAILURE_LOOP,
            f"The model made one failing call {MAX_REPEATED_FAILURES} times.",
        )
    return None
