"""Calls from agents whose loop runs elsewhere. The HTTP API and the MCP gateway both come here."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from django.db import transaction
from django.utils import timezone

from agentdesk.client.endings import Ending
from agentdesk.config import Config
from agentdesk.executors import outcome
from agentdesk.runtime import actions, external_runs, in_force, limits
from agentdesk.runtime.external_runs import Address
from agentdesk.runtime.gate import admission, conclusion, execution, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import halts
from approvals.arguments import schemas, undeclared
from traces import payloads, steps
from traces.actors import SYSTEM, Ability, Actor
from traces.audit.events import Event
from traces.importing import span_runs
from traces.lifecycle import calls, runs
from traces.lifecycle.work import Work, beginning, locked
from traces.messages import Failure, ProposedCall
from traces.models import Call, Run, Step
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, TooMany
from traces.spans import TraceContext
from traces.vocabulary import (
    UNCLAIMED,
    CallStatus,
    ErrorType,
    Mode,
    Risk,
    RunStatus,
    StepKind,
    StopReason,
)

MAX_MESSAGES = 200
_Said = tuple[StepKind, str]  # The kind is a user's message or the model's turn.


@dataclass(frozen=True)
class Submission:
    tool: str
    arguments: Json
    address: Address = field(default_factory=Address)
    span: str = ""  # The caller makes the call within this span of the address's trace.
    conversation: Sequence[_Said] = field(default_factory=list)
    cwd: str = ""
    defaults: Sequence[str] = ()  # These arguments only repeat the tool's own defaults.
    copy: int = 0  # This tells apart identical calls that their caller means separately.
    described: JsonObject = field(default_factory=dict)  # The caller says this of its function.

    def join_key(self, actor: Actor) -> str | None:
        """The hash by which a repeat finds this call. Only a call in a named session has one."""
        if not self.address.session:
            return None
        call = [self.tool, payloads.canonical(self.arguments), self.cwd, self.copy]
        return payloads.sha256([actor.id, self.address.session, *call])


@dataclass(frozen=True)
class Checked:
    """A submission that has been vetted, which reaches outside and so comes before any lock."""

    settings: Settings
    submission: Submission
    run: Run  # A new run has not been saved yet.
    arguments: str
    vetted: Vetted


def check(submission: Submission, *, actor: Actor) -> Checked:
    actor.require(Ability.RUN)
    settings = in_force.current()
    config, address, tool = settings.config, submission.address, submission.tool
    title = next((text for kind, text in submission.conversation if kind == StepKind.MESSAGE), "")
    run = external_runs.find(config, address, tool, actor) or external_runs.new(
        config, address, tool, title, actor
    )
    actions.require_may_run(actor, run.agent)
    text = _written(_less_idle_defaults(config, submission))
    vetted = vetting.vet(settings, run, tool, text, cwd=submission.cwd)
    if declared := vetted.tool:
        unsaid = {
            key: said for key, said in submission.described.items() if not getattr(declared, key)
        }
        vetted = replace(vetted, described=unsaid)
    return Checked(settings, submission, run, text, vetted)


def submit(checked: Checked, *, actor: Actor) -> Call:
    settings, submission = checked.settings, checked.submission
    with _working_on(checked, actor) as work:
        run, address = work.run, submission.address
        runs.require_content(run)
        if run.status == RunStatus.CANCELLED:
            raise Conflict("A person stopped this run, so it takes no more calls. Begin a new one.")
        if run.ended_at:
            runs.reopen(work, actor=actor)
        run.session, run.user = address.session or run.session, address.user or run.user
        run.has_named_user |= bool(address.user)
        run.spans_read, run.reading_until = 0, None  # One of its spans may be this very call.
        runs.add_requester(run, actor)
        _add_conversation(work, submission.conversation, actor)
        proposed = ProposedCall(submission.tool, checked.arguments)
        turn = work.add_step(steps.ModelTurn(calls=(proposed,)))
        if spent := limits.before_calls(run, settings.config.agent(run.agent), 1):
            return _refuse(work, turn, checked.vetted, *spent)
        call = admission.admit(work, settings, turn, 0, checked.vetted)
        if call.error_type == ErrorType.INBOX_FULL and call.error:
            raise TooMany(call.error["message"])
        call.span = submission.span if run.trace and run.trace == address.trace else None
        if not call.ended_at and call.risk != Risk.L1:  # A read can simply be made again.
            call.join_key = submission.join_key(actor)
    return call


@contextmanager
def _working_on(checked: Checked, actor: Actor) -> Iterator[Work]:
    """Lock the call's run, or begin it. Another call may have begun it since this was checked."""
    run, address = checked.run, checked.submission.address
    with ExitStack() as stack:
        if run._state.adding and (address.trace or address.session):
            stack.enter_context(transaction.atomic())
            span_runs.hold_account(actor)
            alike = replace(address, agent=run.agent, context=run.context)
            tool = checked.submission.tool
            run = external_runs.find(checked.settings.config, alike, tool, actor) or run
        if not run._state.adding:
            work = stack.enter_context(locked(run.id))
        elif of_spans := external_runs.of_spans(address, actor):
            work = stack.enter_context(locked(of_spans.id))
            runs.require_content(work.run)
            runs.join(work, run, actor=actor)
        else:
            run.import_key = external_runs.key_for(run.trace, actor) if run.trace else None
            work = stack.enter_context(beginning(run))
            runs.begin_external(work, actor=actor)
        yield work


def submit_or_join(tool: str, arguments: Json, within: TraceContext, *, actor: Actor) -> Call:
    """Submit an MCP client's call. A client cannot name its call, so a repeat joins the first.

    Outside any trace, a token has one run at a time.
    """
    key = payloads.sha256([actor.id, tool, payloads.canonical(arguments)])
    undelivered = Call.objects.filter(join_key=key).exclude(
        risk=Risk.L1, run__ended_at__isnull=False
    )
    current = Run.objects.filter(
        status__in=[RunStatus.RUNNING, RunStatus.WAITING],
        attended=True,
        started_with_token=actor.token,
        trace=None,
    )
    current = current.none() if within.trace else current
    if call := undelivered.first():
        return call
    address = Address(current.values_list("id", flat=True).first(), trace=within.trace or None)
    checked = check(Submission(tool, arguments, address, within.span), actor=actor)
    with transaction.atomic():
        span_runs.hold_account(actor)  # Or two copies of one submission could both make a call.
        if call := undelivered.first():
            return call
        call = submit(replace(checked, run=current.first() or checked.run), actor=actor)
        Call.objects.filter(pk=call.pk).update(join_key=key)
    return call


def want(seen: Call) -> None:
    """Say that a client is waiting for an approved call, and so let it start."""
    with locked(seen.run_id) as work:
        call, now = work.call(seen.id), timezone.now()
        if call.status != CallStatus.APPROVED or call.attempts:
            return
        if call.wanted_at:  # The call is on its way, and a worker may be looking at it.
            call.wanted_at = now
        elif call.due_at and call.due_at > now:
            call.wanted_at = now
            calls.clear(work, call)


def claim(call: Call, *, actor: Actor) -> Call:
    _require_caller(call, actor)
    if not call.by_caller:
        raise Conflict("The desk runs this tool itself. Wait for the call's result.")
    if call.status == CallStatus.APPROVED and (claimed := execution.hand_over(call, actor)):
        return claimed
    call.refresh_from_db()
    if call.status == CallStatus.APPROVED and (halt := halts.covering(call.run.agent, call.tool)):
        raise Conflict(f"{halt.by} has halted {halt.scope}. Try again once that is lifted.")
    raise Conflict(f"This call is {call.status}. Only an approved one can be claimed, once.")


def report(call: Call, ending: Ending, said: Json, *, actor: Actor) -> None:
    """Record how a call that its caller ran has ended. `said` is its result, or what went wrong.

    A caller that has reported no answer may report again, once it has one.
    """
    _require_caller(call, actor)
    settings = in_force.current()
    said = settings.redact(said)
    answer = outcome.Outcome(said) if ending == Ending.RESULT else outcome.failed(ending, said)
    with locked(call.run_id) as work:
        runs.require_content(work.run)
        call = work.call(call.id)
        if not (call.by_caller and call.attempts):
            raise Conflict("This call was not claimed, so it has no outcome to report.")
        reports = [step.ending for step in call.steps.all() if step.ending.reported_by_caller]
        if any(each.status != CallStatus.UNKNOWN for each in reports):
            raise Conflict("Its outcome was reported already.")
        conclusion.record(work, settings, call, answer, actor)


def withdraw(call: Call, *, actor: Actor) -> None:
    _require_caller(call, actor)
    with locked(call.run_id) as work:
        call = work.call(call.id)
        if call.status not in UNCLAIMED:
            raise Conflict(f"This call is {call.status}, so it cannot be withdrawn.")
        failure = Failure(ErrorType.CANCELLED, "Its caller withdrew it; it did not run.")
        approvals.call_off(work, call, CallStatus.CANCELLED, failure, actor=actor)


def _refuse(work: Work, turn: Step, vetted: Vetted, budget: StopReason, message: str) -> Call:
    """The desk cannot stop a loop that runs elsewhere, so it denies each call past a budget."""
    call = calls.propose(work, turn, 0, vetted.name, **vetted.columns)
    failure = Failure(ErrorType(budget), f"{message} The call did not run.")
    calls.call_off(work, call, CallStatus.DENIED, failure, actor=SYSTEM)
    return call


def _require_caller(call: Call, actor: Actor) -> None:
    actor.require(Ability.RUN)
    if call.run.mode != Mode.EXTERNAL or call.run.started_by_id != actor.id:
        raise Forbidden("Only the account that submitted a call may do this.")
    calls.require_gated(call)


def _less_idle_defaults(config: Config, submission: Submission) -> Json:
    """Drop the arguments that only repeat the function's defaults and that the schema lacks."""
    arguments, tool = submission.arguments, config.tools.get(submission.tool)
    if not (submission.defaults and isinstance(arguments, dict) and tool and tool.parameters):
        return arguments
    idle = undeclared.names(arguments, schemas.compiled(tool.parameters)) & {*submission.defaults}
    return {name: value for name, value in arguments.items() if name not in idle}


def _written(arguments: Json) -> str:
    return arguments if isinstance(arguments, str) else payloads.dumps(arguments)


def _add_conversation(work: Work, conversation: Sequence[_Said], actor: Actor) -> None:
    """Add the messages that the run lacks. A caller may send its whole conversation each time."""
    if not conversation:
        return
    own = work.run.steps.filter(position__lte=work.run.step_count)
    newest = own.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN]).order_by("-position")
    known = [
        (said.kind, said.text)
        for step in list(newest[: 10 * MAX_MESSAGES])[::-1]
        if isinstance(said := step.content, steps.Message | steps.ModelTurn) and said.text
    ]
    longest = min(len(known), len(conversation))
    overlap = next((n for n in range(longest, 0, -1) if known[-n:] == list(conversation[:n])), 0)
    for kind, text in conversation[overlap:]:
        shape = steps.Message if kind == StepKind.MESSAGE else steps.ModelTurn
        work.log(Event.RUN_CONTINUED, actor=actor, step=work.add_step(shape(text=text)))
        work.run.round += kind == StepKind.MESSAGE
