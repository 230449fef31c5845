"""Starting, cancelling and ending experiments."""

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from agentdesk.experiments import plans, suites
from agentdesk.experiments.judging import Outcome
from agentdesk.experiments.models import Case, Experiment, Status, Suite, Trial
from agentdesk.experiments.plans import Change, Estimate
from agentdesk.runtime import in_force
from agentdesk.runtime.actions import require_may_run
from traces import masking
from traces.actors import SYSTEM, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.refusals import Conflict, Invalid

MAX_TRIALS_IN_ALL = 3_000  # They are stored in one transaction, which has to stay short.


def find(experiment_id: str, actor: Actor) -> Experiment:
    actor.require(Ability.READ_ALL)
    return Experiment.objects.find(experiment_id, actor)


def change_of(experiment: Experiment) -> Change:
    return Change(experiment.system, experiment.model, experiment.agent, experiment.trials)


def estimate(suite: Suite, change: Change, actor: Actor) -> Estimate:
    cases = [case.spec for case in _cases(suite, change, actor)]
    return plans.estimate(cases, change, in_force.current().config)


@masking.unmasked
def start(suite: Suite, change: Change, *, actor: Actor) -> Experiment:
    actor.require(Ability.REVIEW)
    masking.require_no_mask(change.system, "The system prompt")
    settings, trials = in_force.current(), []
    experiment = Experiment(
        id=new_id("exp"), suite=suite, settings=settings.hash, by=actor.name, **vars(change)
    )
    for case in _cases(suite, change, actor):
        plan = plans.plan(case.spec, change, settings.config)
        require_may_run(actor, plan.agent or case.spec.scene.agent)
        how = {"agent": plan.agent, "model": plan.model, "has_bare_tools": plan.has_bare_tools}
        trials += [Trial(experiment=experiment, case=case, **how) for _ in range(change.trials)]
    with transaction.atomic():
        # A case may have been erased or edited while the others were being read.
        left = set(
            Case.objects.filter(suite=suite).select_for_update().values_list("id", flat=True)
        )
        if not (trials := [trial for trial in trials if trial.case_id in left]):
            raise Conflict("The suite's cases have just been removed.")
        experiment.save(force_insert=True)
        Trial.objects.bulk_create(trials, 200)
        models = sorted({trial.model for trial in trials})
        facts = {"cases": len(trials) // change.trials, "trials": change.trials, "models": models}
        _record(Event.EXPERIMENT_STARTED, experiment, actor, settings=settings.hash, **facts)
    return experiment


@masking.unmasked
@transaction.atomic
def cancel(experiment: Experiment, *, actor: Actor) -> None:
    """A reply that is on its way is dropped. Whatever had been judged stays."""
    actor.require(Ability.REVIEW)
    if not _end(experiment, Status.CANCELLED):
        experiment.refresh_from_db()
        raise Conflict(f"This experiment has already ended as {experiment.status}.")
    why = "The experiment was cancelled first."
    _open_trials(experiment).update(due_at=None, outcome=Outcome.UNSURE, why=why)
    _record(Event.EXPERIMENT_CANCELLED, experiment, actor)


def end_finished() -> None:
    """An experiment has failed if the model gave no usable reply in any trial."""
    running = Experiment.objects.filter(status=Status.RUNNING)
    for experiment in running.exclude(Exists(_open_trials(OuterRef("pk")))):
        trials = Trial.objects.filter(experiment=experiment)
        is_dead = set(trials.values_list("is_unanswered", flat=True).distinct()) == {True}
        status = Status.FAILED if is_dead else Status.COMPLETED
        with transaction.atomic():
            if _end(experiment, status):
                _record(Event.EXPERIMENT_ENDED, experiment, SYSTEM, status=status)


def _cases(suite: Suite, change: Change, actor: Actor) -> QuerySet[Case]:
    change.require_possible(in_force.seen_by(actor))
    cases = suites.cases_of(suite, actor)
    if not (number := cases.count()):
        raise Invalid(f"The suite {suite.name} has no cases, so there is nothing to try.")
    if number * change.trials > MAX_TRIALS_IN_ALL:
        most = f"An experiment has at most {MAX_TRIALS_IN_ALL:,} trials"
        raise Invalid(f"{most}, so {number:,} cases take {MAX_TRIALS_IN_ALL // number} each.")
    return cases


def _open_trials(experiment: Experiment | OuterRef) -> QuerySet[Trial]:
    return Trial.objects.filter(experiment=experiment, due_at__isnull=False)


def _end(experiment: Experiment, status: Status) -> bool:
    running = Experiment.objects.filter(pk=experiment.pk, status=Status.RUNNING)
    return bool(running.update(status=status))


def _record(event: Event, experiment: Experiment, actor: Actor, **facts: object) -> None:
    log.append(event, actor=actor, suite=experiment.suite_id, experiment=experiment.id, **facts)
