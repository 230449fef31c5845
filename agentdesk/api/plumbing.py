"""What all routes share: tokens, lossless JSON, the shape of errors, paging and waiting."""

import json
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja.errors import ValidationError
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import BaseModel

from agentdesk.accounts import tokens
from agentdesk.api import watching
from agentdesk.api.shapes import Paging, Problem, Waiting
from agentdesk.runtime import in_force
from approvals.arguments.schemas import place
from traces import payloads
from traces.actors import Actor
from traces.paging import Item, Page, Row, page_of
from traces.payloads import Json
from traces.refusals import Refusal, TooFast

MAX_WAIT_S = 60
_counting = threading.Lock()
_requests: dict[int | None, tuple[int, int]] = {}  # by account: the second, and how many came in it


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    """Gives the token's actor, or raises a `Refusal` that says why there is none."""

    def __call__(self, request: HttpRequest) -> Actor:
        actor: Actor | None = super().__call__(request)
        if actor is None:
            raise tokens.no_valid_token()
        return actor

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        config = in_force.current().config
        actor = tokens.actor_for(token, config.sso)
        _count_request(actor, config.server.requests_per_s)
        return actor


def _count_request(actor: Actor, limit: int) -> None:
    """For each account, in each web process."""
    with _counting:
        second, counted = _requests.get(actor.id, (0, 0))
        now = int(time.monotonic())
        _requests[actor.id] = (now, counted := counted + 1 if second == now else 1)
    if counted > limit:
        raise TooFast(f"An account may send {limit:,} requests a second.")


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        body = payloads.loads_strictly(request.body)
        if not isinstance(body, dict):
            raise ValueError("it must be a JSON object")
        return body


def answers(shape: object, status: int = 200) -> dict[Any, Any]:
    """A route's responses, for the OpenAPI document."""
    return {status: shape, frozenset({400, 401, 403, 404, 409, 413, 422, 429}): Problem}


def plain(value: object) -> Json:
    if isinstance(value, BaseModel):
        return {name: plain(item) for name, item in value}
    return value.isoformat() if isinstance(value, datetime) else value


def respond(value: object, status: int = 200) -> HttpResponse:
    text = json.dumps(payloads.finite(plain(value)))
    headers = {"Cache-Control": "no-store"}
    return HttpResponse(text, status=status, content_type="application/json", headers=headers)


def problem(status: int, kind: str, message: str) -> HttpResponse:
    return respond({"error": {"type": kind, "message": message}}, status)


def refused(_: HttpRequest, refusal: Refusal) -> HttpResponse:
    response = problem(refusal.status, refusal.type, str(refusal))
    if isinstance(refusal, TooFast):
        response["Retry-After"] = "1"
    if isinstance(refusal, tokens.Unauthorized):
        response["WWW-Authenticate"] = "Bearer"
    return response


def invalid(_: HttpRequest, error: ValidationError) -> HttpResponse:
    faults = []
    for fault in error.errors:
        source, *path = fault["loc"]
        path = path[1:] if source == "body" else path  # ninja adds our parameter's own name
        faults.append(f"{place(path, source)}: {fault['msg']}")
    return problem(422, "invalid", "; ".join(faults))


def listing(
    rows: QuerySet[Row], order: list[str], paging: Paging, shape: Callable[[Row], BaseModel]
) -> HttpResponse:
    return listed(page_of(rows, order, paging.cursor, paging.limit), shape)


def listed(page: Page[Item], shape: Callable[[Item], BaseModel]) -> HttpResponse:
    return respond({"items": [plain(shape(row)) for row in page.items], "next": page.next})


async def once_changed(
    model: watching.Watched, waiting: Waiting, read: Callable[[], Any]
) -> HttpResponse:
    """Answer with `read()` as soon as its status has moved on, or the wait is over."""
    seen = await watching.briefly(read)
    if waiting.wait and waiting.status in (None, seen.status):
        await watching.changed(model, seen.id, seen.status, min(waiting.wait, MAX_WAIT_S))
        seen = await watching.briefly(read)
    return respond(seen)
