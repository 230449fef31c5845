"""Checking that a call may be considered at all. Vetting only reads, and records nothing."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from agentdesk.addresses import is_url
from agentdesk.client.endings import Ending
from agentdesk.config import Tool
from agentdesk.executors.factory import consultation_executor, validation_executor, why_unsendable
from agentdesk.executors.outcome import Executor, Invocation, Outcome
from agentdesk.runtime import leases
from agentdesk.runtime.gate import marks, offers, tracing
from agentdesk.runtime.in_force import Settings
from approvals import arguments
from approvals.arguments.repair import Repairs
from traces import history, masking, payloads, steps, window
from traces.messages import Failure
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.text import clip, one_line
from traces.vocabulary import ErrorType, Risk

logger = logging.getLogger(__name__)
_MAX_PREVIEW = 100_000


@dataclass(frozen=True)
class Vetted:
    """A call as vetting found it. With a `failure`, it is refused before any rule sees it."""

    name: str
    arguments: Json
    tool: Tool | None = None
    repairs: tuple[str, ...] = ()
    preview: Json = None
    failure: Failure | None = None
    cwd: str = ""  # Its caller will run it in this folder.
    part: str | None = None  # A call that reads an earlier result is answered with this.
    described: JsonObject = field(default_factory=dict)  # Its caller says this of the tool.

    @property
    def is_the_desks(self) -> bool:
        return self.tool is offers.QUESTION or self.tool is offers.READER

    @property
    def preview_hash(self) -> str:
        """A page holds this, so under a mask it must not confirm a guess at the true preview."""
        return payloads.sha256(masking.shown(self.preview))

    @property
    def declared_risk(self) -> str:
        return (self.tool.risk or Risk.L3) if self.tool and not self.is_the_desks else ""

    @property
    def columns(self) -> JsonObject:
        """The fields that a new Call row takes from this vetting."""
        by_caller = self.tool is not None and not (self.tool.target or self.is_the_desks)
        return {
            "arguments": self.arguments,
            "cwd": self.cwd,
            "repairs": self.repairs,
            "risk": self.declared_risk,
            "by_caller": by_caller,
        }

    def as_shown(self, settings: Settings) -> steps.Asking:
        """What a reviewer is asked about."""
        assert self.tool and not self.failure
        return steps.Asking(
            arguments=self.arguments,
            target=self.tool.target,
            preview=self.preview,
            review_note=self.tool.review_note,
            settings=settings.hash,
            cwd=self.cwd,
            defaults=self.tool.assumes(self.arguments),
            described=self.described,
        )


def vet(
    settings: Settings,
    run: Run,
    name: str,
    text: str,
    *,
    call: Call | None = None,
    cwd: str = "",
    repair: bool = True,
    check: bool = True,
) -> Vetted:
    """Check a new call, or the stored `call`, and take its preview.

    `text` is the arguments as they were written. With `check`, the business rule and a Python
    function's annotations are tried too.
    """
    offered = offers.offered_to(settings.config, run, name)
    vetted = replace(read(offered, name, text, repair=repair), cwd=cwd)
    if vetted.failure or not (tool := vetted.tool):
        return vetted
    if vetted.is_the_desks:
        return _with_part(run, vetted) if tool is offers.READER else vetted
    ask = partial(_ask, settings, run, call, tool, vetted.arguments)
    try:
        failure = marks.written_back(settings.config, run, vetted.arguments, tool)
        if not failure and tool.python and check:
            failure = _unfit(settings, run, tool.python, vetted.arguments, tool.timeout_s)
        if not failure and tool.check and check:
            failure = _objection(ask("check"))
        if not failure and tool.preview:
            answer = ask("preview")
            return replace(vetted, preview=answer.result, failure=_preview_fault(answer))
    except Exception as error:
        failure = _fault(error)
    return replace(vetted, failure=failure)


def vet_again(settings: Settings, call: Call, *, check: bool = True) -> Vetted:
    """A fresh look at a stored call. Its arguments stay as they are, whatever a schema says now."""
    text = payloads.dumps(call.arguments)
    return vet(
        settings, call.run, call.tool, text, call=call, cwd=call.cwd, repair=False, check=check
    )


def read(offered: Mapping[str, Tool], name: str, text: str, *, repair: bool = True) -> Vetted:
    """Do the part of vetting that calls nothing: allowlist, parse, repair, schema and request."""
    tool = offered.get(name)
    if tool is None:
        # The words do not say whether the tool exists, so the model learns only of its own.
        known = ", ".join(offered) or "none"
        message = f"This agent has no tool named {one_line(name, 80)!r}. Its tools: {known}."
        received = arguments.read(text, {}).value
        return Vetted(name, received, failure=Failure(ErrorType.UNKNOWN_TOOL, message))
    repairs = Repairs.WITH_DEFAULTS if tool.sends_defaults else Repairs.READINGS
    try:
        parsed = arguments.read(text, tool.parameters or {}, repairs if repair else Repairs.NONE)
        if not parsed.failure and (why := why_unsendable(tool, parsed.value)):
            parsed = replace(parsed, failure=Failure(ErrorType.SCHEMA_VIOLATION, why))
    except Exception as error:
        return Vetted(name, text, tool, failure=_fault(error))
    return Vetted(name, parsed.value, tool, parsed.repairs, failure=parsed.failure)


def _with_part(run: Run, vetted: Vetted) -> Vetted:
    """Answer a call of the desk's own tool that reads a part of an earlier result."""
    wanted = dict(vetted.arguments)
    if (text := history.whole_result(run, number := wanted.pop("result"))) is None:
        failure = Failure(ErrorType.BUSINESS_RULE, f"This run has no result {number} yet.")
        return replace(vetted, failure=failure)
    return replace(vetted, part=window.part_of(text, **wanted))


def _fault(error: Exception) -> Failure:
    logger.exception("Could not vet a call")
    return Failure(ErrorType.GATE_ERROR, f"Checking the call failed: {type(error).__name__}")


def consult(
    settings: Settings, tool: Tool, target: str, method: str, invocation: Invocation
) -> Outcome:
    """Call the function or address that is the tool's check, its preview or its sandbox."""
    if not is_url(target):  # A function may name an argument that the tool has a default for.
        given = invocation.arguments
        invocation = replace(invocation, arguments=given | tool.assumes(given))
    with consultation_executor(target, settings.code, method) as executor:
        return invoke(executor, invocation, settings)


def invoke(executor: Executor, invocation: Invocation, settings: Settings) -> Outcome:
    """Run the executor without holding a connection, and take any secret out of its answer."""
    leases.release_connection()
    answer = executor(invocation)
    failure = answer.failure
    if failure:
        failure = replace(failure, message=settings.redact(failure.message))
    return replace(answer, result=settings.redact(answer.result), failure=failure)


def _unfit(
    settings: Settings, run: Run, function: str, values: JsonObject, timeout_s: float
) -> Failure | None:
    """Try the arguments on the function's annotations. If it cannot be loaded, it fails later."""
    for _ in range(2):  # A process may be stuck in a task that an earlier tool left behind.
        with validation_executor(function, settings.code) as executor:
            answer = invoke(executor, Invocation(values, {}, timeout_s, run.id), settings)
        if answer.answered:
            break
    if answer.failure is None or answer.failure.type == ErrorType.UNREACHABLE:
        return None
    if answer.failure.type in (ErrorType.SCHEMA_VIOLATION, ErrorType.GATE_ERROR):
        return answer.failure
    return Failure(
        ErrorType.GATE_ERROR, f"The arguments could not be validated. {answer.failure.message}"
    )


def _ask(
    settings: Settings,
    run: Run,
    call: Call | None,
    tool: Tool,
    values: JsonObject,
    role: Literal["check", "preview"],
) -> Outcome:
    within = tracing.traceparent(run, call)
    invocation = Invocation(
        values, run.context, tool.timeout_s, run.id, "", tool.headers_env, within
    )
    return consult(settings, tool, getattr(tool, role), tool.method_of(role), invocation)


def _objection(answer: Outcome) -> Failure | None:
    """Read the answer of a tool's check. Only a plain yes or an empty answer passes."""
    if answer.failure:
        if answer.faulted or answer.ending == Ending.NEVER_BEGAN:
            message = f"The tool's check could not be run. {answer.failure.message}"
            return Failure(ErrorType.GATE_ERROR, message)
        return Failure(ErrorType.BUSINESS_RULE, answer.failure.message)
    match answer.result:
        case None | True | "" | {"ok": True}:
            return None
        case dict(said) if not said:
            return None
        case False:
            reason = "The tool's check refused these arguments."
        case {"reason": str(reason)}:
            pass
        case said:
            reason = payloads.as_text(said)
    return Failure(ErrorType.BUSINESS_RULE, clip(reason, 2000))


def _preview_fault(answer: Outcome) -> Failure | None:
    if answer.failure:
        fault = answer.failure.message
    elif len(payloads.dumps(answer.result)) > _MAX_PREVIEW:
        fault = f"It is longer than {_MAX_PREVIEW:,} characters."
    else:
        return None
    return Failure(ErrorType.GATE_ERROR, f"The tool's preview could not be taken. {fault}")
