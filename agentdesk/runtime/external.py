"""Calls from agents whose loop runs elsewhere. The HTTP API and the MCP gateway both come here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from django.db import transaction
from django.utils import timezone

from agentdesk.accounts.models import User
from agentdesk.client.endings import Ending
from agentdesk.config import Config
from agentdesk.executors import outcome
from agentdesk.runtime import actions, in_force, limits
from agentdesk.runtime.gate import admission, conclusion, execution, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from agentdesk.settings_file.mistakes import choices
from approvals import actions as approvals
from approvals import halts
from approvals.arguments import schemas, undeclared
from traces import payloads, steps
from traces.actors import SYSTEM, Ability, Actor, Channel
from traces.audit.events import Event
from traces.fields import new_id
from traces.lifecycle import calls, runs
from traces.lifecycle.work import Work, beginning, locked
from traces.messages import Failure, ProposedCall
from traces.models import Call, Run, Setup, Step
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, Invalid, TooMany
from traces.text import one_line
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
    run: str | None = None
    agent: str | None = None
    context: JsonObject | None = None
    conversation: Sequence[_Said] = field(default_factory=list)
    cwd: str = ""
    defaults: Sequence[str] = ()  # These arguments only repeat the tool's own defaults.


@dataclass(frozen=True)
class Checked:
    """A submission that has been vetted, which reaches outside and so comes before any lock."""

    settings: Settings
    submission: Submission
    run: Run  # A new run has not been saved yet.
    vetted: Vetted


def check(submission: Submission, *, actor: Actor) -> Checked:
    actor.require(Ability.RUN)
    settings = in_force.current()
    run = (
        _own_run(submission, actor)
        if submission.run
        else _new_run(settings.config, submission, actor)
    )
    actions.require_may_run(actor, run.agent)
    submission = replace(submission, arguments=_less_idle_defaults(settings.config, submission))
    text = _written(submission.arguments)
    vetted = vetting.vet(settings, run, submission.tool, text, cwd=submission.cwd)
    return Checked(settings, submission, run, vetted)


def submit(checked: Checked, *, actor: Actor) -> Call:
    settings, submission = checked.settings, checked.submission
    is_new = checked.run._state.adding
    with beginning(checked.run) if is_new else locked(checked.run.id) as work:
        run = work.run
        runs.require_content(run)
        if run.status == RunStatus.CANCELLED:
            raise Conflict("A person stopped this run, so it takes no more calls. Begin a new one.")
        if is_new:
            runs.begin_external(work, actor=actor)
        elif run.ended_at:
            runs.reopen(work, actor=actor)
        runs.add_requester(run, actor)
        _add_conversation(work, submission.conversation, actor)
        proposed = ProposedCall(submission.tool, _written(submission.arguments))
        turn = work.add_step(steps.ModelTurn(calls=(proposed,)))
        if spent := limits.before_calls(run, settings.config.agent(run.agent), 1):
            return _refuse(work, turn, checked.vetted, *spent)
        call = admission.admit(work, settings, turn, 0, checked.vetted)
        if call.error_type == ErrorType.INBOX_FULL and call.error:
            raise TooMany(call.error["message"])
    return call


def submit_or_join(tool: str, arguments: Json, *, actor: Actor) -> Call:
    """An MCP client cannot name its call, so a repeat joins it. A token has one run at a time."""
    key = payloads.sha256([actor.id, tool, payloads.canonical(arguments)])
    undelivered = Call.objects.filter(join_key=key).exclude(
        risk=Risk.L1, run__ended_at__isnull=False
    )
    current = Run.objects.filter(
        status__in=[RunStatus.RUNNING, RunStatus.WAITING],
        attended=True,
        started_with_token=actor.token,
    )
    if call := undelivered.first():
        return call
    checked = check(
        Submission(tool, arguments, current.values_list("id", flat=True).first()), actor=actor
    )
    with transaction.atomic():
        # Locking the account keeps two copies of one submission from both making a call.
        User.objects.select_for_update(no_key=True).get(username=actor.name)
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
    """`said` is the result, or else what went wrong. A caller may follow no answer with one."""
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


def _less_idle_defaults(config: Config, submission: Submission) -> Json:
    """Reviewers and rules see a default if the schema allows it. Any other is the tool's affair."""
    arguments, tool = submission.arguments, config.tools.get(submission.tool)
    if not (submission.defaults and isinstance(arguments, dict) and tool and tool.parameters):
        return arguments
    idle = undeclared.names(arguments, schemas.compiled(tool.parameters)) & {*submission.defaults}
    return {name: value for name, value in arguments.items() if name not in idle}


def _written(arguments: Json) -> str:
    return arguments if isinstance(arguments, str) else payloads.dumps(arguments)


def _own_run(submission: Submission, actor: Actor) -> Run:
    run = Run.objects.find(submission.run or "", actor)
    if run.mode != Mode.EXTERNAL or run.started_by_id != actor.id:
        raise Forbidden("Calls can only be added to one of your own external runs.")
    if actor.can(Ability.CONFIRM) and actor.token != run.started_with_token:
        raise Forbidden("An account that decides calls must keep to the token that began the run.")
    if submission.agent not in (None, run.agent) or submission.context not in (None, run.context):
        raise Conflict("A run keeps the agent and the context that it began with.")
    return run


def _new_run(config: Config, submission: Submission, actor: Actor) -> Run:
    """An account that is tied to no agent, and names none, gets one that lists the tool."""
    fitting = sorted(
        config.agents.items(), key=lambda a: (not a[1].allows(submission.tool), bool(a[1].model))
    )
    agent = submission.agent or actor.agent or next((name for name, _ in fitting), "")
    if agent not in config.agents:
        name = one_line(agent, 80)
        raise Invalid(f"There is no agent {name!r}. {choices(name, config.agents, 'agents')}")
    actions.require_portable(context := submission.context or {})
    said = (text for kind, text in submission.conversation if kind == StepKind.MESSAGE)
    return Run(
        id=new_id("run"),
        agent=agent,
        mode=Mode.EXTERNAL,
        title=one_line(next(said, f"{submission.tool}, from {actor.name}")),
        setup=Setup.of("", config.declarations(agent)),
        context=context,
        started_by_id=actor.id,
        started_with_token=actor.token,
        idle_s=config.server.idle_s,
        attended=actor.channel == Channel.MCP,
    )


def _add_conversation(work: Work, conversation: Sequence[_Said], actor: Actor) -> None:
    """A caller may send all of it each time. What the run ends with already is passed over."""
    if not conversation:
        return
    newest = work.run.steps.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN]).order_by("-position")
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
