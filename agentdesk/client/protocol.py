"""The exchanges with a desk, as generators of requests that a sync or an async driver sends."""

import asyncio
import json
import math
import os
import sys
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

import httpx2

from agentdesk.client.endings import Ending, sort

Json: TypeAlias = Any
Result = TypeVar("Result")
WAIT_S = 20
OPEN = ("pending", "approved")  # A call with one of these statuses may yet be claimed.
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
        plain = f"The call will not run now, as its status is {call['status']}."
        super().__init__((call["error"] or {}).get("message") or plain)
        self.call = call


class Pending(DeskError):
    """The call may not run yet: it waits for people, or for a halt to be lifted."""

    def __init__(self, call: Json) -> None:
        super().__init__(f"The call {call['id']} may not run yet.")
        self.call = call


@dataclass(frozen=True)
class Event:
    kind: str  # It is "text", "step" or "status".
    data: Json
    id: str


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
        response = yield from self._answered(ask)
        if response.is_success:
            with suppress(ValueError):
                return response.json()
        raise _complaint(response)

    def _answered(self, ask: Ask) -> Steps[httpx2.Response]:
        """Send the request, and retry for `patience_s` while the desk is away."""
        deadline = None
        while True:
            answer = yield ask
            if isinstance(answer, httpx2.Response) and answer.status_code < 500:
                if answer.status_code != 429 or "Retry-After" not in answer.headers:
                    return answer
                yield 1.0
                continue
            deadline = deadline or time.monotonic() + self.patience_s
            if time.monotonic() >= deadline:
                raise Unreachable(f"The desk at {self.url} cannot be reached: {answer!r}")
            yield _PAUSE_S

    def claim(self, call: Json, wait_s: float | None, *, lasting: bool = False) -> Steps[Json]:
        """Wait for the decision, and claim the call. Only the returned arguments may run.

        A `lasting` call stays open if the program is interrupted, for its successor to join.
        """
        deadline = time.monotonic() + (math.inf if wait_s is None else wait_s)
        while True:
            try:
                return (yield from self.claim_now(call))
            except Pending:
                left_s = deadline - time.monotonic()
            if left_s <= 0:
                yield from self._withdraw(call)
                error_body = {"message": f"Nobody let it run within {wait_s:g} s."}
                raise Refused(call | {"error": error_body})
            # An approved call that could not be claimed is halted, or needs a new approval.
            longest_s = 1 if call["status"] == "approved" else WAIT_S
            try:
                call = yield from self.changed(call, min(left_s, longest_s))
            except GeneratorExit:
                if not lasting:
                    self._abandon(call)
                raise

    def claim_now(self, call: Json) -> Steps[Json]:
        """Claim the call, or raise `Pending` or `Refused`."""
        if call["status"] not in OPEN:
            raise Refused(call)
        yield from self.require_own(call)
        if call["status"] == "approved":
            try:
                return (yield from self.ask(Ask("POST", f"/calls/{call['id']}/claim")))
            except DeskError as error:
                if error.status != 409:
                    raise
            if (call := (yield from self.call(call["id"])))["status"] not in OPEN:
                raise Refused(call)
        raise Pending(call)

    def require_own(self, call: Json) -> Steps[None]:
        if call["status"] in OPEN and not call["by_caller"]:
            yield from self._withdraw(call)
            raise DeskError(f"The desk runs {call['tool']} itself. Remove its executor there.")

    def call(self, call_id: str) -> Steps[Json]:
        return self.ask(Ask("GET", f"/calls/{quote(call_id, safe='')}"))

    def changed(self, call: Json, wait_s: float = WAIT_S) -> Steps[Json]:
        """The call once its status has moved on, or as it is after `wait_s`."""
        waiting = {"wait": wait_s, "status": call["status"]}
        return self.ask(Ask("GET", f"/calls/{call['id']}", query=waiting))

    def report(self, call_id: str, outcome: Json) -> Steps[None]:
        try:
            yield from self.ask(Ask("POST", f"/calls/{call_id}/result", outcome))
        except DeskError as error:
            if error.status == 413:
                told = {key: _beginning(value) for key, value in outcome.items()}
                yield from self.ask(Ask("POST", f"/calls/{call_id}/result", told))
            elif error.status != 409:  # A 409 means that an earlier try got through.
                raise

    def _withdraw(self, call: Json) -> Steps[None]:
        with suppress(DeskError):
            yield from self.ask(Ask("POST", f"/calls/{call['id']}/cancel"))

    def _abandon(self, call: Json) -> None:
        """Withdraw the call in one quick try, since no driver is left to send a step."""
        cancel = self._request(Ask("POST", f"/calls/{call['id']}/cancel"))
        cancel["timeout"] = 2
        with suppress(httpx2.HTTPError):
            httpx2.request(**cancel, verify=_trust())

    def stream(self, path: str, last_id: str) -> Generator[Event, None, None]:
        """Yield the server-sent events after `last_id`, and reconnect until told not to."""
        with httpx2.Client(verify=_trust()) as http:

            def send(ask: Ask) -> httpx2.Response:
                return http.send(http.build_request(**self._request(ask)), stream=True)

            while True:
                ask = Ask("GET", path, headers={"Last-Event-ID": last_id} if last_id else {})
                response = _drive(self._answered(ask), send)
                with closing(response), suppress(httpx2.TransportError):
                    if response.status_code == 204:
                        return
                    if "text/event-stream" not in response.headers.get("Content-Type", ""):
                        response.read()
                        raise _complaint(response)
                    for sent in httpx2.EventSource(response, max_event_size=None):
                        last_id = sent.id or last_id
                        if sent.data:
                            yield Event(sent.event, sent.json(), last_id)
                time.sleep(_PAUSE_S)

    def post(self, path: str, body: Json) -> Json:
        return self.drive(self.ask(Ask("POST", path, body)))

    def get(self, path: str, **query: Json) -> Json:
        return self.drive(self.ask(Ask("GET", path, query=query)))

    def drive(self, steps: Steps[Result]) -> Result:
        with httpx2.Client(verify=_trust()) as http:
            return _drive(steps, lambda ask: http.request(**self._request(ask)))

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


def _drive(steps: Steps[Result], send: Callable[[Ask], httpx2.Response]) -> Result:
    answer: Json = None
    with closing(steps):
        while True:
            try:
                step = steps.send(answer)
                if isinstance(step, Ask):
                    answer = send(step)
                else:
                    time.sleep(step)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            except httpx2.TransportError as error:
                answer = error


def connect(url: str | None, token: str | None, patience_s: float) -> Connection:
    url = url or os.environ.get("AGENTDESK_URL") or "http://127.0.0.1:8000"
    if not (token := token or os.environ.get("AGENTDESK_TOKEN")):
        raise DeskError("Give a token, or set AGENTDESK_TOKEN.")
    return Connection(url.rstrip("/"), token.strip(), patience_s)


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


def _complaint(response: httpx2.Response) -> DeskError:
    try:
        message = response.json()["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = f"{response.url} answered HTTP {response.status_code}, but not as a desk does."
    return DeskError(message, response.status_code)
