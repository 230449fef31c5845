"""The gate for replays that run no tool: today's validation and policy, and recorded results.

No tool, check or preview is called from here, and nobody is asked. Where a dry replay's recording
has no result, the tool's sandbox may give one.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentdesk.client.endings import Ending
from agentdesk.config import Config, Tool
from agentdesk.runtime import leases
from agentdesk.runtime.gate import retrial, sandboxes, vetting
from agentdesk.runtime.gate.retrial import Finding, Offer, Retrial
from agentdesk.runtime.in_force import Settings
from approvals.arguments import schemas
from approvals.fates import fate_of
from traces import desk_tools, payloads, steps
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Failure, ProposedCall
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


@dataclass(frozen=True)
class Played:
    """How one call of a replay ends."""

    call: RecordedCall
    outcome: Failure | Json
    sandbox: bool = False  # A sandbox gave the outcome, now or in the run that is replayed.
    sandbox_fault: str = ""  # Its sandbox was asked, and gave no answer for this reason.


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
            played = _played(old, place)
            new.calls.append(replace(played.call, turn=turn))
            new.end_call(len(new.calls), _result_step(played))
    new.status = RunStatus.COMPLETED
    new.stop_reason = StopReason.ANSWERED if new.answer else StopReason.END_OF_RECORDING


def play_turn(
    settings: Settings, run: Run, old: Recording, proposals: tuple[ProposedCall, ...]
) -> dict[int, Played]:
    """Find how a dry replay's calls end, by slot. A sandbox may take long, so hold no lock.

    A call that reads the replay's own results again is left out, since the desk answers it.
    """
    config, earlier = settings.config, list(run.calls.own().order_by("number"))
    offer = _offer(config, run, old)
    matches = _matches(offer, old, earlier, proposals)
    if position := _repeated_turn(old, earlier, matches):
        trial = Retrial(config, run.agent, old, offer, start=position)
    else:
        turn = steps.ModelTurn(calls=proposals).to_json()
        spliced, position = lineage.splice(old, run.round, turn, matches), 1
        trial = Retrial(config, run.agent, spliced, offer, earlier=earlier)
    recorded, found = trial.old.calls_by_slot(), {}
    for slot in (n for n, each in enumerate(proposals) if each.name != desk_tools.READ.name):
        findings = trial.findings(until=recorded[position, slot].outcome)
        place = [f for f in findings if (f.was.turn, f.was.slot) == (position, slot)]
        found[slot] = _played(trial.old, place)
        if found[slot].outcome is UNRECORDED:
            found[slot] = _in_sandbox(settings, run, found[slot], place[0], earlier)
    return found


def admit(work: Work, turn: Step, slot: int, played: Played) -> None:
    """Add a dry replay's call, and end it."""
    kept = {name: getattr(played.call, name) for name in _KEPT}
    call = calls.propose(work, turn, slot, turn.holding(steps.ModelTurn).calls[slot].name, **kept)
    calls.stand_in(work, call, played.call.status, played.outcome, sandbox=played.sandbox)


def tools_called(old: Recording) -> list[str]:
    """The tools that the recording's agent had, as far as its calls show."""
    had = (call for call in old.calls if old.error_of(call) != ErrorType.UNKNOWN_TOOL)
    return list(dict.fromkeys(call.tool for call in had if not call.is_the_desks))


def _in_sandbox(
    settings: Settings, run: Run, played: Played, finding: Finding, earlier: Sequence[Call]
) -> Played:
    """Have the tool's sandbox, if it has one, answer a call that the schema and the rules allow."""
    call, tool = played.call, finding.vetted.tool
    # Without its lease, the run has been stopped or taken over, and no sandbox should be called.
    if not (tool and tool.sandbox and leases.fenced(run).exists()):
        return played
    was_rejected = any(
        (each.round, each.tool, each.status) == (run.round, call.tool, CallStatus.REJECTED)
        and call.arguments in (each.arguments, each.before_edits)
        for each in earlier
    )
    fate = fate_of(finding.ruling, was_rejected=was_rejected) if finding.ruling else None
    if isinstance(fate, Failure):  # The live gate would not ask people the same thing again.
        return Played(replace(call, status=CallStatus.DENIED, needs=""), fate)
    answer = sandboxes.ask(settings, run, tool, call.arguments, call.slot)
    if answer.failure and answer.ending in (Ending.NEVER_BEGAN, Ending.NO_ANSWER):
        return replace(played, sandbox_fault=answer.failure.message)
    return Played(replace(call, status=calls.status_of(answer.value)), answer.value, sandbox=True)


def _offer(config: Config, run: Run, old: Recording) -> Offer:
    if run.agent in config.agents:
        return retrial.offer(config, run.agent, old)
    # A recording may have results of a tool that it does not declare, and those still answer.
    tools = {name: config.tools.get(name, Tool()) for name in tools_called(old)}
    tools |= {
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


def _played(old: Recording, place: Sequence[Finding]) -> Played:
    """How the model's call in one slot ends. Its last fallback or retry gives the outcome."""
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
        return Played(replace(call, status=last.now.status), last.refusal)
    step = old.outcome_of(last.was)
    if not step or not last.has_result or last.was.status in (*UNCLAIMED, CallStatus.RUNNING):
        return Played(replace(call, status=CallStatus.CANCELLED), UNRECORDED)
    call.status = last.was.status
    if not (error := step.ending.error):
        return Played(call, step.whole_result, step.ending.sandbox)
    kind = ErrorType(error.type) if error.type in list(ErrorType) else ErrorType.TOOL_ERROR
    return Played(call, Failure(kind, error.message), step.ending.sandbox)


def _result_step(played: Played) -> RecordedStep:
    call, outcome = played.call, played.outcome
    edited = None if call.before_edits is None else call.arguments
    result = steps.Result.of(call.status, outcome, edited_arguments=edited, sandbox=played.sandbox)
    return RecordedStep.of(result, attachment=outcome if result.is_cut else None)
