"""Gemini's generateContent, through Google's SDK.

The SDK's public methods decode thought signatures and drop unknown fields, and give no raw reply
when they stream. So this module uses the private transport beneath them, which a test pins.
"""

from collections.abc import Iterator
from functools import lru_cache

from google import genai
from google.genai import errors, types

from agentdesk.config import Model
from agentdesk.providers import wire
from agentdesk.providers.errors import ModelError
from traces import payloads
from traces.payloads import Json, JsonObject

_STREAM = "streamGenerateContent?alt=sse"


def send(model: Model, key: str, request: JsonObject) -> Iterator[tuple[bool, Json]]:
    client = _client(model.base_url, key, model.patience_s)  # It closes once unreferenced.
    transport = client._api_client
    path = model.model if "/" in model.model else f"models/{model.model}"
    try:
        if model.stream:
            events = transport.request_streamed("post", f"{path}:{_STREAM}", request)
            yield from ((True, payloads.loads(event.body or "{}")) for event in events)
        else:
            reply = transport.request("post", f"{path}:generateContent", request)
            yield False, wire.parsed(reply.body or "")
    except errors.APIError as error:
        headers = getattr(error.response, "headers", {})
        raise ModelError.from_response(error.code or 200, error.details, headers) from None


@lru_cache(maxsize=32)
def _client(base_url: str | None, key: str, timeout_s: float) -> genai.Client:
    options = types.HttpOptions(
        base_url=base_url, timeout=int(timeout_s * 1000), httpx_client=wire.bounded(timeout_s)
    )
    return genai.Client(api_key=key, vertexai=False, http_options=options)
