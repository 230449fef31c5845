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
from agentdesk.runtime.gate import admission, concluding, execution, vetting
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from agentdesk.settings_file.mistakes import choices
from approvals import actions as approvals
from approvals import halts
from approvals.arguments import schemas, undeclared
from traces import lifecycle, payloads
from traces.actors import SYSTEM, Ability, Actor, Channel
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.messages import Failure, ProposedCall, Turn
from traces.models import Call, Run, Setup, Step
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, Invalid, TooMany
from traces.text import one_line
from traces.vocabulary import CallStatus, ErrorType, Mode, Risk, RunStatus, StepKind, StopReason

MAX_MESSAGES = 200
_Said = tuple[StepKind, str]  # a user's message or the model's turn, and its text


@dataclass(frozen=True)
class Submission:
    tool: str
    arguments: Json
    run: str | None = None
    agent: str | None = None
    context: JsonObject | None = None
    conversation: Sequence[_Said] = field(default_factory=list)
    cwd: str = ""
    defaults: Sequence[str] = ()  # the names of arguments that are only the tool's own defaults


@dataclass(frozen=True)
class Prepared:
    """A submission that has been vetted, which reaches outside and so comes before any lock."""

    settings: Settings
    submission: Submission
    run: Run  # not saved yet, if it is new
    vetted: Vetted


def prepare(submission: Submission, *, actor: Actor) -> Prepared:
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
    return Prepared(settings, submission, run, vetted)


@transaction.atomic
def submit(prepared: Prepared, *, actor: Actor) -> Call:
    submission, is_new = prepared.submission, prepared.run._state.adding
    if is_new:
        Setup.objects.bulk_create([prepared.run.setup], ignore_conflicts=True)
        prepared.run.save(force_insert=True)
    with lifecycle.locked(prepared.run.id) as run:
        lifecycle.require_content(run)
        if run.status == RunStatus.CANCELLED:
            raise Conflict("A person stopped this run, so it takes no more calls. Begin a new one.")
        if is_new or run.ended_at:
            body = {
                "text": "An agent that runs elsewhere " + ("began." if is_new else "came back.")
            }
            event, more = (
                (Event.RUN_STARTED, {"context": run.context})
                if is_new
                else (Event.RUN_CONTINUED, {})
            )
            lifecycle.record(
                run, event, StepKind.NOTICE, body | more, actor=actor, setup=run.setup_id
            )
            run.stop_reason, run.ended_at, run.round = "", None, run.round + 1
        lifecycle.add_requester(run, actor)
        _add_conversation(run, submission.conversation, actor)
        proposed = ProposedCall(submission.tool, _written(submission.arguments))
        turn = lifecycle.add_step(run, StepKind.TURN, Turn(calls=(proposed,)).to_json())
        if spent := limits.before_calls(run, prepared.settings.config.agent(run.agent), 1):
            return _refuse(run, turn, prepared.vetted, *spent)
        call = admission.admit(prepared.settings, run, turn, 0, prepared.vetted)
        if call.error_type == ErrorType.INBOX_FULL and call.error:
            raise TooMany(call.error["message"])
    return call


def submit_or_join(tool: str, arguments: Json, *, actor: Actor) -> Call:
    """For clients that repeat a call, since they cannot name it. A token has one run at a time."""
    key = payloads.sha256([actor.id, tool, payloads.canonical(arguments)])
    undelivered = Call.objects.filter(undelivered=key).exclude(
        risk=Risk.L1, run__ended_at__isnull=False
    )
    current = Run.objects.filter(
        status__in=[RunStatus.RUNNING, RunStatus.WAITING],
        attended=True,
        started_with_token=actor.token,
    )
    if call := undelivered.first():
        return call
    prepared = prepare(
        Submission(tool, arguments, current.values_list("id", flat=True).first()), actor=actor
    )
    with transaction.atomic():
        User.objects.select_for_update(no_key=True).get(username=actor.name)  # twins take turns
        if call := undelivered.first():
            return call
        call = submit(replace(prepared, run=current.first() or prepared.run), actor=actor)
        Call.objects.filter(pk=call.pk).update(undelivered=key)
    return call


def want(call: Call) -> None:
    """Say that a client is waiting for an approved call, and so let it start."""
    with lifecycle.locked(call.run_id) as run:
        waiting = Call.objects.filter(pk=call.pk, status=CallStatus.APPROVED, attempts=0).first()
        if waiting and waiting.wanted_at:  # it is on its way, and a worker may be looking at it
            Call.objects.filter(pk=call.pk).update(wanted_at=timezone.now())
        elif waiting and waiting.due_at and waiting.due_at > timezone.now():
            waiting.wanted_at = timezone.now()
            lifecycle.clear_call(run, waiting)


def claim(call: Call, *, actor: Actor) -> Call:
    _require_caller(call, actor)
    if not call.by_caller:
        raise Conflict("The desk runs this tool itself. Wait for the call's result.")
    if call.status == CallStatus.APPROVED and (claimed := execution.hand_over(call, actor)):
        return claimed
    call.refresh_from_db()
    if call.status == CallStatus.APPROVED and (halt := halts.hold(call.run.agent, call.tool)):
        raise Conflict(f"{halt.by} has halted {halt.scope}. Try again once that is lifted.")
    raise Conflict(f"This call is {call.status}. Only an approved one can be claimed, once.")


def report(call: Call, ending: Ending, said: Json, *, actor: Actor) -> None:
    """`said` is the result, or else what went wrong. A caller may follow no answer with one."""
    _require_caller(call, actor)
    settings = in_force.current()
    said = settings.redact(said)
    answer = outcome.Outcome(said) if ending == Ending.RESULT else outcome.failed(ending, said)
    with lifecycle.locked(call.run_id) as run:
        lifecycle.require_content(run)
        call.refresh_from_db()
        if not (call.by_caller and call.attempts):
            raise Conflict("This call was not claimed, so it has no outcome to report.")
        reports = [step.body for step in call.steps.all() if step.body.get("reported_by_caller")]
        if any(body["status"] != CallStatus.UNKNOWN for body in reports):
            raise Conflict("Its outcome was reported already.")
        concluding.record(settings, run, call, answer, actor)


def withdraw(call: Call, *, actor: Actor) -> None:
    _require_caller(call, actor)
    with lifecycle.locked(call.run_id) as run:
        call.refresh_from_db()
        if call.status not in (CallStatus.PENDING, CallStatus.APPROVED):
            raise Conflict(f"This call is {call.status}, so it cannot be withdrawn.")
        failure = Failure(ErrorType.CANCELLED, "Its caller withdrew it; it did not run.")
        approvals.call_off(run, call, CallStatus.CANCELLED, failure, actor=actor)


def _refuse(run: Run, turn: Step, vetted: Vetted, budget: StopReason, message: str) -> Call:
    """The desk cannot stop a loop that runs elsewhere, so it denies each call past a budget."""
    call = lifecycle.add_call(run, turn, 0, vetted.name, **vetted.columns)
    failure = Failure(ErrorType(budget), f"{message} The call did not run.")
    lifecycle.end_call(run, call, CallStatus.DENIED, failure, actor=SYSTEM)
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
    if (
        actor.can(Ability.CONFIRM) and actor.token != run.started_with_token
    ):  # or it could decide them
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


def _add_conversation(run: Run, conversation: Sequence[_Said], actor: Actor) -> None:
    """A caller may send all of it each time. What the run ends with already is passed over."""
    if not conversation:
        return
    steps = run.steps.filter(kind__in=[StepKind.MESSAGE, StepKind.TURN]).order_by("-position")
    known = [
        (step.kind, step.body["text"]) for step in steps[: 10 * MAX_MESSAGES] if step.body["text"]
    ][::-1]
    longest = min(len(known), len(conversation))
    overlap = next((n for n in range(longest, 0, -1) if known[-n:] == list(conversation[:n])), 0)
    for kind, text in conversation[overlap:]:
        body = {"text": text} if kind == StepKind.MESSAGE else Turn(text).to_json()
        step = lifecycle.add_step(run, kind, body)
        log.append(Event.RUN_CONTINUED, actor=actor, run=run, step=step)
        run.round += kind == StepKind.MESSAGE
