"""What follows a failure: a retry, a fallback, a hint to switch tools, or a request for help.

Each of these rungs is a step of the run. None lets anything run: a fallback is a new call.
"""

from datetime import datetime

from agentdesk.runtime import leases
from agentdesk.runtime.gate import offers, vetting
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals.policy import Quorum, Ruling
from traces import payloads, steps
from traces.actors import Actor
from traces.audit.events import Event
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Failure
from traces.models import Call
from traces.payloads import Json
from traces.text import clip, count
from traces.vocabulary import HELP_TOOL, ErrorType, Mode, Risk

_READ_RETRIES_AFTER_LOST_WORKER = 2
_HELP_RUNG = "escalate"  # Steps and audit records have this name for asking people for help.


def retry(work: Work, settings: Settings, call: Call, failure: Failure) -> bool:
    """Try the call again after a passing fault, or return False if that is not allowed."""
    tool = settings.config.tools.get(call.tool)
    if tool is None or call.by_caller or not (call.risk == Risk.L1 or tool.idempotent):
        return False
    our_fault = failure.type == ErrorType.WORKER_LOST and call.risk == Risk.L1
    allowed = max(tool.retries, _READ_RETRIES_AFTER_LOST_WORKER if our_fault else 0)
    if call.attempts > allowed or not _count_rung(work, settings):
        return False
    calls.retry(work, call, failure, leases.backoff_s(call.attempts))
    return True


def fail(
    work: Work,
    settings: Settings,
    call: Call,
    failure: Failure,
    *,
    actor: Actor,
    since: datetime | None = None,
) -> None:
    """End a call as failed, and take the next rung. A call that is in doubt becomes unknown."""
    if call.in_doubt:
        calls.doubt(work, call, failure, actor=actor, since=since)
        return
    fallback = _next_fallback(work, settings, call)
    has_rung = fallback or (call.faulted and work.run.mode == Mode.LIVE)
    if not has_rung or not _count_rung(work, settings):
        calls.finish(work, call, failure, actor=actor, since=since)
        return
    failed = f"{call.tool} failed ({clip(failure.message, 300)})"
    if fallback:
        rung, text = "fallback", f"{failed}, so {fallback} was tried instead."
    elif _is_stuck(settings, call):
        rung, text = _HELP_RUNG, f"{failed}, so a person was asked for help."
    else:
        rung, text = "switch", _remaining_tools(settings, call)
        call.recovery = [*call.recovery, text]
    calls.finish(work, call, failure, actor=actor, since=since)
    work.record(Event.CALL_RECOVERING, steps.Recovery(rung=rung, text=text), call=call, rung=rung)
    if fallback:
        _fall_back(work, settings, call, fallback, text)
    elif rung == _HELP_RUNG:
        _ask_for_help(work, settings, call, failure, text)


def _count_rung(work: Work, settings: Settings) -> bool:
    """Count one more rung, and return whether it may be taken.

    The first rung past `max_recoveries` is counted too, which stops the run before its next turn.
    """
    run = work.run
    run.recoveries += 1
    return not run.ended_at and run.recoveries <= settings.config.agent(run.agent).max_recoveries


def _next_fallback(work: Work, settings: Settings, call: Call) -> str:
    """Only the list of the tool that the model chose counts, so fallbacks never go in a circle."""
    max_calls = settings.config.agent(work.run.agent).max_calls
    if max_calls is not None and work.run.call_count >= max_calls:
        return ""
    in_slot = Call.objects.filter(turn=call.turn_id, slot=call.slot).order_by("number")
    tried = list(in_slot.values_list("tool", flat=True))
    chosen = settings.config.tools.get(tried[0])
    return next((name for name in (chosen.fallback if chosen else ()) if name not in tried), "")


def _fall_back(work: Work, settings: Settings, failed: Call, name: str, note: str) -> None:
    """Propose the fallback. A worker vets it later, as a check or a preview may hold no lock."""
    offered, text = offers.offered_to(settings.config, work.run), payloads.dumps(failed.arguments)
    read = vetting.read(offered, name, text, repair=failed.edited_arguments is None)
    columns = read.columns | {"cwd": failed.cwd}
    work.make_due(_propose_successor(work, failed, name, note, **columns))


def _is_stuck(settings: Settings, call: Call) -> bool:
    """Whether enough turns have each met a new fault since a person was last heard."""
    limit = settings.config.agent(call.run.agent).escalate_after
    of_round = call.run.calls.own().filter(round=call.run.round).order_by("number")
    asked = of_round.filter(tool=HELP_TOOL, follows__isnull=False).last()
    earlier = of_round.filter(faulted=True, successor=None, turn__gt=asked.turn_id if asked else 0)
    turns: dict[str, int] = {}
    for each in (*earlier.exclude(pk=call.pk), call):
        turns.setdefault(payloads.dumps([each.tool, each.arguments]), each.turn_id)
    return 0 < limit <= len(set(turns.values()))


def _remaining_tools(settings: Settings, call: Call) -> str:
    run = call.run
    faulted = run.calls.filter(round=run.round, faulted=True).values_list("tool", flat=True)
    broken = {call.tool, *faulted}
    others = [name for name in offers.offered_to(settings.config, run) if name not in broken]
    tried = f"{call.tool} failed after {count(call.attempts, 'attempt')}."
    return f"{tried} Other tools that remain: {clip(', '.join(others), 2000) or 'none'}."


def _ask_for_help(
    work: Work, settings: Settings, failed: Call, failure: Failure, note: str
) -> None:
    error = steps.Fault.of(failure).message
    about = {"tool": failed.tool, "arguments": failed.arguments, "error": error}
    call = _propose_successor(work, failed, HELP_TOOL, note, arguments=about)
    why = ("The run's tools keep failing, and it has no retry or fallback left.",)
    ruling = Ruling(Risk.L1, why, quorums=(Quorum(),))
    approvals.ask(work, call, steps.Asking(arguments=about, settings=settings.hash), ruling)


def _propose_successor(work: Work, failed: Call, tool: str, note: str, **fields: Json) -> Call:
    """The model will hear this call's result, with the notes, instead of the failed one's."""
    fields |= {"follows": failed, "recovery": [*failed.recovery, note]}
    return calls.propose(work, failed.turn, failed.slot, tool, **fields)
