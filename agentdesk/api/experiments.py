"""Routes for suites and their experiments."""

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from agentdesk.api.authentication import ApiRequest
from agentdesk.api.idempotency import KEY_HEADER, once_slowly
from agentdesk.api.responses import answers, respond
from agentdesk.api.shapes import Body
from agentdesk.experiments import actions, plans, results, suites
from traces.actors import Actor

router = Router(tags=["Experiments"])


class NewSuite(Body):
    name: str
    q: str = Field(description="A search. Its runs' decided calls and marks become the cases.")
    failed_calls: bool = Field(False, description="Also the first failed call of unmarked runs.")


class Suite(BaseModel):
    name: str
    cases: int
    left_out: int = Field(description="Cases whose runs lack the history that a model needs.")


class NewExperiment(Body):
    system: str | None = Field(None, description="Another system prompt.")
    model: str | None = Field(None, description="A name from the settings' models.")
    agent: str | None = Field(None, description="Take the prompt, model and tools from this one.")
    trials: int | None = Field(None, strict=True, description="For each case; 1 by default.")


class Experiment(BaseModel):
    """The counts are of cases. Fixed ones are among the passed, and broken among the failed."""

    id: str
    suite: str
    status: str
    cases: int
    passed: int
    failed: int
    unsure: int
    fixed: int
    broken: int
    cost: float | None
    caveats: list[str]


@router.post("/suites", response=answers(Suite, 201), openapi_extra=KEY_HEADER)
def make_suite(request: ApiRequest, body: NewSuite) -> HttpResponse:
    def make() -> Suite:
        made = suites.make(body.name, body.q, failed_calls=body.failed_calls, actor=request.auth)
        return Suite(name=made.suite.name, cases=made.cases, left_out=made.left_out)

    return once_slowly(request, make, 201)


@router.post(
    "/suites/{slug:name}/experiments", response=answers(Experiment, 201), openapi_extra=KEY_HEADER
)
def start_experiment(request: ApiRequest, name: str, body: NewExperiment) -> HttpResponse:
    """Only the model is called: no tool runs, and nobody is asked."""
    suite, trials = suites.find(name, request.auth), 1 if body.trials is None else body.trials
    change = plans.Change(body.system, body.model or "", body.agent or "", trials)

    def start() -> Experiment:
        return _shown(actions.start(suite, change, actor=request.auth).id, request.auth)

    return once_slowly(request, start, 201)


@router.get("/experiments/{slug:id}", response=answers(Experiment))
def get_experiment(request: ApiRequest, id: str) -> HttpResponse:
    return respond(_shown(id, request.auth))


@router.post("/experiments/{slug:id}/cancel", response=answers(Experiment))
def cancel_experiment(request: ApiRequest, id: str) -> HttpResponse:
    actions.cancel(actions.find(id, request.auth), actor=request.auth)
    return respond(_shown(id, request.auth))


def _shown(experiment_id: str, actor: Actor) -> Experiment:
    report = results.report(experiment := actions.find(experiment_id, actor), actor)
    return Experiment(
        id=experiment.id,
        suite=experiment.suite_id,
        status=experiment.status,
        cases=len(report.results),
        cost=report.cost,
        caveats=report.caveats,
        **report.counts,
    )
