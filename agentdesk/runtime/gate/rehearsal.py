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
from traces import lifecycle, payloads
from traces.actors import SYSTEM
from traces.messages import Declaration, Failure, ProposedCall, Turn
from traces.models import Call, Run, Step
from traces.payloads import Json
from traces.recording import UNRECORDED, RecordedCall, RecordedStep, Recording, outcome_body
from traces.replay import lineage
from traces.vocabulary import NEVER_RAN, CallStatus, ErrorType, RunStatus, StepKind, StopReason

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


def admit(
    config: Config, run: Run, old: Recording, turn: Step, slot: int, proposed: ProposedCall
) -> bool:
    """A dry replay's call, under the run's lock. False if the recording has nothing for it."""
    offer, proposals = _offer(config, run, old), Turn.from_json(turn.body).calls
    earlier = list(run.calls.exclude(turn=turn).order_by("number"))
    twins = _twins(offer, old, earlier, proposals)
    if position := _repeated_turn(old, earlier, twins):
        trial = Retrial(config, run.agent, old, offer, start=position)
    else:
        spliced, position = lineage.splice(old, run.round, turn.body, twins), 1
        trial = Retrial(config, run.agent, spliced, offer, earlier=earlier)
    until = trial.old.calls_by_slot()[position, slot].outcome
    place = [f for f in trial.findings(until) if (f.was.turn, f.was.slot) == (position, slot)]
    played, outcome = _played(trial.old, place)
    kept = {name: getattr(played, name) for name in _KEPT}
    call = lifecycle.add_call(run, turn, slot, proposed.name, **kept)
    lifecycle.end_call(run, call, played.status, outcome, actor=SYSTEM)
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


def _offer(config: Config, run: Run, old: Recording) -> Offer:
    if run.agent in config.agents:
        return retrial.offer(config, run.agent, old)
    tools = {
        each.name: config.tools.get(each.name)
        or Tool(parameters=None if schemas.flaws(each.parameters) else each.parameters)
        for each in run.setup.declarations
    }
    return lambda _: tools


def _twins(
    offer: Offer, old: Recording, earlier: Sequence[Call], proposals: Sequence[ProposedCall]
) -> list[RecordedCall | None]:
    """For each proposal, the next unused call of the recording that is the same, if any."""
    names = {proposed.name for proposed in proposals}

    def key(tool: str, text: str) -> tuple[str, str]:  # as today's defaults and repairs read it
        return tool, payloads.canonical(vetting.read(offer(tool), tool, text).arguments)

    def key_of(call: Call | RecordedCall) -> tuple[str, str]:
        return key(call.tool, payloads.as_text(call.proposed_arguments))

    recorded = defaultdict(list)
    for call in old.calls:
        if call.tool in names and not call.follows:
            recorded[key_of(call)].append(call)
    used = Counter(key_of(call) for call in earlier if call.tool in names)
    twins: list[RecordedCall | None] = []
    for same in (key(proposed.name, proposed.arguments) for proposed in proposals):
        twins.append(next(iter(recorded[same][used[same] :]), None))
        used[same] += 1
    return twins


def _repeated_turn(
    old: Recording, earlier: Sequence[Call], twins: Sequence[RecordedCall | None]
) -> int | None:
    """The position of the recorded turn that this one repeats, if all before it went the same."""
    position = twins[0].turn if twins[0] else 0
    before = [call for call in old.calls_by_slot().values() if call.turn < position]

    def history(calls: Sequence[Call | RecordedCall]) -> list[Json]:
        # No rule sees the risk of a call that never ran.
        return [(c.tool, c.arguments, c.status, c.status in NEVER_RAN or c.risk) for c in calls]

    whole_turn = [call for call in old.calls if call.turn == position and not call.follows]
    return position if twins == whole_turn and history(before) == history(earlier) else None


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
    step, error = old.outcome_of(last.was), old.error_of(last.was)
    if not step or not last.has_result:
        return replace(call, status=CallStatus.CANCELLED), UNRECORDED
    call.status = last.was.status
    if not error:
        return call, step.whole_result
    kind = ErrorType(error) if error in list(ErrorType) else ErrorType.TOOL_ERROR
    return call, Failure(kind, step.body["error"]["message"])


def _result_step(call: RecordedCall, outcome: Failure | Json) -> RecordedStep:
    body = outcome_body(call.status, outcome)
    if call.before_edits is not None:
        body["edited_arguments"] = call.arguments
    return RecordedStep(StepKind.RESULT, body, attachment=outcome if "excerpt" in body else None)
