"""Version 1 of the API: its routes, its parser and its error handlers."""

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import Swagger
from ninja.parser import Parser

from agentdesk.api import audit, calls, experiments, external, reveals, runs
from agentdesk.api.authentication import TokenAuth
from agentdesk.api.responses import problem, refused
from approvals.arguments.schemas import place
from traces import payloads
from traces.refusals import Refusal


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> payloads.JsonObject:
        body = payloads.loads_strictly(request.body)
        if not isinstance(body, dict):
            raise ValueError("it must be a JSON object")
        return body


class Reference(Swagger):
    template = "api_reference.html"


def _unreadable(_: HttpRequest, error: HttpError) -> HttpResponse:
    return problem(400, "bad_request", f"The body cannot be read: {error.__cause__}")


def _invalid(_: HttpRequest, error: ValidationError) -> HttpResponse:
    faults = []
    for fault in error.errors:
        source, *path = fault["loc"]
        path = path[1:] if source == "body" else path  # Ninja adds the route's parameter name.
        faults.append(f"{place(path, source)}: {fault['msg']}")
    return problem(422, "invalid", "; ".join(faults))


api = NinjaAPI(
    title="AgentDesk API",
    version="1",
    description="Send `Authorization: Bearer TOKEN`. Expect new fields, kinds and statuses.",
    urls_namespace="api",
    auth=TokenAuth(),
    parser=StrictParser(),
    docs=Reference({"validatorUrl": None, "defaultModelsExpandDepth": 0}),
)
for module in (runs, calls, external, reveals, experiments, audit):
    api.add_router("", module.router)
api.exception_handler(Refusal)(refused)
api.exception_handler(ValidationError)(_invalid)
api.exception_handler(HttpError)(_unreadable)
