"""Applying the masks of the settings in force, and revealing what they hide."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

from django.db import transaction
from django.db.models.functions import Substr

from agentdesk.config import Config
from agentdesk.runtime import in_force
from approvals import quorum
from approvals.models import Request
from traces import masking, payloads
from traces.actors import Ability, Actor, Role
from traces.audit import log
from traces.audit.events import Event
from traces.expressions import stored_text
from traces.lifecycle.runs import require_content
from traces.masks import Mask
from traces.models import Attachment, Run, span
from traces.payloads import Json
from traces.refusals import Invalid
from traces.vocabulary import Mode

_LOOKED_THROUGH = 300_000  # A page waits for this many characters of a run to be read, at most.


def mask_in_force() -> Mask | None:
    return in_force.current().config.privacy.projection


def masked() -> AbstractContextManager[None]:
    return masking.applied(mask_in_force)


def refuse_masks(config: Config, **given: Json) -> None:
    """Refuse what would hand a model or a tool one of the desk's masks in place of a value."""
    for name, value in given.items():
        if (mask := config.privacy.projection) and (found := mask.own_in(value)):
            raise Invalid(
                f"{name}: {found} is a mask, and cannot be sent as a value. Write the value out."
            )


def is_caller(actor: Actor, run: Run) -> bool:
    """Whether this is the program that started the live run, to which its answers go back."""
    is_own = run.mode == Mode.LIVE and run.started_by_id == actor.id
    return is_own and actor.role == Role.AGENT and not actor.read_only


def hides_anything(run: Run) -> bool | None:
    """Whether a reveal of the run would show more. None means that it is too long to tell."""
    if not (mask := masking.current()):
        return False
    met, left = set[str](), _LOOKED_THROUGH
    with masking.applied(lambda: replace(mask, met=met)):
        for content in _contents(run):
            if met:
                return True
            if (left := left - len(payloads.dumps(content))) < 0:
                return None
    return False


def _contents(run: Run) -> Iterator[Json]:
    """The prompt of an agent of the desk's own is in the settings, which are not masked."""
    prompt = ["setup__system"] if run.mode == Mode.IMPORTED else []
    columns = ["context", "source", "session", "user", *prompt]
    yield from Run.objects.filter(pk=run.pk).values_list(*columns)
    yield from run.steps.values_list("body", flat=True).iterator(20)
    yield from run.calls.values_list("cwd", flat=True)
    beginning = Substr(stored_text("value"), 1, _LOOKED_THROUGH)  # A result may be huge.
    for text in Attachment.objects.filter(step__run=run).values_list(beginning).iterator(1):
        yield masking.shown(payloads.loads_or_text(text[0]))
    for packed in run.spans.values_list("deflated", flat=True).iterator(20):
        yield vars(span.unpack(packed))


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
def reveal_run(run: Run, *, actor: Actor) -> None:
    """Put on record that the actor is about to be shown all of the run's true values."""
    actor.require(Ability.MANAGE)
    require_content(run)
    log.append(Event.RUN_REVEALED, actor=actor, run=run)
