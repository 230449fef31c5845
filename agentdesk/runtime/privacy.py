"""Applying the masks of the settings in force, and revealing what they hide."""

from contextlib import AbstractContextManager

from django.db import transaction

from agentdesk.runtime import in_force
from approvals import quorum
from approvals.models import Request
from traces import masking
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.lifecycle.runs import require_content
from traces.masks import Mask
from traces.models import Run


def masked() -> AbstractContextManager[None]:
    return masking.applied(lambda: in_force.current().config.privacy.projection)


def reveal_request(request: Request, *, actor: Actor) -> AbstractContextManager[None]:
    """In the block, the request's own values show wherever they occur, and no others do."""
    mask, request = masking.current(), masking.true(request)
    with masking.lifted(), transaction.atomic():
        call, run = request.call, request.call.run
        if not actor.can(Ability.MANAGE):
            quorum.require_may_reject(actor, request, run)
        log.append(Event.CALL_REVEALED, actor=actor, run=run, call=call)
        own = [request.asked.body, call.arguments, call.before_edits, run.context, run.user]
        sparing: Mask | None = mask and mask.sparing(*own)
    return masking.applied(lambda: sparing)


@transaction.atomic
def reveal_run(run: Run, *, actor: Actor) -> AbstractContextManager[None]:
    """In the block, nothing is masked, so it must read nothing but this run."""
    actor.require(Ability.MANAGE)
    require_content(run)
    log.append(Event.RUN_REVEALED, actor=actor, run=run)
    return masking.lifted()
