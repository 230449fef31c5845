"""The exchanges with a desk, as generators of requests that a sync or an async driver sends."""

import asyncio
import json
import math
import sys
import time
import uuid
from collections.abc import Generator
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias, TypeVar

import httpx2

from agentdesk.client.endings import Ending, sort

Json: TypeAlias = Any
Result = TypeVar("Result")
WAIT_S = 20
_PAUSE_S = 0.5
_EXCERPT = 30_000
_trust = cache(httpx2.create_ssl_context)  # Loading the certificates is slow.


class DeskError(Exception):
    """The desk did not accept a request. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(DeskError):
    """The desk did not answer for as long as the client's patience lasted."""


class Refused(DeskError):
    """The call will not run. `call` is as the API gives it."""

    def __init__(self, call: Json) -> None:
        super().__init__((call["error"] or {}).get("message") or f"The call is {call['status']}.")
        self.call = call


@dataclass(frozen=True)
class Ask:
    method: str
    path: str
    body: Json = None
    query: dict[str, Json] = field(default_factory=dict)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)  # A retry sends the same key.
    headers: dict[str, str] = field(default_factory=dict)


Steps: TypeAlias = Generator[Ask | float, Json, Result]  # A number asks the driver for a pause.


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)
    patience_s: float

    def ask(self, ask: Ask) -> Steps[Json]:
        """Send the request, and retry for `patience_s` while the desk is away."""
        deadline = None
        while True:
            answer = yield ask
            if isinstance(answer, httpx2.Response) and answer.status_code < 500:
                if answer.status_code != 429 or "Retry-After" not in answer.headers:
                    return _body(answer)
                yield 1.0
                continue
            deadline = deadline or time.monotonic() + self.patience_s
            if time.monotonic() >= deadline:
                raise Unreachable(f"The desk at {self.url} cannot be reached: {answer!r}")
            yield _PAUSE_S

    def claim(self, call: Json, wait_s: float | None) -> Steps[Json]:
        """Wait for the decision, and claim the call. Only the returned arguments may run."""
        deadline = time.monotonic() + (math.inf if wait_s is None else wait_s)
        path = f"/calls/{call['id']}"
        while call["status"] in ("pending", "approved"):
            if not call["by_caller"]:
                yield from self._withdraw(path)
                raise DeskError(f"The desk runs {call['tool']} itself. Remove its executor there.")
            left_s = deadline - time.monotonic()
            if call["status"] == "approved":
                try:
                    return (yield from self.ask(Ask("POST", f"{path}/claim")))
                except DeskError as error:
                    if error.status != 409:
                        raise
                left_s = min(left_s, 1)  # The call is halted, or needs a new approval.
            if left_s <= 0:
                yield from self._withdraw(path)
                error_body = {"message": f"Nobody let it run within {wait_s:g} s."}
                raise Refused(call | {"error": error_body})
            waiting = {"wait": min(left_s, WAIT_S), "status": call["status"]}
            try:
                call = yield from self.ask(Ask("GET", path, query=waiting))
            except GeneratorExit:  # The program was interrupted, so nobody would run the call.
                with suppress(httpx2.HTTPError):
                    cancel = self._request(Ask("POST", f"{path}/cancel"))
                    cancel["timeout"] = 2
                    httpx2.request(**cancel, verify=_trust())
                raise
        raise Refused(call)

    def report(self, call_id: str, outcome: Json) -> Steps[None]:
        try:
            yield from self.ask(Ask("POST", f"/calls/{call_id}/result", outcome))
        except DeskError as error:
            if error.status == 413:
                told = {key: _beginning(value) for key, value in outcome.items()}
                yield from self.ask(Ask("POST", f"/calls/{call_id}/result", told))
            elif error.status != 409:  # A 409 means that an earlier try got through.
                raise

    def _withdraw(self, path: str) -> Steps[None]:
        with suppress(DeskError):
            yield from self.ask(Ask("POST", f"{path}/cancel"))

    def post(self, path: str, body: Json) -> Json:
        return self.drive(self.ask(Ask("POST", path, body)))

    def get(self, path: str, **query: Json) -> Json:
        return self.drive(self.ask(Ask("GET", path, query=query)))

    def drive(self, steps: Steps[Result]) -> Result:
        answer: Json = None
        with closing(steps), httpx2.Client(verify=_trust()) as http:
            while True:
                try:
                    step = steps.send(answer)
                    if isinstance(step, Ask):
                        answer = http.request(**self._request(step))
                    else:
                        time.sleep(step)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                except httpx2.TransportError as error:
                    answer = error

    async def drive_async(self, steps: Steps[Result]) -> Result:
        answer: Json = None
        async with AsyncExitStack() as stack, httpx2.AsyncClient(verify=_trust()) as http:
            stack.callback(steps.close)
            while True:
                try:
                    step = steps.send(answer)
                    if isinstance(step, Ask):
                        answer = await http.request(**self._request(step))
                    else:
                        await asyncio.sleep(step)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                except httpx2.TransportError as error:
                    answer = error

    def _request(self, ask: Ask) -> dict[str, Json]:
        own = {"Authorization": f"Bearer {self.token}", "Idempotency-Key": ask.key}
        return {
            "method": ask.method,
            "url": f"{self.url}/api/v1{ask.path}",
            "params": ask.query,
            "content": None if ask.body is None else json.dumps(ask.body, allow_nan=False),
            "headers": ask.headers | own,
            "timeout": httpx2.Timeout(ask.query.get("wait", 0) + 60, connect=5),
        }


def trace_headers() -> dict[str, str]:
    """The current span's `traceparent`. A program that never loaded OpenTelemetry has none."""
    trace = sys.modules.get("opentelemetry.trace")
    if not (trace and (span := trace.get_current_span().get_span_context()).is_valid):
        return {}
    return {"traceparent": f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"}


def outcome_of(came_back: object, said: Json) -> Json:
    """`said` is the call's result, or what went wrong."""
    keys = {Ending.RESULT: "result", Ending.NO_ANSWER: "no_answer"}
    return {keys.get(sort(came_back), "error"): said}


def _beginning(said: Json) -> str:
    text = said if isinstance(said, str) else json.dumps(said)
    return f"[Too large to report: {len(text):,} characters. It begins:]\n{text[:_EXCERPT]}"


def _body(response: httpx2.Response) -> Json:
    try:
        body = response.json()
        if response.is_success:
            return body
        message = body["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = f"{response.url} answered HTTP {response.status_code}, but not as a desk does."
    raise DeskError(message, response.status_code)
