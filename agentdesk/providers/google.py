"""Gemini's generateContent, over plain HTTP.

Google's SDK decodes thought signatures and drops unknown fields, which have to go back as they
came. So it is not used here, and a test holds these requests to the ones that it sends.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

import httpx2

from agentdesk.config import Model
from agentdesk.providers import wire
from agentdesk.providers.errors import ModelError
from traces import payloads
from traces.payloads import Json, JsonObject

_HOST = "https://generativelanguage.googleapis.com"
_BARE_JSON = re.compile(rb"^\{.*", re.MULTILINE | re.DOTALL)
_client = lru_cache(maxsize=32)(wire.bounded)


def send(model: Model, key: str, request: JsonObject) -> Iterator[tuple[bool, Json]]:
    client, timeout_s = _client(model.patience_s), model.patience_s
    with client.stream(
        "POST", _address(model), json=request, headers={"x-goog-api-key": key}, timeout=timeout_s
    ) as response:
        if response.is_success and "event-stream" in response.headers.get("Content-Type", ""):
            yield from ((True, event) for event in _events(response))
            return
        response.read()
        if not response.is_success:
            body = payloads.loads_or_text(response.text)
            raise ModelError.from_response(response.status_code, body, response.headers)
        yield False, wire.parsed(response.text)


def _address(model: Model) -> str:
    """The two variables are those by which Google's own tools are configured."""
    base = model.base_url or os.environ.get("GOOGLE_GEMINI_BASE_URL") or _HOST
    version = os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1"
    name = model.model if "/" in model.model else f"models/{model.model}"
    action = "streamGenerateContent?alt=sse" if model.stream else "generateContent"
    return f"{base.rstrip('/')}/{'v1beta' if version == 'beta' else version}/{name}:{action}"


def _events(response: httpx2.Response) -> Iterator[Json]:
    """Gemini reports a failure in mid-stream as bare JSON, which readers of events pass over."""
    received = bytearray()

    def keeping() -> Iterator[bytes]:
        for chunk in response.iter_bytes():
            received.extend(chunk)
            yield chunk

    copy = httpx2.Response(
        200, headers=response.headers, content=keeping(), request=response.request
    )
    for event in httpx2.EventSource(copy, max_event_size=None):  # `wire` limits the whole reply.
        yield payloads.loads(event.data or "{}")
    if failure := _BARE_JSON.search(received):
        yield payloads.loads(failure[0])
