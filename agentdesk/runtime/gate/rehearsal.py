"""The gate for replays that touch nothing: today's validation and policy, and recorded results.

No tool, check or preview is called from here, and nobody is asked.
"""

from collections.abc import Mapping
from dataclasses import replace

from agentdesk.config import Config, Tool
from agentdesk.runtime.gate import judging, vetting
from agentdesk.runtime.gate.judging import Circumstances
from agentdesk.runtime.gate.vetting import Vetted
from approvals import schemas
from traces import actions as traces
from traces import payloads
from traces.actors import SYSTEM
from traces.messages import Declaration, Failure, ProposedCall, Turn
from traces.models import Call, Run, Step
from traces.payloads import Json
from traces.recording import UNRECORDED, RecordedCall, RecordedStep, Recording, outcome_body
from traces.vocabulary import CallStatus, ErrorType, RunStatus, StepKind, StopReason

# Refusals that are judged afresh. Any other outcome, a check's among them, is taken as recorded.
_REJUDGED = ("unknown_tool", "bad_json", "schema_violation", "denied", "no_recording")
_NEVER_ASKED = ("business_rule", "gate_error", "already_rejected")


def play_back(config: Config, old: Recording, new: Recording, start: int) -> None:
    """Add to `new` all that `old` said and proposed from the position `start` on."""
    offered = config.tools_of(new.agent) if new.agent in config.agents else config.tools
    recorded = old.calls_by_slot()
    for position, step in enumerate(old.steps[start - 1 :], start):
        if step.kind not in (StepKind.MESSAGE, StepKind.TURN):
            continue
        turn = new.add(RecordedStep(step.kind, step.body))
        new.answer = turn if position == old.answer else None
        proposals = Turn.from_json(step.body).calls if step.kind == StepKind.TURN else ()
        earlier, played = list(new.calls), list[tuple[RecordedCall, Json]]()
        for slot, proposed in enumerate(proposals):
            vetted = vetting.read(offered, proposed.name, proposed.arguments)
            calls = earlier + [replace(c, status=_status_when_proposed(c)) for c, _ in played]
            around = Circumstances(new.agent, [old.user], new.context, calls)
            played.append(_rehearse(config, around, vetted, old, recorded.get((position, slot))))
        for slot, (call, outcome) in enumerate(played):
            new.calls.append(replace(call, turn=turn, slot=slot))
            new.end_call(len(new.calls), _result_step(call, outcome))
    new.status = RunStatus.COMPLETED
    new.stop_reason = StopReason.ANSWERED if new.answer else StopReason.END_OF_RECORDING


def admit(
    config: Config, run: Run, old: Recording, turn: Step, slot: int, proposed: ProposedCall
) -> bool:
    """A dry replay's call, under the run's lock. False if the recording has nothing for it."""
    offered = _offered(config, run)
    vetted = vetting.read(offered, proposed.name, proposed.arguments)

    def is_same(tool: str, arguments: Json) -> bool:  # as today's defaults and repairs read it
        read = (
            vetting.read(offered, tool, payloads.as_text(arguments))
            if tool == vetted.name
            else None
        )
        return read is not None and payloads.same(read.arguments, vetted.arguments)

    calls = list(run.calls.order_by("number"))
    used = sum(is_same(call.tool, call.proposed_arguments) for call in calls)
    twins = [c for c in old.calls_by_slot().values() if is_same(c.tool, c.proposed_arguments)]
    for sibling in (call for call in calls if call.turn_id == turn.pk):
        sibling.status = _status_when_proposed(sibling)
    around = Circumstances(run.agent, [old.user], run.context, calls)
    played, outcome = _rehearse(config, around, vetted, old, next(iter(twins[used:]), None))
    kept = {
        k: getattr(played, k) for k in ("arguments", "risk", "needs", "repairs", "before_edits")
    }
    call = traces.add_call(run, turn, slot, played.tool, **kept)
    traces.end_call(run, call, played.status, outcome, actor=SYSTEM)
    return outcome is not UNRECORDED


def declarations(config: Config, old: Recording) -> list[Declaration]:
    """For an agent that the settings lack: the tools that its recording declares or uses."""
    used = {
        call.tool: tool.declaration(call.tool)
        for call in old.calls
        if old.error_of(call) != ErrorType.UNKNOWN_TOOL
        and (tool := config.tools.get(call.tool, Tool()))
    }
    return list((used | {tool.name: tool for tool in old.tools}).values())


def _offered(config: Config, run: Run) -> Mapping[str, Tool]:
    if run.agent in config.agents:
        return config.tools_of(run.agent)
    return {
        each.name: config.tools.get(each.name)
        or Tool(parameters=None if schemas.flaws(each.parameters) else each.parameters)
        for each in run.setup.declarations
    }


def _rehearse(
    config: Config, around: Circumstances, vetted: Vetted, old: Recording, was: RecordedCall | None
) -> tuple[RecordedCall, Failure | Json]:
    """The call as the gate would take it today, with its outcome; `was` is its recording."""
    call = RecordedCall(0, 0, vetted.name, vetted.arguments, repairs=list(vetted.repairs))
    if vetted.failure:
        return replace(call, status=CallStatus.INVALID), vetted.failure
    error = old.error_of(was) if was else ""
    if vetted.name in config.tools:
        ruling = judging.judge_among(config, vetted, around)
        call.risk = ruling.risk
        if ruling.denial:
            return replace(call, status=CallStatus.DENIED), judging.denial(ruling)
        call.needs = "" if error in _NEVER_ASKED else ruling.needs
    step = old.outcome_of(was) if was else None
    if not was or not step or error in _REJUDGED:
        return replace(call, status=CallStatus.CANCELLED), UNRECORDED
    if was.before_edits is not None:  # the result is that of the edited call, which must pass too
        assert vetted.tool
        edited = vetting.read(
            {vetted.name: vetted.tool}, vetted.name, payloads.dumps(was.arguments)
        )
        again, outcome = _rehearse(config, around, edited, old, replace(was, before_edits=None))
        return replace(again, before_edits=call.arguments, needs=call.needs), outcome
    if not error:
        return replace(call, status=was.status), step.whole_result
    kind = ErrorType(error) if error in list(ErrorType) else ErrorType.TOOL_ERROR
    return replace(call, status=was.status), Failure(kind, step.body["error"]["message"])


def _status_when_proposed(call: Call | RecordedCall) -> CallStatus:
    """As a rule saw it while it judged the later calls of the same turn."""
    if call.status in (CallStatus.INVALID, CallStatus.DENIED):
        return CallStatus(call.status)
    return CallStatus.PENDING if call.needs else CallStatus.APPROVED


def _result_step(call: RecordedCall, outcome: Failure | Json) -> RecordedStep:
    body = outcome_body(call.status, outcome)
    if call.before_edits is not None:
        body["edited_arguments"] = call.arguments
    return RecordedStep(StepKind.RESULT, body, attachment=outcome if "excerpt" in body else None)
