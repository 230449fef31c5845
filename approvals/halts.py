"""The stop switch. What it holds simply stays due, so lifting it needs no bookkeeping.

A tool that has started is left to finish, so that its outcome is known.
"""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import Halt
from traces.actors import SYSTEM, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.models import Call, Run
from traces.payloads import JsonObject
from traces.prepared import Prepared
from traces.refusals import Invalid, NotFound
from traces.text import one_line
from traces.vocabulary import CallStatus


@transaction.atomic
def pull(
    *, agent: str = "", tool: str = "", reason: str = "", after_restore: bool = False, actor: Actor
) -> Halt:
    actor.require(Ability.DECIDE)
    if agent and tool:
        raise Invalid("Halt a tool or an agent, not both at once.")
    about = {"reason": one_line(reason), "by": actor.name, "after_restore": after_restore}
    halt, is_new = Halt.objects.get_or_create(agent=agent, tool=tool, change=None, defaults=about)
    if after_restore and not is_new:
        Halt.objects.filter(pk=halt.pk).update(**about)
    if is_new or after_restore:
        _record(Event.HALT_PULLED, halt, actor)
    return halt


@transaction.atomic
def lift(*, agent: str = "", tool: str = "", actor: Actor) -> Halt:
    actor.require(Ability.DECIDE)
    pulled = Halt.objects.filter(change=None)
    halt = pulled.select_for_update().filter(agent=one_line(agent), tool=one_line(tool)).first()
    if halt is None:
        scopes = ", ".join(each.scope for each in pulled) or "nothing"
        raise NotFound(f"That is not halted. Halted now: {scopes}.")
    if halt.after_restore:
        actor.require(Ability.MANAGE)
    release(halt, actor)
    return halt


@transaction.atomic
def hold_changed(tool: str, now: JsonObject) -> None:
    """Only an admin who accepts the change lifts this one."""
    log.take_turn()
    about = {"change": now, "by": SYSTEM.name}
    halt, is_new = Halt.objects.update_or_create(tool=tool, change__isnull=False, defaults=about)
    if is_new:
        _record(Event.TOOL_CHANGED, halt, SYSTEM)


def release(halt: Halt, actor: Actor) -> None:
    _record(Event.HALT_LIFTED, halt, actor)
    Halt.objects.filter(pk=halt.pk).delete()


def hold(agent: str, tool: str = "") -> Halt | None:
    return _holding.first(agent, tool)


def free_runs(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.exclude(Exists(_over(OuterRef("agent"), "")))


def free_calls(calls: QuerySet[Call]) -> QuerySet[Call]:
    held = Exists(_over(OuterRef("run__agent"), OuterRef("tool")))
    return calls.filter(Q(status=CallStatus.RUNNING) | ~held)


def _over(agent: str | OuterRef, tool: str | OuterRef) -> QuerySet[Halt]:
    return Halt.objects.filter(Q(agent="") | Q(agent=agent), Q(tool="") | Q(tool=tool))


_holding = Prepared(_over)


def _record(event: Event, halt: Halt, actor: Actor) -> None:
    named = {key: value for key in ("agent", "tool") if (value := getattr(halt, key))}
    log.append(event, actor=actor, scope=halt.scope, **named)
