"""The gate for replays that touch nothing: today's validation and policy, and recorded results.

No tool, check or preview is called from here, and nobody is asked.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from agentdesk.config import Config, Tool
from agentdesk.runtime.gate import retrial, vetting
from agentdesk.runtime.gate.retrial import Finding, Offer, Retrial
from approvals.arguments import schemas
from traces import payloads, steps
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Declaration, Failure, ProposedCall
from traces.models import Call, Run, Step
from traces.payloads import Json
from traces.recording import UNRECORDED, RecordedCall, RecordedStep, Recording
from traces.replay import lineage
from traces.vocabulary import (
    NEVER_RAN,
    UNCLAIMED,
    CallStatus,
    ErrorType,
    RunStatus,
    StepKind,
    StopReason,
)

_KEPT = ("arguments", "cwd", "risk", "needs", "repairs", "before_edits", "broke_midway")


def play_back(config: Config, old: Recording, new: Recording, start: int) -> None:
    """Add to `new` all that `old` said and proposed from the position `start` on."""
    trial = Retrial(config, new.agent, old, retrial.offer(config, new.agent, old), start)
    places: dict[int, dict[int, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding in trial.findings():
        places[finding.was.turn][finding.was.slot].append(finding)
    for position, step in enumerate(old.steps[start - 1 :], start):
        if step.kind not in (StepKind.MESSAGE, StepKind.TURN):
            continue
        turn = new.add(RecordedStep(step.kind, step.body))
        new.answer = turn if position == old.answer else None
        for _, place in sorted(places[position].items()):
            call, outcome = _played(old, place)
            new.calls.append(replace(call, turn=turn))
            new.end_call(len(new.calls), _result_step(call, outcome))
    new.status = RunStatus.COMPLETED
    new.stop_reason = StopReason.ANSWERED if new.answer else StopReason.END_OF_RECORDING


def admit(work: Work, config: Config, old: Recording, turn: Step, slot: int) -> bool:
    """Add and end a dry replay's call. Returns False if the recording has nothing for it."""
    run, proposals = work.run, turn.holding(steps.ModelTurn).calls
    offer = _offer(config, run, old)
    earlier = [call for call in work.all_calls() if call.turn_id != turn.pk]
    matches = _matches(offer, old, earlier, proposals)
    if position := _repeated_turn(old, earlier, matches):
        trial = Retrial(config, run.agent, old, offer, start=position)
    else:
        spliced, position = lineage.splice(old, run.round, turn.body, matches), 1
        trial = Retrial(config, run.agent, spliced, offer, earlier=earlier)
    until = trial.old.calls_by_slot()[position, slot].outcome
    place = [f for f in trial.findings(until) if (f.was.turn, f.was.slot) == (position, slot)]
    played, outcome = _played(trial.old, place)
    kept = {name: getattr(played, name) for name in _KEPT}
    call = calls.propose(work, turn, slot, proposals[slot].name, **kept)
    calls.stand_in(work, call, played.status, outcome)
    return outcome is not UNRECORDED


def declarations(config: Config, old: Recording) -> list[Declaration]:
    """An agent that the settings lack gets the tools that its recording declares or uses."""
    used = {
        call.tool: tool.declaration(call.tool)
        for call in old.calls
        if old.error_of(call) != ErrorType.UNKNOWN_TOOL
        and not call.is_the_desks
        and (tool := config.tools.get(call.tool, Tool()))
    }
    return list((used | {tool.name: tool for tool in old.tools}).values())


def _offer(config: Config, run: Run, old: Recording) -> Offer:
    if run.agent in config.agents:
        return retrial.offer(config, run.agent, old)
    tools = {
        each.name: config.tools.get(each.name)
        or Tool(parameters=None if schemas.flaws(each.parameters) else each.parameters)
        for each in run.setup.declarations
    }
    return lambda _: tools


def _matches(
    offer: Offer, old: Recording, earlier: Sequence[Call], proposals: Sequence[ProposedCall]
) -> list[RecordedCall | None]:
    """Find for each proposal the next unused call of the recording that is the same."""
    names = {proposed.name for proposed in proposals}

    def key(tool: str, text: str) -> tuple[str, str]:
        """Calls are compared as today's defaults and repairs read them."""
        return tool, payloads.canonical(vetting.read(offer(tool), tool, text).arguments)

    def key_of(call: Call | RecordedCall) -> tuple[str, str]:
        return key(call.tool, payloads.as_text(call.proposed_arguments))

    recorded = defaultdict(list)
    for call in old.calls:
        if call.tool in names and not call.follows:
            recorded[key_of(call)].append(call)
    used = Counter(key_of(call) for call in earlier if call.tool in names)
    matches: list[RecordedCall | None] = []
    for same in (key(proposed.name, proposed.arguments) for proposed in proposals):
        matches.append(next(iter(recorded[same][used[same] :]), None))
        used[same] += 1
    return matches


def _repeated_turn(
    old: Recording, earlier: Sequence[Call], matches: Sequence[RecordedCall | None]
) -> int | None:
    """The position of the recorded turn that this one repeats, if all before it went the same."""
    position = matches[0].turn if matches[0] else 0
    before = [call for call in old.calls_by_slot().values() if call.turn < position]

    def history(past: Sequence[Call | RecordedCall]) -> list[Json]:
        # No rule sees the risk of a call that never ran.
        return [(c.tool, c.arguments, c.status, c.status in NEVER_RAN or c.risk) for c in past]

    whole_turn = [call for call in old.calls if call.turn == position and not call.follows]
    return position if matches == whole_turn and history(before) == history(earlier) else None


def _played(old: Recording, place: Sequence[Finding]) -> tuple[RecordedCall, Failure | Json]:
    """The model's own call, ending as the last that took its place would."""
    own, last = [f for f in place if f.was.tool == place[0].was.tool][-1], place[-1]
    call = replace(
        own.now if own.on_trial else own.was,
        id="",
        follows=None,
        outcome=None,
        attempts=0,
        started_at=None,
    )
    if last.refusal:
        return replace(call, status=last.now.status), last.refusal
    step = old.outcome_of(last.was)
    if not step or not last.has_result or last.was.status in (*UNCLAIMED, CallStatus.RUNNING):
        return replace(call, status=CallStatus.CANCELLED), UNRECORDED
    call.status = last.was.status
    if not (error := step.ending.error):
        return call, step.whole_result
    kind = ErrorType(error.type) if error.type in list(ErrorType) else ErrorType.TOOL_ERROR
    return call, Failure(kind, error.message)


def _result_step(call: RecordedCall, outcome: Failure | Json) -> RecordedStep:
    edited = None if call.before_edits is None else call.arguments
    result = steps.Result.of(call.status, outcome, edited_arguments=edited)
    return RecordedStep.of(result, attachment=outcome if result.is_cut else None)
