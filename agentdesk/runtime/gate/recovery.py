"""What follows a failure: retry, fall back, switch, escalate. Each rung is a step of the run.

All of it happens under the run's lock, and none of it lets anything run: a fallback is a new call.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from agentdesk.runtime import leases
from agentdesk.runtime.gate import vetting
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals.actions import Subject
from approvals.policy import Quorum, Ruling
from traces import lifecycle, payloads
from traces.actors import SYSTEM, Actor
from traces.audit.events import Event
from traces.messages import Failure
from traces.models import Call, Run
from traces.payloads import Json
from traces.text import clip, count
from traces.vocabulary import HELP_TOOL, CallStatus, ErrorType, Mode, Risk, StepKind

_READ_RETRIES_AFTER_LOST_WORKER = 2


def retry(settings: Settings, run: Run, call: Call, failure: Failure) -> bool:
    """For a passing fault. False if the call may not be tried again."""
    tool = settings.config.tools.get(call.tool)
    if tool is None or call.by_caller or not (call.risk == Risk.L1 or tool.idempotent):
        return False
    our_fault = failure.type == ErrorType.WORKER_LOST and call.risk == Risk.L1
    allowed = max(tool.retries, _READ_RETRIES_AFTER_LOST_WORKER if our_fault else 0)
    if call.attempts > allowed or not _may_climb(settings, run):
        return False
    delay_s = leases.backoff_s(call.attempts)
    body = {"error": failure.to_json(), "retry_in_s": delay_s}
    lifecycle.record(
        run,
        Event.CALL_RETRIED,
        StepKind.ERROR,
        body,
        actor=SYSTEM,
        call=call,
        since=call.started_at,
        error=failure.type,
    )
    call.status, call.due_at = CallStatus.APPROVED, timezone.now() + timedelta(seconds=delay_s)
    call.save(update_fields=["status", "due_at", "in_doubt", "broke_midway"])
    return True


def fail(
    settings: Settings,
    run: Run,
    call: Call,
    failure: Failure,
    *,
    actor: Actor,
    since: datetime | None = None,
) -> None:
    """End a call as failed, and climb on from there. One that is in doubt becomes unknown."""
    fallback = _next_fallback(settings, run, call)
    has_rung = fallback or (call.faulted and run.mode == Mode.LIVE)
    if call.in_doubt or not has_rung or not _may_climb(settings, run):
        lifecycle.end_call(run, call, CallStatus.FAILED, failure, actor=actor, since=since)
        return
    failed = f"{call.tool} failed ({clip(failure.message, 300)})"
    if fallback:
        rung, text = "fallback", f"{failed}, so {fallback} was tried instead."
    elif _is_stuck(settings, run, call):
        rung, text = "escalate", f"{failed}, so a person was asked for help."
    else:
        rung, text = "switch", _remaining(settings, run, call)
        call.recovery = [*call.recovery, text]
    lifecycle.end_call(run, call, CallStatus.FAILED, failure, actor=actor, since=since)
    body = {"rung": rung, "text": text}
    lifecycle.record(
        run, Event.CALL_RECOVERING, StepKind.RECOVERY, body, actor=SYSTEM, call=call, rung=rung
    )
    if fallback:
        _fall_back(settings, run, call, fallback, text)
    elif rung == "escalate":
        _escalate(settings, run, call, failure, text)


def _may_climb(settings: Settings, run: Run) -> bool:
    """A rung that is wanted past the cap counts too, and that is what stops the run."""
    run.recoveries += 1
    return not run.ended_at and run.recoveries <= settings.config.agent(run.agent).max_recoveries


def _next_fallback(settings: Settings, run: Run, call: Call) -> str:
    """Only the list of the tool that the model chose counts, so fallbacks never go in a circle."""
    if (
        limit := settings.config.agent(run.agent).max_calls
    ) is not None and run.call_count >= limit:
        return ""
    in_slot = Call.objects.filter(turn=call.turn_id, slot=call.slot).order_by("number")
    tried = list(in_slot.values_list("tool", flat=True))
    chosen = settings.config.tools.get(tried[0])
    return next((name for name in (chosen.fallback if chosen else ()) if name not in tried), "")


def _fall_back(settings: Settings, run: Run, failed: Call, name: str, note: str) -> None:
    """Its check and preview reach outside, so a worker takes it through the rest of the gate."""
    offered, text = vetting.offered_to(settings, run), payloads.dumps(failed.arguments)
    read = vetting.read(offered, name, text, repair=lifecycle.edited_arguments(failed) is None)
    call = _succeed(run, failed, name, note, **read.columns | {"cwd": failed.cwd})
    lifecycle.make_due(call)
    call.save(update_fields=["due_at"])


def _is_stuck(settings: Settings, run: Run, call: Call) -> bool:
    """Whether enough turns have each met a new fault since a person was last heard."""
    limit = settings.config.agent(run.agent).escalate_after
    calls = run.calls.filter(round=run.round).order_by("number")
    asked = calls.filter(tool=HELP_TOOL, follows__isnull=False).last()
    earlier = calls.filter(faulted=True, successor=None, turn__gt=asked.turn_id if asked else 0)
    turns: dict[str, int] = {}
    for each in (*earlier.exclude(pk=call.pk), call):
        turns.setdefault(payloads.dumps([each.tool, each.arguments]), each.turn_id)
    return 0 < limit <= len(set(turns.values()))


def _remaining(settings: Settings, run: Run, call: Call) -> str:
    broken = {
        call.tool,
        *run.calls.filter(round=run.round, faulted=True).values_list("tool", flat=True),
    }
    others = [name for name in vetting.offered_to(settings, run) if name not in broken]
    tried = f"{call.tool} failed after {count(call.attempts, 'attempt')}."
    return f"{tried} Other tools that remain: {clip(', '.join(others), 2000) or 'none'}."


def _escalate(settings: Settings, run: Run, failed: Call, failure: Failure, note: str) -> None:
    about = {
        "tool": failed.tool,
        "arguments": failed.arguments,
        "error": failure.to_json()["message"],
    }
    call = _succeed(run, failed, HELP_TOOL, note, arguments=about)
    why = ("The run's tools keep failing, and it has no retry or fallback left.",)
    ruling = Ruling(Risk.L1, why, quorums=(Quorum(),))
    approvals.ask(run, call, Subject(about, "", None, "", settings.hash), ruling)


def _succeed(run: Run, failed: Call, tool: str, note: str, **fields: Json) -> Call:
    """A call in the failed one's place. The model hears its result instead, with the notes."""
    notes = [*failed.recovery, note]
    return lifecycle.add_call(
        run, failed.turn, failed.slot, tool, follows=failed, recovery=notes, **fields
    )
