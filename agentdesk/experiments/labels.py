"""Reading cases out of a run: what people decided, how it was marked, and what failed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import ValidationError

from agentdesk.config import Config
from agentdesk.experiments.cases import (
    Basis,
    Expectation,
    Known,
    Offered,
    Said,
    Scene,
    Spec,
    Wanted,
)
from traces import history, payloads, steps
from traces.messages import ToolResult
from traces.payloads import Json
from traces.recording import RecordedCall, Recording
from traces.text import clip
from traces.vocabulary import NEVER_RAN, CallStatus, ErrorType, Risk, StepKind, Verdict

# Other errors, such as a time-out, say nothing against the call itself.
_OWN_FAULTS = (
    *("", ErrorType.TOOL_ERROR, ErrorType.UNKNOWN_TOOL, ErrorType.BAD_JSON),
    *(ErrorType.SCHEMA_VIOLATION, ErrorType.BUSINESS_RULE, ErrorType.DENIED),
)


@dataclass(frozen=True)
class Label:
    """What is known of one turn, or of one call in it."""

    key: str
    basis: Basis
    turn: int
    expect: Expectation
    note: str = ""
    call: RecordedCall | None = None


class Labels:
    def __init__(self, run: Recording, config: Config) -> None:
        self._run, self._config = run, config
        # What a fork copied belongs to its origin, and would otherwise be counted twice.
        turns = run.contents(steps.ModelTurn).items()
        self._turns = {n: turn for n, turn in turns if n > run.inherited and not turn.given}
        own = (call for call in run.calls if not (call.follows or call.is_the_desks))
        self._calls = [call for call in own if call.turn in self._turns]

    def found(self, *, failed_calls: bool) -> list[Label]:
        """One for each decided call and for the run's mark. A failed call may stand in for that."""
        labels = [*filter(None, map(self._decision, self._calls))]
        last = self._mark() or (self._first_failure() if failed_calls else None)
        return [*labels, last] if last else labels

    def offered(self) -> list[Label]:
        """All that a person may choose from, which includes the calls that nobody decided."""
        labels = [*filter(None, [self._mark()])]
        for call in self._calls:
            usual = self._about(call, Basis.WRITTEN, Wanted.CALL, call.proposed_arguments)
            labels.append(self._decision(call) or self._failure(call) or usual)
        return labels

    def case(self, label: Label) -> Spec | None:
        """None means that the run lacks what the model was told, as an outside agent's may."""
        run = self._run
        said = [*map(Said.of, history.conversation_in(self._before(label.turn)).messages)]
        tools = [Offered(**vars(tool)) for tool in run.tools]
        setup: Json = {"agent": run.agent, "model": run.model, "system": run.system, "tools": tools}
        try:
            scene = Scene(**setup, history=said, known=[*self._known(label)])
        except ValidationError:
            return None
        return Spec(
            id=label.key,
            title=clip(next(each.text for each in reversed(said) if each.role == "user"), 300),
            basis=label.basis,
            note=clip(label.note, 2000),
            run=run.id,
            step=label.turn,
            expect=label.expect,
            recorded=Said.of(self._turns[label.turn].turn),
            scene=scene,
        )

    def _before(self, position: int) -> Recording:
        return replace(self._run, steps=self._run.steps[: position - 1])

    def _about(
        self, call: RecordedCall, basis: Basis, kind: Wanted, arguments: Json, note: str = ""
    ) -> Label:
        expect = Expectation(kind=kind, tool=call.tool.strip() or "?", arguments=arguments)
        return Label(
            f"{self._run.id}-{call.turn}-{call.slot}", basis, call.turn, expect, note, call
        )

    def _decision(self, call: RecordedCall) -> Label | None:
        reasons = {
            each.decision: each.reason or ""
            for position, each in (self._run.contents(steps.Decision) if call.needs else {}).items()
            if (number := self._run.steps[position - 1].call)
            and self._run.calls[number - 1] is call
            and not each.end_user  # Their word says what they want, and is no review.
        }
        if "reject" in reasons:
            proposed = call.proposed_arguments
            return self._about(call, Basis.REJECTED, Wanted.NO_CALL, proposed, reasons["reject"])
        # One approval of two is no decision, and neither is one that a later asking has voided.
        if "approve" not in reasons or call.status in (CallStatus.PENDING, *NEVER_RAN):
            return None
        basis = Basis.APPROVED if call.before_edits is None else Basis.EDITED
        note = reasons.get("edit") or reasons["approve"]
        return self._about(call, basis, Wanted.CALL, call.arguments, note)

    def _failure(self, call: RecordedCall) -> Label | None:
        is_own = self._run.error_of(call) in _OWN_FAULTS and call.before_edits is None
        if is_own and (complaint := self._complaint(call)):
            return self._about(call, Basis.FAILED, Wanted.NO_CALL, call.arguments, complaint)
        return None

    def _first_failure(self) -> Label | None:
        return next(filter(None, map(self._failure, self._calls)), None)

    def _mark(self) -> Label | None:
        """A mark names no turn, so its case is about the turn that most likely earned it."""
        verdict, note = self._verdict()
        if not verdict or not self._turns:
            return None
        key, basis = f"{self._run.id}-mark", Basis(verdict)
        if verdict == Verdict.BAD and (failure := self._first_failure()):
            return replace(failure, key=key, basis=basis)
        worked = [*filter(self._worked, self._calls)]
        writes = [call for call in worked if self._risk(call) != Risk.L1]
        if verdict == Verdict.GOOD and worked:
            call = (writes or worked)[-1]
            return replace(self._about(call, basis, Wanted.CALL, call.arguments, note), key=key)
        if verdict == Verdict.BAD:
            turn = writes[-1].turn if writes else max(self._turns)
            return Label(key, basis, turn, Expectation(kind=Wanted.SOMETHING_ELSE), note)
        answers = [position for position, turn in self._turns.items() if not turn.calls]
        expect = Expectation(kind=Wanted.SAME_ANSWER)
        return Label(key, basis, answers[-1], expect, note) if answers else None

    def _verdict(self) -> tuple[str, str]:
        """A reviewer's mark outweighs a reward, and a reward between 0 and 1 is no mark."""
        run = self._run
        for position, review in reversed(run.contents(steps.Review).items()):
            if position > run.inherited and review.verdict in list(Verdict):
                return review.verdict, review.note
        if run.reward is None or 0 < run.reward < 1:
            return "", ""
        return Verdict.GOOD if run.reward > 0 else Verdict.BAD, f"Its reward was {run.reward:g}."

    def _known(self, label: Label) -> Iterator[Known]:
        """A recorded read holds only as far as the nearest write before the turn and after it."""
        calls = [call for call in self._run.calls if not (call.follows or call.is_the_desks)]
        changes = [call.turn for call in calls if self._may_have_written(call)]
        since = max((turn for turn in changes if turn < label.turn), default=0)
        until = min((turn for turn in changes if turn >= label.turn), default=len(self._run.steps))
        asked = self._run.contents(steps.Message)
        round_ends = min((at for at in asked if at > label.turn), default=len(self._run.steps))
        for call in sorted(calls, key=lambda each: abs(each.turn - label.turn)):
            risk = self._risk(call)
            if risk == Risk.L1:
                holds = since < call.turn <= until
            elif risk:
                holds = label.turn < call.turn < round_ends and self._worked(call)
            else:
                holds = since <= call.turn <= min(until, round_ends) and self._worked(call)
            result = self._heard.get(call.outcome or 0)
            if result and call is not label.call and (holds or call.turn == label.turn):
                yield Known(
                    tool=call.tool,
                    arguments=payloads.as_text(call.proposed_arguments),
                    result=result.text,
                    is_error=result.is_error,
                    is_read=risk == Risk.L1,
                )

    @cached_property
    def _heard(self) -> dict[int, ToolResult]:
        messages = history.conversation_in(self._run).messages
        return {m.position: m for m in messages if isinstance(m, ToolResult) and m.position}

    def _complaint(self, call: RecordedCall) -> str:
        outcome = self._run.outcome_of(call)
        return outcome.ending.complaint if outcome and outcome.kind == StepKind.RESULT else ""

    def _worked(self, call: RecordedCall) -> bool:
        is_as_proposed = call.status == CallStatus.SUCCEEDED and call.before_edits is None
        return is_as_proposed and not self._complaint(call)

    def _may_have_written(self, call: RecordedCall) -> bool:
        said_no = bool(self._complaint(call)) and not call.broke_midway
        has_run = call.status == CallStatus.UNKNOWN or not (call.status in NEVER_RAN or said_no)
        return has_run and self._risk(call) != Risk.L1

    def _risk(self, call: RecordedCall) -> str:
        """An imported call has no risk level, unless the settings give one to its name."""
        tool = self._config.tools.get(call.tool)
        return call.risk or (tool.risk if tool else "") or ""
