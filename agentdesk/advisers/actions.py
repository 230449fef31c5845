"""Asking advisers about requests, and putting their answers on the record."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from django.db import transaction
from django.dispatch import receiver

from agentdesk.advisers.models import Consultation, Trial
from agentdesk.config import Adviser
from agentdesk.runtime import in_force, side_jobs
from agentdesk.settings_file.mistakes import choices
from approvals import actions as approvals
from approvals.models import Request, RequestKind
from traces import steps
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.lifecycle.work import Work, locked
from traces.models import Step
from traces.refusals import Invalid
from traces.vocabulary import StepKind

MAX_TRIED = 200


@receiver(approvals.waiting)
def consult(work: Work, request: Request, **_: object) -> None:
    """This only notes what to ask, so the request never waits for an adviser."""
    if request.kind != RequestKind.CALL:
        return
    config = in_force.version(request.asked.holding(steps.Asking).settings).config
    for name, adviser in config.advisers.items():
        if adviser.covers(request.call.tool):
            work.keep(Consultation(request=request, asked=request.asked, adviser=name))


def record(seen: Consultation, advice: steps.Advice) -> None:
    """Nothing is written if another worker has taken over, or the run has been erased."""
    revision = seen.asked.holding(steps.Asking).revision
    advice = replace(advice, adviser=seen.adviser, revision=revision)
    if seen.trial_id:
        side_jobs.fenced(seen).update(due_at=None, tried=advice.to_json())
        return
    with locked(seen.asked.run_id) as work:
        for consultation in map(work.keep, side_jobs.fenced(seen)):
            call = work.call(seen.request.call_id)
            facts = {name: getattr(advice, name) for name in ("adviser", "revision", "verdict")}
            consultation.step = work.record(Event.CALL_ADVISED, advice, call=call, **facts)
            consultation.due_at = None


def of_requests(requests: Iterable[Request]) -> dict[str, list[Consultation]]:
    """The consultations on each request's present revision, by the request's id."""
    found = defaultdict(list)
    for each in Consultation.objects.current().filter(request__in=[r.pk for r in requests]):
        found[each.request_id].append(each)
    return found


@transaction.atomic
def start_trial(draft: Adviser, most: int, *, actor: Actor) -> Trial:
    """Have the draft read the latest decided requests, each as it was first put to people."""
    actor.require(Ability.DECIDE)
    if draft.model not in (models := in_force.current().config.models):
        raise Invalid(f"There is no such model. {choices(draft.model, models, 'models')}")
    if not 1 <= most <= MAX_TRIED:
        raise Invalid(f"A trial reads 1 to {MAX_TRIED} requests.")
    decided = Request.objects.visible_to(actor).decided()
    tools = [*filter(draft.covers, decided.values_list("call__tool", flat=True).distinct())]
    latest = decided.filter(call__tool__in=tools).order_by("-created_at")[:most]
    if not (requests := dict(latest.values_list("call", "id"))):
        raise Invalid("People have not yet decided any request for those tools.")
    askings = Step.objects.filter(call__in=requests, kind=StepKind.REQUEST).order_by("-position")
    trial = Trial.objects.create(id=new_id("trial"), draft=draft.model_dump(), by=actor.name)
    Consultation.objects.bulk_create(
        Consultation(request_id=requests[call], asked_id=first, adviser=trial.id, trial=trial)
        for call, first in dict(askings.values_list("call", "id")).items()
    )
    facts = {"trial": trial.id, "model": draft.model, "requests": len(requests)}
    log.append(Event.ADVISER_TRIED, actor=actor, **facts)
    return trial
