"""The API's responses. They bypass ninja's serialiser, so that payloads stay lossless."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel

from agentdesk.accounts import tokens
from agentdesk.api import long_polls
from agentdesk.api.shapes import Paging, Problem, Waiting
from traces import payloads
from traces.paging import Item, Page, Row, page_of
from traces.payloads import Json
from traces.refusals import Refusal

MAX_WAIT_S = 60


def answers(shape: object, status: int = 200) -> dict[Any, Any]:
    """Declare a route's responses in the OpenAPI document."""
    return {status: shape, frozenset({400, 401, 403, 404, 409, 413, 422, 429, 503}): Problem}


def plain(value: object) -> Json:
    if isinstance(value, BaseModel):
        return {name: plain(item) for name, item in value}
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        return list(map(plain, value))
    return value.isoformat() if isinstance(value, datetime) else value


def as_json(value: object) -> str:
    return json.dumps(payloads.finite(plain(value)))


def respond(value: object, status: int = 200) -> HttpResponse:
    text, headers = as_json(value), {"Cache-Control": "no-store"}
    return HttpResponse(text, status=status, content_type="application/json", headers=headers)


def problem(status: int, kind: str, message: str) -> HttpResponse:
    return respond({"error": {"type": kind, "message": message}}, status)


def refused(_: HttpRequest, refusal: Refusal) -> HttpResponse:
    return with_headers_of(refusal, problem(refusal.status, refusal.type, str(refusal)))


def with_headers_of(refusal: Refusal, response: HttpResponse) -> HttpResponse:
    """Tell a program when to try again, or how to authenticate."""
    for name, value in headers_of(refusal).items():
        response[name] = value
    return response


def headers_of(refusal: Refusal) -> dict[str, str]:
    """The headers that tell a client of the API, or of the MCP gateway, how to try again."""
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(refusal, tokens.Unauthorized) else {}
    return headers | ({"Retry-After": str(refusal.retry_after_s)} if refusal.retry_after_s else {})


def listing(
    rows: QuerySet[Row], order: list[str], paging: Paging, shape: Callable[[Row], BaseModel]
) -> HttpResponse:
    return listed(page_of(rows, order, paging.cursor, paging.limit), shape)


def listed(page: Page[Item], shape: Callable[[Item], BaseModel]) -> HttpResponse:
    return respond({"items": [plain(shape(row)) for row in page.items], "next": page.next})


def once_changed(
    request: HttpRequest, model: long_polls.Watched, waiting: Waiting, seen: Any
) -> HttpResponse:
    """Answer with `seen`, unless the request waits for its status to change."""
    if waiting.wait and waiting.status in (None, seen.status):
        request.META[long_polls.WAIT] = (model, seen.id, seen.status, min(waiting.wait, MAX_WAIT_S))
    return respond(seen)
