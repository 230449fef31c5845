"""Which run a call from elsewhere belongs to: the one it names, its trace's, or its session's."""

from dataclasses import dataclass

from django.db.models import QuerySet

from agentdesk.config import Config
from agentdesk.runtime import actions, in_force, privacy
from agentdesk.settings_file.mistakes import require_known
from traces.actors import Ability, Actor, Channel
from traces.fields import new_id
from traces.importing import arrivals
from traces.models import Run, Setup
from traces.payloads import JsonObject
from traces.refusals import Conflict, Forbidden
from traces.text import one_line
from traces.vocabulary import Mode


@dataclass(frozen=True)
class Address:
    """What a caller says of where its call belongs. Any of it may be missing."""

    run: str | None = None
    agent: str | None = None
    context: JsonObject | None = None
    trace: str | None = None
    session: str | None = None
    user: str | None = None


def find(config: Config, address: Address, tool: str, actor: Actor) -> Run | None:
    """Find the run that the call joins, or return None if it needs a new one.

    A run keeps its agent, context and end user, so a call with others gets a run of its own.
    """
    privacy.refuse_masks(config, **vars(address))
    if address.run:
        return _named(address, actor)
    for run in _candidates(address, actor).filter(mode=Mode.EXTERNAL):
        has_tool = address.agent or actor.agent or config.agent(run.agent).allows(tool)
        is_same_way_in = run.attended == (actor.channel == Channel.MCP)
        if has_tool and is_same_way_in and _keeps_to(run, address) and _has_token(run, actor):
            return run
    return None


def could_hold(run: Run, address: Address, actor: Actor) -> bool:
    """Whether a call made in one of the account's runs could as well have come from here."""
    return address.run in (None, run.id) and _keeps_to(run, address) and _has_token(run, actor)


def of_spans(address: Address, actor: Actor) -> Run | None:
    """The run that the account's spans have made of the trace, while no call has joined it."""
    return _candidates(address, actor).filter(mode=Mode.IMPORTED).first() if address.trace else None


def new(config: Config, address: Address, tool: str, title: str, actor: Actor) -> Run:
    """Make an unsaved run. Where nothing names its agent, one that lists the tool is chosen."""
    config = in_force.seen_by(actor, config)
    fitting = sorted(config.agents.items(), key=lambda a: (not a[1].allows(tool), bool(a[1].model)))
    agent = address.agent or actor.agent or next((name for name, _ in fitting), "")
    require_known("agent", agent, config.agents)
    actions.require_portable(context := address.context or {})
    return Run(
        id=new_id("run"),
        agent=agent,
        mode=Mode.EXTERNAL,
        title=one_line(title or f"{tool}, from {actor.name}"),
        setup=Setup.of("", config.declarations(agent)),
        context=context,
        trace=address.trace,
        started_by_id=actor.id,
        started_with_token=actor.token,
        idle_s=config.server.idle_s,
        attended=actor.channel == Channel.MCP,
    )


def key_for(trace: str, actor: Actor) -> str | None:
    """The run's `import_key`, by which further spans of the trace are refused once it is erased.

    Keys are unique, so only the account's first run of a trace gets one.
    """
    key = arrivals.trace_key(trace, actor.id)
    return None if Run.objects.filter(import_key=key).exists() else key


def _candidates(address: Address, actor: Actor) -> QuerySet[Run]:
    own = Run.objects.visible_to(actor).filter(started_by=actor.id).order_by("created_at")
    if address.trace:
        return own.filter(trace=address.trace)
    return own.filter(session=address.session, trace=None) if address.session else own.none()


def _named(address: Address, actor: Actor) -> Run:
    run = Run.objects.find(address.run or "", actor)
    if run.mode != Mode.EXTERNAL or run.started_by_id != actor.id:
        raise Forbidden("Calls can only be added to one of your own external runs.")
    if not _has_token(run, actor):
        raise Forbidden("An account that decides calls must keep to the token that began the run.")
    if not _keeps_to(run, address):
        raise Conflict("A run keeps the agent, the context and the user that it began with.")
    return run


def _has_token(run: Run, actor: Actor) -> bool:
    """An account that may decide calls has to keep to the token with which it began the run."""
    return not actor.can(Ability.CONFIRM) or actor.token == run.started_with_token


def _keeps_to(run: Run, address: Address) -> bool:
    is_same_user = not run.has_named_user or address.user in (None, run.user)
    is_same_agent = address.agent in (None, run.agent)
    return is_same_user and is_same_agent and address.context in (None, run.context)
