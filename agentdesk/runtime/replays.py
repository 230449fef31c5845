"""Making a new run from an old one. The old run is never changed, and no approval carries over."""

from dataclasses import dataclass, replace

from django.db import transaction

from agentdesk.config import Agent, Config
from agentdesk.runtime import actions, in_force
from agentdesk.runtime.gate import rehearsal
from agentdesk.settings_file.mistakes import choices
from traces import masking, steps
from traces.actors import Actor
from traces.audit import log
from traces.fields import new_id
from traces.lifecycle import runs
from traces.lifecycle.work import locked
from traces.models import Run
from traces.models.team import agents_in, hidden_from, mention
from traces.recording import Recording
from traces.refusals import Conflict, Forbidden, Invalid
from traces.replay import archive, comparison, lineage
from traces.text import one_line
from traces.vocabulary import Mode, RunStatus, StepKind

MODES = (Mode.RECORDED, Mode.DRY, Mode.LIVE)


@dataclass(frozen=True)
class Changes:
    """What a replay does otherwise than today's settings and the recording say."""

    agent: str | None = None
    model: str | None = None
    system: str | None = None
    input: str | None = None


def is_on_offer(run: Run, actor: Actor) -> bool:
    """Pages replay a run as its own agent, or as a chosen one if the settings lack that."""
    if actor.may_run(run.agent):
        return True
    declared = in_force.current().config.agents
    return run.agent not in declared and any(map(actor.may_run, declared))


@masking.unmasked
def replay(
    origin: Run, mode: Mode, from_step: str | None, changes: Changes, *, actor: Actor
) -> Run:
    agent = changes.agent or origin.agent
    actions.require_may_run(actor, agent)
    if mode == Mode.LIVE and origin.mode == Mode.LIVE:
        actions.require_may_write(actor, origin)
    runs.require_content(origin)
    masking.require_no_mask(changes.system, "The system prompt")
    masking.require_no_mask(changes.input, "The message")
    config, old = in_force.seen_by(actor), archive.load_one(origin.id)
    _require_possible(config, origin, mode, changes)
    others = agents_in(origin.id, origin.agent) - {agent}
    if agent != actor.agent and not others.isdisjoint(hidden_from(actor)):
        raise Forbidden("This run names a team's agent, so only that team can replay it.")
    point = lineage.fork_point(old, lineage.position_of(origin, from_step))
    new = replace(lineage.history_before(old, point), agent=agent, mode=mode)
    new.inherited = len(new.steps)
    run = Run(
        id=new_id("run"),
        origin=origin,
        follows_origin=mode != Mode.RECORDED,
        started_by_id=actor.id,
        started_with_token=actor.token,
        user=origin.user if mode == Mode.LIVE else None,
        # Whoever wrote the messages that it repeats still counts as having asked.
        requesters=list(dict.fromkeys(filter(None, [*origin.requesters, actor.id]))),
        requester_tokens=list(dict.fromkeys(filter(None, [*origin.requester_tokens, actor.token]))),
    )
    if mode == Mode.RECORDED:
        rehearsal.play_back(config, old, new, point)
    else:
        run.max_steps = _set_up(config, old, new, changes)

    with transaction.atomic():
        archive.store([(run, new)])
        mention((run.id, name) for name in others)
        with locked(run.id) as work:
            run = work.run
            copied = {"steps": run.step_count, "content": log.seal_steps(run, new.steps)}
            runs.begin_replay(work, actor=actor, from_step=point, setup=run.setup_id, **copied)
    return run


def lacks_declarations(old: Recording) -> bool:
    """Whether a dry replay of it can take its tools only from an agent of the settings."""
    return not old.tools and bool(rehearsal.tools_called(old))


def recordings(run: Run) -> tuple[Recording, Recording]:
    """The replay's origin, and the replay itself."""
    return archive.load_one(run.origin_id or run.id), archive.load_one(run.id)


def compared(old: Recording, new: Recording) -> list[comparison.Row]:
    """Two values may have the same mask, so the true ones decide what differs."""
    if not masking.current():
        return comparison.compare(old, new)
    with masking.lifted():
        rows = comparison.compare(archive.load_one(old.id), archive.load_one(new.id))
    return comparison.shown_as(rows, old, new)


def differences(old: Recording, new: Recording) -> list[comparison.Row]:
    return [row for row in compared(old, new) if row.differs]


def _require_possible(config: Config, origin: Run, mode: Mode, changes: Changes) -> None:
    if mode == Mode.LIVE and origin.mode != Mode.LIVE:
        raise Conflict(f"This run is {origin.mode}. Only a live run can be replayed live.")
    if mode != Mode.DRY and replace(changes, agent=None) != Changes():
        raise Invalid("Only a dry replay takes another model, prompt or message.")
    if mode == Mode.LIVE and changes.agent not in (None, origin.agent):
        raise Invalid("A live replay keeps its agent.")
    name = changes.agent or (origin.agent if mode == Mode.LIVE else None)
    if name is not None and name not in config.agents:
        name = one_line(name, 80)
        raise Invalid(
            f"The agent {name!r} does not exist. {choices(name, config.agents, 'agents')}"
        )


def _set_up(config: Config, old: Recording, new: Recording, changes: Changes) -> int:
    """Set the new run up for a real model. Returns its `max_steps`."""
    turns = sum(step.kind == StepKind.TURN for step in old.steps)
    agent = config.agents.get(new.agent) or Agent(
        system=old.system, max_steps=min(turns + 20, 1000)
    )
    new.model = changes.model or agent.model or ""
    if new.model not in config.models:
        name = one_line(new.model, 80)
        problem = f"There is no model {name!r}." if name else "Choose a model for this replay."
        raise Invalid(f"{problem} {choices(name, config.models, 'models')}")
    if new.agent in config.agents:
        new.tools = config.declarations(new.agent)
    elif lacks_declarations(old):
        raise Invalid(
            "This recording calls tools, but does not declare them, so a model cannot be told "
            f"what they do. Name an agent to take them from. {choices('', config.agents, 'agents')}"
        )
    new.system = agent.system if changes.system is None else changes.system
    new.status = RunStatus.QUEUED

    messages = [step for step in new.steps if step.kind == StepKind.MESSAGE]
    if not messages:
        raise Conflict("This run has no message to give to a model.")
    if changes.input is not None:
        actions.require_sendable(changes.input)
        messages[-1].body = steps.Message(text=changes.input).to_json()
    is_same = (new.system, new.tools, new.model) == (old.system, old.tools, old.model)
    if not is_same or changes.input is not None:
        for step in new.steps:  # A provider signs its reasoning for all that came before it.
            step.body = {k: v for k, v in step.body.items() if k not in ("opaque", "sent")}
    return agent.max_steps
