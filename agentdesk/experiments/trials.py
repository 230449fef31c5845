"""Putting one case to a model, and answering its calls from the recording until it is judged."""

from dataclasses import replace

from agentdesk import providers
from agentdesk.experiments import actions, plans
from agentdesk.experiments.cases import Said
from agentdesk.experiments.judging import Finding, Judge, Outcome
from agentdesk.experiments.models import Case, Trial
from agentdesk.providers import prices
from agentdesk.providers.errors import ModelError, Trouble
from agentdesk.runtime import in_force, leases, side_jobs
from traces.messages import ToolResult
from traces.text import clip

MAX_TURNS = 6
_ATTEMPTS = 3


def play(trial: Trial) -> None:
    if (case := Case.objects.filter(pk=trial.case_id).first()) is None:
        return
    try:
        finding = _converse(trial, case)
    except ModelError as error:
        if error.trouble == Trouble.OUTAGE and trial.attempts < _ATTEMPTS:
            again_at = side_jobs.next_attempt_at(trial, error.retry_after_s)
            side_jobs.fenced(trial).update(due_at=again_at, cost=trial.cost)
            return
        why = clip(in_force.current().redact(str(error)), 1000)
        finding = Finding(Outcome.UNSURE, f"The model gave no usable reply. {why}")
        trial.is_unanswered = True
    kept = {name: getattr(trial, name) for name in ("transcript", "cost", "is_unanswered")}
    side_jobs.fenced(trial).update(due_at=None, outcome=finding.outcome, why=finding.why, **kept)
    actions.end_finished()


def _converse(trial: Trial, case: Case) -> Finding:
    if trial.attempts > _ATTEMPTS:
        raise ModelError("The desk lost track of each attempt to ask it.")
    if (model := in_force.current().config.models.get(trial.model)) is None:
        raise ModelError(f"The settings no longer have [models.{trial.model}].")
    config = in_force.version(trial.experiment.settings).config
    whole = plans.plan(case.spec, actions.change_of(trial.experiment), config).whole
    judge = Judge(case.spec, whole.tools, config)
    for _ in range(MAX_TURNS):
        if not side_jobs.fenced(trial).exists():
            break
        leases.release_connection()
        reply = providers.complete(model, plans.as_sent(whole, model), lambda _: None)
        cost = prices.cost(model, reply.usage, reply.model)
        trial.cost = None if cost is None or trial.cost is None else trial.cost + cost
        _note(trial, turn := Said.of(reply.turn))
        if reply.flaw:
            raise ModelError(reply.flaw.message)
        heard = [] if reply.paused and not turn.calls else judge.hear(turn)
        if isinstance(heard, Finding):
            return heard
        results = [ToolResult(n, known.result, known.is_error) for n, known in enumerate(heard)]
        for result in results:
            _note(trial, Said.of(replace(result, text=clip(result.text, 1000))))
        whole = replace(whole, messages=(*whole.messages, reply.turn, *results))
    return Finding(Outcome.UNSURE, f"It had not come to the point after {MAX_TURNS} turns.")


def _note(trial: Trial, said: Said) -> None:
    if said.text or said.calls:
        trial.transcript.append(in_force.current().redact(said.model_dump(exclude_defaults=True)))
