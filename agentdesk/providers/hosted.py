"""One request to any provider: its format writes and reads the bodies, and its SDK carries them.

Bodies stay plain JSON throughout, because the SDKs' own types rename and re-encode opaque fields.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from itertools import chain
from types import ModuleType

import httpx2

from agentdesk.config import Model
from agentdesk.providers.errors import ModelError
from traces import payloads
from traces.formats import anthropic, gemini, openai_chat, openai_responses, portable
from traces.formats.exchanges import OnText, Unfinished
from traces.formats.fields import first, objects
from traces.messages import Conversation, Reply, Turn
from traces.payloads import Json, JsonObject

FORMATS: dict[str, ModuleType] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
_DEFAULT_OPTIONS: dict[str, JsonObject] = {
    "anthropic": {"max_tokens": 16_000},
    "openai-responses": {"store": False, "include": ["reasoning.encrypted_content"]},
}


def complete(model: Model, conversation: Conversation, on_text: OnText) -> Reply:
    format, names = FORMATS[model.provider], portable.Names(conversation.tools)
    options = _DEFAULT_OPTIONS.get(model.provider, {}) | model.options
    request = payloads.map_leaves(
        payloads.finite(_merged(options, format.write_request(names.sent(conversation)))),
        lambda leaf: payloads.encodable(leaf) if isinstance(leaf, str) else leaf,
    )
    if (variable := model.key_variable) and not os.environ.get(variable):
        raise ModelError(f"The environment variable {variable} is not set.")
    # An SDK takes a second or two to load, so only the one in use is imported.
    sdk = import_module(".google" if model.provider == "gemini" else ".stainless", __package__)
    key = os.environ[variable] if variable else "none"
    body: Json = None
    try:
        # `send` yields (False, the whole body) once, or (True, an event) for each event.
        with closing(sdk.send(model, key, request)) as sent:
            is_stream, body = next(sent, (True, {}))
            if is_stream:
                events = chain([body], (event for _, event in sent))
                body = format.assemble(_checked(events), on_text)
        _raise_if_error(body)
        reply: Reply = format.read_reply(payloads.shallow(body))
    except httpx2.TimeoutException:
        raise ModelError(f"No reply within {model.timeout_s:g} s.", passing=True) from None
    except (httpx2.HTTPError, Unfinished) as error:
        why = str(error) or "it ended before the reply did"
        raise ModelError(f"The connection to the provider failed: {why}", passing=True) from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        flaw = f"The reply is not one of {model.provider}: {error}."
        return Reply(Turn("" if body is None else payloads.as_text(body)), flaw=flaw)
    return replace(reply, turn=names.received(reply.turn))


def _checked(events: Iterator[Json]) -> Iterator[JsonObject]:
    for event in events:
        _raise_if_error(event)
        yield from objects([event])


def _raise_if_error(body: Json) -> None:
    if first(body, "error") and not first(body, "choices"):
        raise ModelError.from_response(200, body, {})


def _merged(options: JsonObject, request: JsonObject) -> JsonObject:
    merged = options | request
    for key, option in options.items():
        if isinstance(option, dict) and isinstance(request.get(key), dict):
            merged[key] = _merged(option, request[key])
    return merged
