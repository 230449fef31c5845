"""Judging a recorded run's calls again, for replays and back-tests. It calls and stores nothing.

The live gate judges a call when it is proposed, when it is edited, and before each attempt. So
does this, each time among the other calls and the requesters as they then stood. What people,
checks, grants and tools did is taken from the record, so unchanged settings change nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from agentdesk.config import Config, Tool
from agentdesk.runtime.gate import judgement, recent, vetting
from agentdesk.runtime.gate.judgement import Circumstances
from agentdesk.runtime.gate.offers import Caller, offered
from agentdesk.runtime.gate.vetting import Vetted
from approvals.fates import Fate, fate_of
from approvals.policy import Ruling
from traces import payloads, steps
from traces.actors import Actor, Channel
from traces.messages import Failure
from traces.models import Call
from traces.payloads import Json
from traces.recording import RecordedCall, Recording
from traces.replay import chronology
from traces.replay.chronology import Change, Moment
from traces.vocabulary import NEVER_RAN, CallStatus, ErrorType, Mode, StopReason

Offer = Callable[[str], Mapping[str, Tool]]  # It gives the tools on offer to a call of this name.

BAD_ARGUMENTS = (ErrorType.BAD_JSON, ErrorType.SCHEMA_VIOLATION)
_REFUSED_BY_SETTINGS = (ErrorType.UNKNOWN_TOOL, ErrorType.DENIED, *BAD_ARGUMENTS)
# Calls with these errors would otherwise have been held.
_REFUSED_UNASKED = (ErrorType.ALREADY_REJECTED, ErrorType.INBOX_FULL)
_NOT_APPROVED = (CallStatus.REJECTED, CallStatus.EXPIRED)


@dataclass
class Finding:
    """What the settings on trial make of one recorded call."""

    was: RecordedCall
    now: RecordedCall  # The call would stand like this, and other calls' rules see it so.
    vetted: Vetted
    ruling: Ruling | None = None  # This is the first that asks people, or else the latest.
    refusal: Failure | None = None  # The settings on trial refuse the call with this.
    has_result: bool = True  # The record has none if only the settings of the time refused it.
    on_trial: bool = True  # Copied history and the desk's own tools are taken as they were.
    is_edited: bool = False
    is_over: bool = False  # The call would have ended by now, so its later moments are ignored.
    approvals: int = 0  # This many were given since the call was last put in the inbox.
    wanted: int = 0  # This many approvals meet its quorums.

    @property
    def asks(self) -> str:
        return self.ruling.needs if self.ruling else ""


def offer(config: Config, agent: str, old: Recording) -> Offer:
    """The tools that the gate would offer the run today. An unknown agent gets them all."""
    if agent not in config.agents:
        return lambda _: config.tools
    if old.first_mode == Mode.LIVE:
        caller = Caller.MODEL
    else:
        by_mcp = old.steps and old.steps[0].content.channel == Channel.MCP
        caller = Caller.MCP if by_mcp else Caller.API
    return partial(offered, config, agent, caller)


@dataclass
class Retrial:
    config: Config
    agent: str
    old: Recording
    offer: Offer
    start: int = 1  # Calls of turns before this position are history.
    earlier: Sequence[Call] = ()  # These calls ended before any of the recording's.
    reader: Actor | None = None  # With one, `recent()` finds only the calls that they can see.
    _findings: dict[int, Finding] = field(default_factory=dict)  # The key is the call's number.

    def findings(self, until: int | None = None) -> list[Finding]:
        """Go through the record up to the position `until`, and return a finding for each call.

        A fallback or a second attempt has none if the call before it would now be refused.
        """
        self._findings = {}
        for moment in chronology.moments(self.old):
            if until is not None and moment.position > until:
                break
            if moment.change == Change.PROPOSED:
                self._propose(moment)
            elif (finding := self._findings.get(moment.number)) and not finding.is_over:
                self._change(finding, moment)
        return list(self._findings.values())

    def _propose(self, moment: Moment) -> None:
        was = self.old.calls[moment.number - 1]
        first = self._findings.get(was.follows or 0)
        if was.follows and (first is None or first.refusal):
            return
        is_own = was.turn >= self.start and was.turn > self.old.inherited
        on_trial = is_own and not was.is_the_desks
        vetted = self._vet(was, moment.value) if on_trial else Vetted(was.tool, moment.value)
        now = replace(was, arguments=vetted.arguments, status=CallStatus.PENDING, needs="")
        now.attempts, now.broke_midway = 0, False
        now.before_edits = was.before_edits if was.follows else None
        finding = self._findings[moment.number] = Finding(was, now, vetted, on_trial=on_trial)
        if on_trial:
            now.risk, now.repairs = vetted.declared_risk, list(vetted.repairs)
        if not chronology.is_fallback(self.old, was):  # A worker comes to a fallback later.
            self._admit(finding, moment)

    def _vet(self, was: RecordedCall, arguments: Json) -> Vetted:
        if was.follows:
            return self._vet_as_they_are(was, arguments)
        proposed = self.old.steps[was.turn - 1].holding(steps.ModelTurn).calls[was.slot]
        read = vetting.read(self.offer(proposed.name), proposed.name, proposed.arguments)
        return replace(read, cwd=was.cwd)

    def _vet_as_they_are(self, was: RecordedCall, arguments: Json) -> Vetted:
        read = vetting.read(self.offer(was.tool), was.tool, payloads.dumps(arguments), repair=False)
        return replace(read, cwd=was.cwd)

    def _admit(self, finding: Finding, moment: Moment) -> None:
        """Judge a call as it is proposed. A refusal by a budget or a tool's check stays."""
        was, now, error = finding.was, finding.now, self.old.error_of(finding.was)
        over_budget = was.status == CallStatus.DENIED and error in list(StopReason)
        unfit = was.status == CallStatus.INVALID and not finding.vetted.failure
        if over_budget or (unfit and self._stands(finding)):
            now.status, finding.is_over = was.status, True
            return
        # A second attempt is first judged without the attempt whose place it takes.
        fate = self._judge(finding, moment, itself=self._findings.get(was.follows or 0, finding))
        if finding.is_over:
            return
        stays_refused = fate != Fate.CLEARED and error in _REFUSED_UNASKED
        if was.status == CallStatus.INVALID and error in BAD_ARGUMENTS:
            # The model went on to correct itself, and the call must not count twice.
            now.status, finding.is_over, finding.has_result = was.status, True, False
        elif stays_refused or self._was_cancelled_at_once(was):
            now.status, now.needs, finding.is_over = was.status, was.needs, True
        else:
            now.status = CallStatus.PENDING if fate == Fate.HELD else CallStatus.APPROVED

    def _was_cancelled_at_once(self, was: RecordedCall) -> bool:
        """A write that nobody is asked about shares the fate of a rejected one before it."""
        outcome = self.old.outcome_of(was)
        if was.status != CallStatus.CANCELLED or not outcome or outcome.content.by:
            return False
        before = (f.was for f in self._findings.values() if f.was.turn == was.turn)
        return any(self.old.error_of(each) == ErrorType.ALREADY_REJECTED for each in before)

    def _change(self, finding: Finding, moment: Moment) -> None:
        now = finding.now
        match moment.change:
            case Change.HELD:
                self._hold(finding, moment)
            case Change.EDITED:
                self._edit(finding, moment)
            case Change.APPROVED | Change.APPROVED_IN_PART:
                finding.approvals += 1
                if moment.change == Change.APPROVED and finding.approvals == finding.wanted:
                    now.status = CallStatus.APPROVED
            case Change.CLEARED:
                now.status = CallStatus.APPROVED
            case Change.STARTED:
                self._judge(finding, moment)
                if not finding.is_over:
                    now.status, now.attempts = CallStatus.RUNNING, now.attempts + 1
            case Change.ENDED:
                self._end(finding, moment)

    def _hold(self, finding: Finding, moment: Moment) -> None:
        now = finding.now
        if not finding.on_trial:
            now.status, now.needs = CallStatus.PENDING, finding.was.needs
        elif not (finding.ruling and now.status == CallStatus.PENDING):
            fate = self._judge(finding, moment)
            if not finding.is_over:
                now.status = CallStatus.PENDING if fate == Fate.HELD else CallStatus.APPROVED

    def _edit(self, finding: Finding, moment: Moment) -> None:
        """The recorded result is that of the edited call, which must pass too."""
        self._judge_if_unasked(finding, moment)
        if finding.is_over:
            return
        was, now = finding.was, finding.now
        now.before_edits, now.arguments = was.before_edits, moment.value
        now.status = CallStatus.PENDING
        finding.vetted, finding.is_edited = self._vet_as_they_are(was, moment.value), True
        self._judge(finding, moment)

    def _end(self, finding: Finding, moment: Moment) -> None:
        """End the call as it ended then, unless it was stopped in a way that may no longer hold."""
        was, now, error = finding.was, finding.now, self.old.error_of(finding.was)
        was_refused = moment.value in NEVER_RAN and not self._stands(finding)
        was_stopped = (moment.value in _NOT_APPROVED and was.needs) or error in _REFUSED_UNASKED
        if not (finding.on_trial and (was_refused or was_stopped)):
            now.status, now.broke_midway = moment.value, was.broke_midway
            return
        if was_refused:
            self._judge(finding, moment)
        else:
            self._judge_if_unasked(finding, moment)
        if finding.is_over:
            return
        finding.has_result = not was_refused and (bool(finding.asks) or bool(was.needs))
        if not finding.asks:  # It would have run, and later calls' rules would count it.
            now.status = CallStatus.SUCCEEDED
        elif was_stopped:
            now.status, now.needs = moment.value, now.needs if was.needs else ""

    def _stands(self, finding: Finding) -> bool:
        """Whether the call ended as it did for a reason that is not on trial here."""
        error, tool = self.old.error_of(finding.was), finding.vetted.tool
        if error == ErrorType.SCHEMA_VIOLATION and tool and tool.python:
            # If this very schema let the arguments in then too, the function's own types refused.
            schema = tool.declaration(finding.was.tool).parameters
            return any((t.name, t.parameters) == (finding.was.tool, schema) for t in self.old.tools)
        return not finding.on_trial or error not in (*_REFUSED_BY_SETTINGS, ErrorType.NO_RECORDING)

    def _judge_if_unasked(self, finding: Finding, moment: Moment) -> None:
        """A call that waited then, but would not now, would be claimed, and so judged again."""
        if not finding.asks:
            self._judge(finding, moment)

    def _judge(
        self, finding: Finding, moment: Moment, itself: Finding | None = None
    ) -> Fate | Failure:
        """Put the call before the settings on trial. A refusal is noted in the finding."""
        vetted, itself = finding.vetted, itself or finding
        if not finding.on_trial:
            return Fate.CLEARED
        if vetted.failure:
            return self._refuse(finding, CallStatus.INVALID, vetted.failure)
        if vetted.name not in self.config.tools and self.agent not in self.config.agents:
            return Fate.CLEARED  # A dry replay knows this tool only from its recording.
        around = Circumstances(
            self.agent,
            self.old.requesters_at(moment.position),
            self.old.context,
            self._others(finding, itself),
            partial(self._vantage, finding, moment),
            self._predecessors(itself),
        )
        ruling = judgement.judge_among(self.config, vetted, around)
        finding.now.risk = ruling.risk
        fate = fate_of(ruling, has_grant=moment.granted)
        if isinstance(fate, Failure):
            finding.ruling = ruling
            return self._refuse(finding, CallStatus.DENIED, fate)
        # Had nobody been asked, nobody would have edited it, so the edit asks nobody either.
        if not finding.asks and not finding.is_edited:
            finding.ruling, finding.now.needs = ruling, ruling.needs
        finding.approvals, finding.wanted = 0, sum(each.approvals for each in ruling.quorums)
        return fate

    @cached_property
    def _past(self) -> recent.Past:
        return recent.Past(self.old, reader=self.reader)

    def _vantage(self, finding: Finding, moment: Moment) -> recent.Vantage:
        at = None if moment.change == Change.PROPOSED else chronology.time_of(self.old, moment)
        claims = moment.change not in (Change.PROPOSED, Change.EDITED)
        return self._past.vantage(finding.was, at, self._others(finding), claims=claims)

    def _others(self, *left_out: Finding) -> Iterator[Call | RecordedCall]:
        yield from self.earlier
        for finding in self._findings.values():
            if not finding.was.is_the_desks and not any(finding is each for each in left_out):
                yield finding.now

    def _predecessors(self, finding: Finding) -> Iterator[RecordedCall]:
        while finding.was.follows:
            finding = self._findings[finding.was.follows]
            yield finding.now

    def _refuse(self, finding: Finding, status: CallStatus, refusal: Failure) -> Failure:
        finding.now.status, finding.refusal, finding.is_over = status, refusal, True
        return refusal
