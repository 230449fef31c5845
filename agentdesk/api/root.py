"""Version 1 of the API, put together."""

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import Swagger

from agentdesk.api import audit, calls, external, plumbing, runs
from traces.refusals import Refusal

api = NinjaAPI(
    title="AgentDesk API",
    version="1",
    description="Send `Authorization: Bearer TOKEN`. Expect new fields, kinds and statuses.",
    urls_namespace="api",
    auth=plumbing.TokenAuth(),
    parser=plumbing.StrictParser(),
    docs=Swagger({"validatorUrl": None, "defaultModelsExpandDepth": 0}),
)
for module in (runs, calls, external, audit):
    api.add_router("", module.router)


def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    return plumbing.problem(400, "bad_request", f"The body cannot be read: {error.__cause__}")


api.exception_handler(Refusal)(plumbing.refused)
api.exception_handler(ValidationError)(plumbing.invalid)
api.exception_handler(HttpError)(_unreadable)
