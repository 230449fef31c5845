"""The spans that a live run's audit records complete.

A span can be sent only once, so each belongs to exactly one record: the one that ends it. It is
built from the steps up to that record, and so says the same however late it is built.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from agentdesk.runtime import in_force
from agentdesk.runtime.models import SettingsVersion
from agentdesk.runtime.telemetry import content
from approvals import actions as approvals
from traces import steps, trace_ids
from traces.audit.events import Event
from traces.audit.ledger import OUTCOMES
from traces.expressions import unindexed
from traces.models import AuditRecord, Call, Run, Step
from traces.payloads import JsonObject
from traces.vocabulary import NEVER_RAN, CallStatus, RunStatus, StepKind

_OPENINGS = (Event.RUN_STARTED, Event.RUN_CONTINUED, Event.RUN_RESUMED, Event.RUN_REPLAYED)
_ENDINGS = {
    Event.RUN_COMPLETED.value: RunStatus.COMPLETED,
    Event.RUN_FAILED.value: RunStatus.FAILED,
    Event.RUN_CANCELLED.value: RunStatus.CANCELLED,
}
_REPLIES = (Event.CALL_PROPOSED, Event.RUN_RETRIED, Event.RUN_COMPLETED, Event.RUN_FAILED)
_PROVIDERS = {"openai-chat": "openai", "openai-responses": "openai", "gemini": "gcp.gemini"}
# Only records with these actions can end a span.
ACTIONS = frozenset({Event.RUN_CONTINUED, *_ENDINGS, *_REPLIES, *OUTCOMES})


class Moment(NamedTuple):
    """An event within a span."""

    name: str
    at: datetime
    attributes: JsonObject


@dataclass(frozen=True)
class Outgoing:
    """A span that neither succeeded nor has an error says nothing of its outcome."""

    trace: str
    id: str
    parent: str
    name: str
    start: datetime
    end: datetime
    attributes: JsonObject  # A value of None is left out.
    succeeded: bool = False
    error: str = ""
    moments: list[Moment] = field(default_factory=list)
    is_request: bool = False  # It stands for a request to another service.


class RunSpans:
    def __init__(self, run: Run, *, with_content: bool) -> None:
        self._run, self._with_content = run, with_content
        self._trace = trace_ids.trace_of(run.id)

    def ended_by(self, record: AuditRecord) -> Iterator[Outgoing]:
        if not (step := self._step(record.step)):  # The run has been erased since.
            return
        if record.action in OUTCOMES:
            yield from self._of_call(step)
        # Each call of a turn cites that turn, and so does each fallback.
        is_repeat = record.fields.get("slot") or record.fields.get("follows")
        if record.action in _REPLIES and step.duration_ms is not None and not is_repeat:
            yield self._chat(step)
        if record.action in _ENDINGS or record.action == Event.RUN_CONTINUED:
            before = [each for each in self._boundaries if each.seq < record.seq]
            if before and before[-1].action in _OPENINGS:
                yield self._invocation(before[-1], record, step)

    def _invocation(self, opening: AuditRecord, ending: AuditRecord, last: Step) -> Outgoing:
        """The agent's work from a message, a retry or a replay until it stops or is interrupted.

        Later invocations hang under the first, so that the trace has one root.
        """
        run, own, root = self._run, self._id_of(opening), trace_ids.span_of(self._run.id)
        status, first = _ENDINGS.get(ending.action, "interrupted"), self._step(opening.step)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.agent,
            "agentdesk.run.status": status,
            "agentdesk.run.origin": run.origin_id,
        }
        if self._with_content:
            attributes |= content.of_invocation(first.content if first else None, last.content)
        errors = run.steps.filter(position__range=(opening.step, ending.step), kind=StepKind.ERROR)
        retries = [
            Moment("agentdesk.retry", each.at, _about_fault(each.ending.error))
            for each in errors.filter(call=None).order_by("position")
            if each.holding(steps.Error).retry_in_s is not None
        ]
        return Outgoing(
            self._trace,
            own,
            "" if own == root else root,
            f"invoke_agent {run.agent}",
            opening.at,
            ending.at,
            self._labels | attributes | _about_fault(last.ending.error),
            succeeded=status == RunStatus.COMPLETED,
            error=self._complaint(last.ending.error),
            moments=retries,
        )

    def _chat(self, step: Step) -> Outgoing:
        """The step is a turn, or the error that stands for a reply which could not be used."""
        reply, fault = step.holding(steps.Metered), step.ending.error
        provider, model = self._model_at(step.at)
        attributes: JsonObject = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": reply.input_tokens,
            "gen_ai.usage.output_tokens": reply.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.cached_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": reply.cache_write_tokens or None,
            "gen_ai.usage.reasoning.output_tokens": reply.reasoning_tokens or None,
            "agentdesk.cost": reply.cost,
        }
        if isinstance(reply, steps.ModelTurn):
            attributes["gen_ai.response.model"] = reply.model or None
            attributes["gen_ai.response.finish_reasons"] = [content.finish_reason(reply.turn)]
            attributes |= content.of_turn(self._run, step) if self._with_content else {}
        return Outgoing(
            self._trace,
            trace_ids.span_of(self._run.id, "chat", step.position),
            self._invocation_at(step.position),
            f"chat {model}",
            _began(step),
            step.at,
            self._labels | attributes | _about_fault(fault),
            succeeded=not fault,
            error=self._complaint(fault),
            is_request=True,
        )

    def _of_call(self, last: Step) -> Iterator[Outgoing]:
        """The spans that a call's outcome ends.

        An unknown outcome is sent at once, and how it is settled follows in a span beneath it.
        """
        call = Call.objects.select_related("turn").get(pk=str(last.call_id))
        earlier = list(call.steps.filter(position__lt=last.position).order_by("position"))
        if outcomes := [each for each in _attempts(earlier) if each.ending.status]:
            yield self._settlement(call, outcomes[-1], earlier, last)
        elif last.kind != StepKind.NOTICE:  # A late answer does not end a call that is retried.
            yield from self._wait(call, earlier)
            yield self._execution(call, [*earlier, last])

    def _wait(self, call: Call, earlier: list[Step]) -> Iterator[Outgoing]:
        """The wait stands beside the call's span, so that it never counts as the tool's time."""
        asked = next((each for each in earlier if each.kind == StepKind.REQUEST), None)
        if asked and (request := approvals.request_of(call)) and request.closed_at:
            yield Outgoing(
                self._trace,
                trace_ids.span_of(call.id, "wait"),
                self._invocation_at(call.turn.position),
                f"wait_for_people {call.tool}",
                asked.at,
                request.closed_at,
                self._about_call(call) | {"agentdesk.request.status": request.status},
                moments=_decisions(earlier),
            )

    def _execution(self, call: Call, its_steps: list[Step]) -> Outgoing:
        """A call that never ran takes no time, and is an error so that nobody takes it for done."""
        last, ending = its_steps[-1], its_steps[-1].ending
        attempts = _attempts(its_steps)
        proposed = call.turn.holding(steps.ModelTurn).calls[call.slot]
        attributes = self._about_call(call) | {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id if call.follows_id else proposed.id or call.id,
            "agentdesk.call.attempts": sum(each.duration_ms is not None for each in attempts),
            "agentdesk.call.follows": call.follows_id,
        }
        attributes |= content.of_call(call, ending) if self._with_content else {}
        return Outgoing(
            self._trace,
            trace_ids.span_of(call.id),
            self._invocation_at(call.turn.position),
            f"execute_tool {call.tool}",
            _began(attempts[0]),
            last.at,
            attributes | _about_outcome(ending),
            succeeded=ending.status == CallStatus.SUCCEEDED,
            error=self._complaint_of(ending),
            moments=[
                Moment("agentdesk.retry", each.at, _about_fault(each.ending.error))
                for each in attempts[:-1]
            ],
        )

    def _settlement(self, call: Call, doubt: Step, earlier: list[Step], last: Step) -> Outgoing:
        return Outgoing(
            self._trace,
            trace_ids.span_of(call.id, last.position),
            trace_ids.span_of(call.id),
            f"settle_outcome {call.tool}",
            doubt.at,
            last.at,
            self._about_call(call) | _about_outcome(last.ending),
            succeeded=last.ending.status == CallStatus.SUCCEEDED,
            error=self._complaint_of(last.ending),
            moments=_decisions([each for each in earlier if each.position > doubt.position]),
        )

    def _about_call(self, call: Call) -> JsonObject:
        return self._labels | {"agentdesk.call.id": call.id, "agentdesk.risk": call.risk or None}

    def _complaint_of(self, ending: steps.Outcome) -> str:
        if ending.status in NEVER_RAN and not self._with_content:
            return f"The call was {ending.status}, and did not run."
        return "" if ending.status == CallStatus.UNKNOWN else self._complaint(ending.error)

    def _complaint(self, fault: steps.Fault | None) -> str:
        """An error's message may quote arguments or a reviewer, so it counts as content."""
        return ((self._with_content and fault.message) or fault.type) if fault else ""

    def _model_at(self, moment: datetime) -> tuple[str | None, str]:
        """The provider and the model that the run's model meant in the settings of that time."""
        applied = SettingsVersion.objects.filter(applied_at__lte=moment).order_by("id")
        checksum = applied.values_list("hash", flat=True).last()
        model = in_force.version(checksum).config.models.get(self._run.model) if checksum else None
        if model is None:
            return None, self._run.model
        return _PROVIDERS.get(model.provider, model.provider), model.model or self._run.model

    def _step(self, position: int) -> Step | None:
        return self._run.steps.filter(position=position).first()

    def _invocation_at(self, position: int) -> str:
        openings = (each for each in reversed(self._boundaries) if each.action in _OPENINGS)
        return self._id_of(next(each for each in openings if each.step < position))

    def _id_of(self, opening: AuditRecord) -> str:
        part = [] if opening == self._boundaries[0] else [opening.step]
        return trace_ids.span_of(self._run.id, *part)

    @cached_property
    def _boundaries(self) -> list[AuditRecord]:
        own = AuditRecord.objects.filter(run=self._run.id).alias(did=unindexed("action"))
        return list(own.filter(did__in=[*_OPENINGS, *_ENDINGS]).defer("line").order_by("seq"))

    @cached_property
    def _labels(self) -> JsonObject:
        run = self._run
        return {
            "agentdesk.run.id": run.id,
            "gen_ai.conversation.id": run.session,
            "session.id": run.session,
            "user.id": run.user,
        }


def _began(step: Step) -> datetime:
    return step.at - timedelta(milliseconds=step.duration_ms or 0)


def _attempts(among: list[Step]) -> list[Step]:
    return [each for each in among if each.kind in (StepKind.RESULT, StepKind.ERROR)]


def _about_outcome(ending: steps.Outcome) -> JsonObject:
    """Backends count `error.type` as a failure, so an unknown outcome must not have it."""
    key = "agentdesk.error.type" if ending.status == CallStatus.UNKNOWN else "error.type"
    return {"agentdesk.call.status": ending.status} | _about_fault(ending.error, key)


def _about_fault(fault: steps.Fault | None, key: str = "error.type") -> JsonObject:
    return {key: fault.type} if fault else {}


def _decisions(among: list[Step]) -> list[Moment]:
    return [
        Moment("agentdesk.decision", step.at, {"decision": said.decision, "by": said.who})
        for step in among
        if isinstance(said := step.content, steps.Decision)
    ]
