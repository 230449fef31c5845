"""Standing grants, which confirm L2 calls in advance unless a rule demands people for them."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.dispatch import receiver
from django.utils import timezone

from approvals.models import Grant, Request
from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.erasure import erasing
from traces.fields import new_id
from traces.lifecycle.work import Work
from traces.models import Call, Run
from traces.models.scope import in_team
from traces.payloads import JsonObject
from traces.refusals import Conflict, Invalid

MAX_USES, MAX_MINUTES = 1_000, 7 * 24 * 60


def create(
    work: Work, request: Request, fixed: Collection[str], uses: int, minutes: int, *, actor: Actor
) -> None:
    actor.require(Ability.DECIDE)
    if not request.is_plain:
        raise Conflict("Only an L2 call that no rule sends to people can have a standing grant.")
    if not (1 <= uses <= MAX_USES and 1 <= minutes <= MAX_MINUTES):
        raise Invalid(f"A grant takes 1 to {MAX_USES:,} uses, and 1 to {MAX_MINUTES:,} minutes.")
    assert actor.id
    run, call = work.run, request.call
    grant = Grant.objects.create(
        id=new_id("grant"),
        tool=call.tool,
        agent=run.agent,
        cwd=call.cwd,
        fixed={name: value for name, value in call.arguments.items() if name in fixed},
        free=[name for name in call.arguments if name not in fixed],
        uses=uses,
        expires_at=timezone.now() + timedelta(minutes=minutes),
        by_id=actor.id,
        run=run,
    )
    limits: JsonObject = {
        "uses": uses,
        "minutes": minutes,
        "fixed": log.seal_arguments(run, call, grant.fixed),
    }
    work.log(Event.GRANT_CREATED, actor=actor, call=call, grant=grant.id, **limits)


@transaction.atomic
def revoke(grant_id: str, *, actor: Actor) -> None:
    actor.require(Ability.DECIDE)
    log.hold_off_changes()
    grant = Grant.objects.find(grant_id, actor)
    if Grant.objects.filter(pk=grant_id, revoked_at=None).update(revoked_at=timezone.now()):
        log.append(Event.GRANT_REVOKED, actor=actor, grant=grant.id, tool=grant.tool)


def covering(run: Run, call: Call) -> Grant | None:
    """The grant that confirms the call. Its further attempts count as the same use."""
    if call.grant:
        used = Grant.objects.get(pk=call.grant)
        return used if used.state in ("active", "spent") and _reaches(used, run) else None
    grants = Grant.objects.filter(tool=call.tool, agent=run.agent, expires_at__gt=timezone.now())
    for grant in grants.order_by("expires_at"):
        bound = {name: value for name, value in call.arguments.items() if name not in grant.free}
        is_alike = grant.cwd == call.cwd and payloads.same(bound, grant.fixed)
        if grant.state == "active" and is_alike and _reaches(grant, run):
            return grant
    return None


def _reaches(grant: Grant, run: Run) -> bool:
    """Someone who cannot see a run confirms none of its calls, not even in advance."""
    return bool(in_team([Actor.of(grant.by)], run))


def use(grant: Grant, call: Call) -> None:
    """Count the call as one use. The claim's lock has kept others from taking the grant's last."""
    if not call.grant:
        Grant.objects.filter(pk=grant.pk).update(used=F("used") + 1)
        call.grant = grant.id


@receiver(erasing)
def _forget(run: Run, **_: object) -> None:
    Grant.objects.filter(run=run).update(fixed={}, free=[], cwd="", revoked_at=timezone.now())
