"""The stop switch. What it holds simply stays due, so lifting it needs no bookkeeping.

A tool that has started is left to finish, so that its outcome is known.
"""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import Halt
from traces.actors import SYSTEM, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.models import Call, Run, statements
from traces.payloads import JsonObject
from traces.refusals import Conflict, Invalid, NotFound
from traces.text import one_line
from traces.vocabulary import CallStatus


def read_scope(given: Sequence[str]) -> tuple[str, str]:
    """Read one "agent:NAME" or "tool:NAME" as an agent and a tool. Only "" means everything."""
    if len(given) != 1:
        raise Invalid("Choose one thing to halt or resume: an agent, a tool, or everything.")
    kind, _, name = given[0].partition(":")
    if kind in ("agent", "tool") and not name.strip():
        raise Invalid(f"The {kind}'s name is empty, so nothing was changed.")
    if given[0] and kind not in ("agent", "tool"):
        shown = one_line(given[0], 80)
        raise Invalid(f"The scope {shown!r} is neither agent:NAME nor tool:NAME.")
    return (name, "") if kind == "agent" else ("", name)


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
        Halt.objects.filter(pk=halt.pk).update(**about, at=timezone.now())
    if is_new or after_restore:
        _record(Event.HALT_PULLED, halt, actor)
    return halt


@transaction.atomic
def lift(*, agent: str = "", tool: str = "", seen: str | None = None, actor: Actor) -> Halt:
    """Lift a halt. A form passes its time as `seen`, so that a newer halt is not lifted unread."""
    actor.require(Ability.DECIDE)
    pulled = Halt.objects.visible_to(actor).filter(change=None)
    halt = pulled.select_for_update().filter(agent=one_line(agent), tool=one_line(tool)).first()
    if halt is None:
        scopes = ", ".join(each.scope for each in pulled) or "nothing"
        raise NotFound(f"That is not halted. Halted now: {scopes}.")
    if seen not in (None, halt.at.isoformat()):
        raise Conflict(
            f"{halt.by} halted {halt.scope} again after you opened the page, so that halt stays. "
            "Read its reason before you lift it."
        )
    if halt.after_restore:
        actor.require(Ability.MANAGE)
    release(halt, actor)
    return halt


@transaction.atomic
def hold_changed(tool: str, now: JsonObject) -> None:
    """Halt a tool whose server or document changed, until an admin accepts the change."""
    log.hold_off_changes()
    about = {"change": now, "by": SYSTEM.name}
    halt, is_new = Halt.objects.update_or_create(tool=tool, change__isnull=False, defaults=about)
    if is_new:
        _record(Event.TOOL_CHANGED, halt, SYSTEM)


def changes() -> dict[str, Halt]:
    """The halts that hold changed tools, by tool."""
    return {halt.tool: halt for halt in Halt.objects.exclude(change=None).order_by("tool")}


def release(halt: Halt, actor: Actor) -> None:
    _record(Event.HALT_LIFTED, halt, actor)
    Halt.objects.filter(pk=halt.pk).delete()


def covering(agent: str, tool: str = "") -> Halt | None:
    """The halt that holds this agent's turns, or its calls of this tool."""
    pulled = statements.select(Halt)  # There are few, so all are read.
    return next((h for h in pulled if h.agent in ("", agent) and h.tool in ("", tool)), None)


def free_runs(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Leave out the runs whose turns are halted."""
    return runs.exclude(Exists(_over(OuterRef("agent"), "")))


def free_calls(calls: QuerySet[Call]) -> QuerySet[Call]:
    """Leave out halted calls, but not running ones, whose lapsed leases must still be noticed."""
    held = Exists(_over(OuterRef("run__agent"), OuterRef("tool")))
    return calls.filter(Q(status=CallStatus.RUNNING) | ~held)


def _over(agent: OuterRef, tool: str | OuterRef) -> QuerySet[Halt]:
    return Halt.objects.filter(Q(agent="") | Q(agent=agent), Q(tool="") | Q(tool=tool))


def _record(event: Event, halt: Halt, actor: Actor) -> None:
    named = {key: value for key in ("agent", "tool") if (value := getattr(halt, key))}
    log.append(event, actor=actor, scope=halt.scope, **named)
