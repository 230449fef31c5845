"""HTTP tools: send the arguments, and the reply is the result.

Each call has a connection of its own. On a reused one, a close by the server would look the
same as a request dropped half-way, and make outcomes unknown for nothing.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from urllib.parse import quote, urlencode

import httpx2

from agentdesk.addresses import PLACEHOLDER
from agentdesk.client import endings, results
from agentdesk.executors import outcome
from agentdesk.executors.outcome import Invocation, Outcome
from agentdesk.served import essence, header_key
from traces import payloads
from traces.payloads import JsonObject
from traces.text import clip

# These errors come before any of the request is sent.
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_HEADER_VALUE = re.compile("[!-~]([ -~]*[!-~])?")
_trust = cache(httpx2.create_ssl_context)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    content: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


def send(method: str, url: str, invocation: Invocation) -> Outcome:
    return send_composed(partial(request_of, method, url), invocation)


def send_composed(compose: Callable[[JsonObject], Request], invocation: Invocation) -> Outcome:
    """`compose` makes the request from the arguments, or raises ValueError if they make none."""
    for name in invocation.headers_env.values():
        if not _HEADER_VALUE.fullmatch(value := os.environ.get(name, "")):
            fault = "holds what a header cannot" if value else "is not set"
            return outcome.unreachable(f"The environment variable {name} {fault}.")
    try:
        request = compose(invocation.arguments)
    except ValueError as error:
        return outcome.failed(endings.Ending.REFUSED, str(error))
    try:
        # Only cancellation bounds a whole exchange: a slow drip resets every socket time-out.
        return asyncio.run(asyncio.wait_for(_exchange(request, invocation), invocation.timeout_s))
    except _UNSENT:
        return outcome.unreachable("Could not connect to the tool.")
    except httpx2.InvalidURL as error:
        message = f"The arguments make no valid address: {error}"
        return outcome.failed(endings.Ending.REFUSED, message)
    except TimeoutError:
        return outcome.timed_out(invocation.timeout_s)
    except httpx2.HTTPError as error:
        return outcome.unanswered(f"The connection to the tool broke ({type(error).__name__}).")


def status_of(response: httpx2.Response) -> endings.HttpStatus:
    return endings.HttpStatus(response.status_code, "Retry-After" in response.headers)


def with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def request_of(method: str, url: str, arguments: JsonObject) -> Request:
    """Fill in the address's placeholders, and send the other arguments as its query or body."""

    def escaped(placeholder: re.Match[str]) -> str:
        text = payloads.as_text(arguments.get(placeholder[1], ""))
        if not text.strip("."):  # No escaping keeps "." or ".." from leading to another path.
            raise ValueError(f"{placeholder[1]} cannot be {text!r}, as it is part of an address.")
        return quote(payloads.encodable(text), safe="")

    rest = {k: value for k, value in arguments.items() if k not in PLACEHOLDER.findall(url)}
    url = PLACEHOLDER.sub(escaped, url)
    headers = {"Content-Type": "application/json"}
    if method not in ("GET", "DELETE"):
        return Request(method, url, payloads.dumps(rest).encode(), headers)
    pairs = [
        (payloads.encodable(name), payloads.encodable(payloads.as_text(item)))
        for name, value in rest.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    return Request(method, with_query(url, urlencode(pairs)), None, headers)


async def _exchange(request: Request, invocation: Invocation) -> Outcome:
    method, url, headers = request.method, request.url, _headers(request, invocation)
    timeout = httpx2.Timeout(None, connect=min(10, invocation.timeout_s * 0.8))
    async with (
        httpx2.AsyncClient(verify=_trust(), timeout=timeout) as client,
        client.stream(method, url, content=request.content, headers=headers) as response,
    ):
        body = await _body(response)
    status = status_of(response)
    if endings.sort(status) == endings.Ending.RESULT:
        return outcome.OVERSIZED if body is None else Outcome(payloads.loads_or_text(body))
    message = f"HTTP {status.code}: {clip((body or '').strip(), 2000) or response.reason_phrase}"
    if status.code < 400 and (location := response.headers.get("Location")):
        message += f" (Location: {clip(location, 1000)})"
    return outcome.of_status(status, message)


async def _body(response: httpx2.Response) -> str | None:
    """Return None for a body that is too large to keep."""
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > outcome.MAX_RESULT_BYTES:
                return None
    except httpx2.DecodingError:
        return "[The tool answered, but its body could not be decompressed.]"
    media_type = essence(response.headers.get("Content-Type", ""))
    try:
        return results.of_bytes(bytes(body), media_type, response.encoding)
    except (LookupError, UnicodeError):  # The charset names a codec that is not for text.
        return results.named(bytes(body), media_type)


def _headers(request: Request, invocation: Invocation) -> dict[str, str]:
    """Where names meet, a credential wins over the desk's headers, and those over the request's."""
    own = {
        "AgentDesk-Run": invocation.run_id,
        "AgentDesk-Call": invocation.call_id,
        "AgentDesk-Context": json.dumps(invocation.context, separators=(",", ":")),
        "Idempotency-Key": invocation.call_id,
        "traceparent": invocation.traceparent,
    }
    pairs = [*request.headers.items(), *(pair for pair in own.items() if pair[1])]
    pairs += [(header, os.environ[name]) for header, name in invocation.headers_env.items()]
    return dict({header_key(header): (header, value) for header, value in pairs}.values())
