"""OpenAI's and Anthropic's SDKs, which one generator made, and which therefore work alike."""

from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

import httpx2

from agentdesk.config import Model
from agentdesk.providers import wire
from agentdesk.providers.errors import ModelError
from traces.payloads import Json, JsonObject

# Each provider has an SDK, a client class and a path.
_PROVIDERS = {
    "openai-chat": ("openai", "OpenAI", "/chat/completions"),
    "openai-responses": ("openai", "OpenAI", "/responses"),
    "anthropic": ("anthropic", "Anthropic", "/v1/messages"),
}


def send(model: Model, key: str, request: JsonObject) -> Iterator[tuple[bool, Json]]:
    package, kind, path = _PROVIDERS[model.provider]
    sdk = import_module(package)
    client = _client(getattr(sdk, kind), model.base_url, key, model.patience_s)
    try:
        with client.post(
            path, body=request, cast_to=object, stream=True, stream_cls=sdk.Stream[object]
        ) as events:
            if "event-stream" in events.response.headers.get("Content-Type", ""):
                yield from ((True, event) for event in events)
            else:
                events.response.read()
                yield False, wire.parsed(events.response.text)
    except sdk.APITimeoutError as error:
        raise httpx2.TimeoutException(error.message) from None
    except sdk.APIConnectionError as error:
        if isinstance(error.__cause__, wire.TooLarge):
            raise error.__cause__ from None
        raise httpx2.NetworkError(f"{error.__cause__} ({client.base_url})") from None
    except sdk.APIStatusError as error:
        headers = error.response.headers
        raise ModelError.from_response(error.status_code, error.body, headers) from None
    except sdk.APIError as error:  # The error came as an event of the stream.
        raise ModelError.from_response(200, error.body or error.message, {}) from None


def for_anthropic(schema: JsonObject) -> Json:
    """Rewrite an answer's schema in the terms that Anthropic can enforce."""
    try:
        return import_module("anthropic").transform_schema(schema)
    except (ValueError, AssertionError):
        return schema  # The provider will name the flaw.


@lru_cache(maxsize=32)
def _client(kind: Any, base_url: str | None, key: str, timeout_s: float) -> Any:
    http = wire.bounded(timeout_s)
    return kind(base_url=base_url, api_key=key, timeout=timeout_s, max_retries=0, http_client=http)
