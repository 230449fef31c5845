"""What all routes share: tokens, lossless JSON, the shape of errors, paging and waiting."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja.errors import ValidationError
from ninja.parser import Parser
from ninja.security import HttpBearer
from ninja.throttling import AuthRateThrottle
from pydantic import BaseModel

from agentdesk.accounts.actions import actor_for_token
from agentdesk.api import watching
from agentdesk.api.shapes import Paging, Problem, Waiting
from approvals.schemas import place
from traces import payloads
from traces.actors import Actor
from traces.paging import Item, Page, Row, page_of
from traces.payloads import Json
from traces.refusals import Refusal

MAX_WAIT_S = 60
MAX_REQUESTS_PER_S = 1_000


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return actor_for_token(token)


class Rate(AuthRateThrottle):
    """For each account, in each web process."""

    def __init__(self) -> None:
        super().__init__(f"{MAX_REQUESTS_PER_S}/s")

    def get_cache_key(self, request: HttpRequest) -> str:
        return f"rate-{request.auth.id}"  # type: ignore[attr-defined]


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
    return problem(refusal.status, refusal.type, str(refusal))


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
