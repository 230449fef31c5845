"""HTTP tools: POST the arguments, and the reply is the result.

Each call has a connection of its own. On a reused one, a close by the server would look the
same as a request dropped half-way, and make outcomes unknown for nothing.
"""

import asyncio
import json
import os
import ssl
from functools import cache

import httpx2

from agentdesk.executors import outcome
from agentdesk.executors.outcome import Invocation, Outcome
from traces import payloads
from traces.text import clip

_NO_ANSWER = {502, 504}  # a gateway lost the tool, which may have carried on
_PASSING = {408, 425, 429, 503}


def post(url: str, invocation: Invocation) -> Outcome:
    if missing := [name for name in invocation.headers_env.values() if not os.environ.get(name)]:
        return outcome.unreachable(f"The environment variable {missing[0]} is not set.")
    try:
        # Only cancellation bounds a whole exchange: a slow drip resets every socket time-out.
        return asyncio.run(asyncio.wait_for(_exchange(url, invocation), invocation.timeout_s))
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        return outcome.unreachable("Could not connect to the tool.")
    except TimeoutError:
        return outcome.timed_out(invocation.timeout_s)
    except httpx2.HTTPError as error:
        return outcome.unanswered(f"The connection to the tool broke ({type(error).__name__}).")


async def _exchange(url: str, invocation: Invocation) -> Outcome:
    timeout = httpx2.Timeout(None, connect=min(10, invocation.timeout_s * 0.8))
    content = payloads.dumps(invocation.arguments)
    async with (
        httpx2.AsyncClient(verify=_trust(), timeout=timeout) as client,
        client.stream("POST", url, content=content, headers=_headers(invocation)) as response,
    ):
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > outcome.MAX_RESULT_BYTES:
                break
    text, status = body.decode(response.encoding or "utf-8", "replace"), response.status_code
    if response.is_success:
        oversized = len(body) > outcome.MAX_RESULT_BYTES
        return outcome.OVERSIZED if oversized else Outcome(payloads.loads_or_text(text))
    message = f"HTTP {status}: {clip(text.strip(), 2000) or response.reason_phrase}"
    if status in _NO_ANSWER:
        return outcome.unanswered(message)
    return outcome.failed(message, passing=status in _PASSING, broken=status >= 500)


def _headers(invocation: Invocation) -> dict[str, str]:
    headers = {
        "Content-Type": "application/json",
        "AgentDesk-Run": invocation.run_id,
        "AgentDesk-Call": invocation.call_id,
        "AgentDesk-Context": json.dumps(invocation.context, separators=(",", ":")),
        "Idempotency-Key": invocation.call_id,
    }
    secret = {header: os.environ[name] for header, name in invocation.headers_env.items()}
    return {header: value for header, value in headers.items() if value} | secret


@cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
