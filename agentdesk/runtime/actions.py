"""What people and programs do to runs: start them, write to them, retry and cancel them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from django.db.models import Q

from agentdesk.runtime import in_force, privacy
from agentdesk.settings_file.mistakes import choices, require_known
from approvals import actions as approvals
from approvals import halts
from approvals.models import Halt
from traces import masking
from traces.actors import Ability, Actor
from traces.fields import new_id
from traces.lifecycle import runs
from traces.lifecycle.work import Work, beginning, locked
from traces.models import Run, Setup
from traces.models.run import RETRIABLE
from traces.payloads import JsonObject
from traces.refusals import Conflict, Forbidden, Invalid
from traces.search import finder, query
from traces.text import one_line
from traces.vocabulary import Mode, RunStatus, Verdict

MAX_INPUT = 1_000_000
MAX_RETRIED = 1_000
MAX_CONTEXT = 8_000  # The context travels to HTTP tools in a header.


@masking.unmasked
def start_run(
    agent: str,
    text: str,
    context: JsonObject,
    names: Mapping[str, str | None] = {},
    earlier: Sequence[runs.Said] = (),
    *,
    actor: Actor,
) -> Run:
    """`names` are as `names_of` gives them, and `earlier` is the conversation before `text`."""
    require_may_run(actor, agent)
    config = in_force.seen_by(actor)
    startable = [name for name, declared in config.agents.items() if declared.model]
    if agent not in startable:
        name = one_line(agent, 80)
        problem = "has no model" if agent in config.agents else "does not exist"
        raise Invalid(f"The agent {name!r} {problem}. {choices(name, startable, 'agents')}")
    require_sendable(text)
    require_portable(context)
    said = [each.text for each in earlier]
    privacy.refuse_masks(config, input=text, context=context, messages=said, **names)
    if any(len(each.text) > MAX_INPUT for each in earlier):
        raise Invalid(f"One of the messages is longer than {MAX_INPUT:,} characters.")

    declared = config.agents[agent]
    run = Run(
        id=new_id("run"),
        agent=agent,
        title=one_line(text),
        setup=Setup.of(declared.system, config.declarations(agent)),
        model=declared.model or "",
        max_steps=declared.max_steps,
        context=context,
        started_by_id=actor.id,
        started_with_token=actor.token,
        **names,
    )
    with beginning(run) as work:
        runs.begin(work, text, [each for each in earlier if each.text.strip()], actor=actor)
    return run


@masking.unmasked
def review_run(run: Run, verdict: Verdict, note: str, kind: str | None, *, actor: Actor) -> Run:
    if kind and kind not in (known := in_force.current().config.review.all_classes):
        raise Invalid(f"There is no such failure_class. It may be {', '.join(known)}.")
    return runs.review(run, verdict, note, kind or None, actor=actor)


def names_of(session: str | None, user: str | None) -> dict[str, str | None]:
    """Check a run's session and end user. Neither is tidied, as it might then equal another."""
    names = {"session": session or None, "user": user or None}
    for key, name in names.items():
        if name and one_line(name) != name:
            raise Invalid(f"The {key} must be one line of up to 200 visible characters.")
    return names


@masking.unmasked
def send_message(run: Run, text: str, *, interrupt: bool = False, actor: Actor) -> Run:
    require_may_write(actor, run)
    require_sendable(text)
    privacy.refuse_masks(in_force.current().config, input=text)
    with locked(run.id) as work:
        run = work.run
        runs.require_content(run)
        if run.mode != Mode.LIVE:
            raise Conflict(f"This run is {run.mode}. Only live runs take messages.")
        if interrupt and not run.ended_at:
            _interrupt(work, actor)
        runs.add_message(work, text, actor=actor)
        run.follows_origin = False
    return run


def _interrupt(work: Work, actor: Actor) -> None:
    """Drop the turn and the unclaimed calls. A running tool finishes, and the message waits."""
    if any(call.unsettled for call in work.open_calls):
        raise Conflict("A call in this run has an unknown outcome. Settle that first.")
    why = "The user sent a new message before this call was decided; it did not run."
    approvals.cancel_unclaimed(work, why, actor=actor)
    if work.run.leased:  # Its worker finds the lease gone, and drops the reply.
        runs.end_turn(work)


@masking.unmasked
def retry_run(run: Run, *, actor: Actor) -> Run:
    require_may_write(actor, run)
    with locked(run.id) as work:
        run = work.run
        runs.require_content(run)
        if not run.is_retriable:
            state = run.status if run.mode in (Mode.LIVE, Mode.DRY) else run.mode
            state += f" ({run.stop_reason})" if state == RunStatus.FAILED else ""
            raise Conflict(f"This run is {state}. Only a failure at the model can be retried.")
        runs.retry(work, actor=actor)
    return run


class Retried(NamedTuple):
    runs: int
    not_allowed: int  # These runs are other people's, or another agent's.
    has_more: bool


def retry_found(search: str, *, actor: Actor) -> Retried:
    """Retry the runs that the search finds and that failed at the model, up to `MAX_RETRIED`."""
    actor.require(Ability.RUN)
    wanted, done, not_allowed = query.parse(search), 0, 0
    wanted.conditions.append(query.Condition(RETRIABLE & Q(status=RunStatus.FAILED)))
    for run_id in finder.every_id(wanted, actor):
        if done == MAX_RETRIED:
            return Retried(done, not_allowed, True)
        try:
            with suppress(Conflict):  # Someone else has just retried it.
                retry_run(Run.objects.get(pk=run_id), actor=actor)
                done += 1
        except Forbidden:
            not_allowed += 1
    return Retried(done, not_allowed, False)


@masking.unmasked
def cancel_run(run: Run, *, actor: Actor) -> Run:
    """Stop the run. A tool that is running is left to finish, so that its outcome is known."""
    require_may_run(actor, run.agent)
    with locked(run.id) as work:
        run = work.run
        if run.status == RunStatus.CANCELLED:
            return run
        if run.ended_at:
            raise Conflict("This run has already ended.")
        runs.cancel(work, actor=actor)
        approvals.cancel_unclaimed(work, "The run was cancelled before this call ran.", actor=actor)
    return run


def halt(agent: str, tool: str, reason: str, *, actor: Actor) -> Halt:
    """Pull the stop switch. The name is checked, since a misspelt one would halt nothing."""
    actor.require(Ability.DECIDE)
    config = in_force.seen_by(actor)
    for kind, name, known in (("agent", agent, config.agents), ("tool", tool, config.tools)):
        if name:
            require_known(kind, name, known)
    return halts.pull(agent=agent, tool=tool, reason=reason, actor=actor)


def require_may_run(actor: Actor, agent: str) -> None:
    actor.require(Ability.RUN)
    if not actor.may_run(agent):
        raise Forbidden(f"This account is tied to the agent {actor.agent}.")


def require_may_write(actor: Actor, run: Run) -> None:
    """A message or a live replay acts with the run's context, given for whoever started it."""
    require_may_run(actor, run.agent)
    if actor.id != run.started_by_id and not actor.can(Ability.DECIDE):
        raise Forbidden(
            "Someone else started this run, so only an approver may add to it or run it again."
        )


def require_sendable(text: str) -> None:
    if not text.strip():
        raise Invalid("The input is empty. Say what the agent should do.")
    if len(text) > MAX_INPUT:
        raise Invalid(f"The input is longer than {MAX_INPUT:,} characters.")


def require_portable(context: JsonObject) -> None:
    if len(json.dumps(context, separators=(",", ":"))) > MAX_CONTEXT:
        raise Invalid(f"The context is longer than {MAX_CONTEXT:,} characters of JSON.")
