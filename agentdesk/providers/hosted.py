"""One request to any provider: its format writes and reads the bodies, and a transport sends them.

Bodies stay plain JSON throughout, because the SDKs' own types rename and re-encode opaque fields.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from itertools import chain, groupby
from types import ModuleType

import httpx2

from agentdesk.config import ANTHROPIC_MAX_TOKENS, Model
from agentdesk.providers import wire
from agentdesk.providers.errors import ModelError, Trouble
from traces import payloads
from traces.formats import anthropic, flaws, gemini, openai_chat, openai_responses, portable
from traces.formats.exchanges import OnText, Unfinished
from traces.formats.fields import first, objects
from traces.formats.usage import usage_of
from traces.messages import Conversation, Flaw, Message, Reply, Turn, UserMessage, Wire
from traces.payloads import Json, JsonObject

FORMATS: dict[str, ModuleType] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
_DEFAULT_OPTIONS: dict[str, JsonObject] = {
    "anthropic": {"cache_control": {"type": "ephemeral"}, "max_tokens": ANTHROPIC_MAX_TOKENS},
    "openai-responses": {"store": False},
}
# Each provider has a module here that sends, and then the packages to import before that.
_PACKAGES = {
    "openai-chat": (".stainless", "httpx", "openai"),
    "openai-responses": (".stainless", "httpx", "openai"),
    "anthropic": (".stainless", "anthropic"),
    "gemini": (".google",),
}
# Two providers want the user to speak first, but a given history may begin with a greeting.
_OPENING = UserMessage("(The conversation begins.)", by_the_desk=True)
_loading = threading.Lock()


def complete(model: Model, conversation: Conversation, on_text: OnText) -> Reply:
    format = FORMATS[model.provider]
    asked = Wire(model.provider, model.model, model.options, model.stream)
    request = request_body(asked, conversation)
    asked = replace(asked, sha256=payloads.sha256(request))
    # A key that came from a file often ends in a line break, which no header may hold.
    key = os.environ.get(model.key_variable, "").strip() if model.key_variable else "none"
    if not key:
        raise ModelError(f"The environment variable {model.key_variable} is not set.")
    sdk = _transport(model.provider)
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
    except wire.TooLarge:
        return Reply(Turn(), flaw=Flaw(f"The reply is longer than {wire.MAX_REPLY_MB} MB."))
    except httpx2.TimeoutException:
        raise ModelError(f"No reply within {model.patience_s:g} s.", Trouble.OUTAGE) from None
    except (httpx2.HTTPError, Unfinished) as error:
        why = str(error) or "it ended before the reply did"
        raise ModelError(f"The connection to the provider failed: {why}", Trouble.OUTAGE) from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        flaw = flaws.garbled(f"The reply is not one of {model.provider}: {error}.")
        usage = usage_of(first(body, "usage", "usageMetadata"))
        return Reply(Turn("" if body is None else payloads.as_text(body)), "", usage, flaw)
    return replace(reply, turn=_names(asked, conversation).received(reply.turn), wire=asked)


def request_body(asked: Wire, conversation: Conversation) -> JsonObject:
    """The whole body that is sent. It depends on nothing else, so it can be written again later."""
    provider, conversation = asked.provider, _names(asked, conversation).sent(conversation)
    options = _DEFAULT_OPTIONS.get(provider, {}) | asked.options
    if options.get("cache_control") is False:  # TOML has no null.
        del options["cache_control"]
    if provider == "openai-chat":
        conversation = replace(conversation, messages=tuple(_taking_turns(conversation.messages)))
    elif provider in ("anthropic", "gemini") and isinstance(conversation.messages[0], Turn):
        conversation = replace(conversation, messages=(_OPENING, *conversation.messages))
    body: JsonObject = payloads.map_leaves(
        payloads.finite(_merged(options, FORMATS[provider].write_request(conversation))),
        lambda leaf: payloads.encodable(leaf) if isinstance(leaf, str) else leaf,
    )
    if provider != "gemini":  # Gemini has the model and the streaming in its address.
        body |= {"model": asked.model} | ({"stream": True} if asked.stream else {})
    if asked.stream and provider == "openai-chat":
        body.setdefault("stream_options", {"include_usage": True})
    if provider == "anthropic" and (answer := body.get("output_config", {}).get("format")):
        answer["schema"] = _transport(provider).for_anthropic(answer["schema"])
    return body


def _names(asked: Wire, conversation: Conversation) -> portable.Names:
    # Claude refuses the same names behind another maker's format as it does in its own.
    maker = "anthropic" if "claude" in asked.model.lower() else asked.provider
    return portable.Names(conversation.tools, maker)


def _taking_turns(messages: Sequence[Message]) -> Iterator[Message]:
    """Join user messages that come in a row, which many local models' chat templates refuse."""
    said = (each for each in messages if not (isinstance(each, Turn) and each.is_empty))
    for is_users, row in groupby(said, lambda each: isinstance(each, UserMessage)):
        if is_users:
            yield UserMessage("\n\n".join(each.text for each in row))
        else:
            yield from row


def _transport(provider: str) -> ModuleType:
    """An SDK takes a second or two to load, so it is imported when it is first needed.

    An SDK also uses another HTTP library if it finds one in `sys.modules`, even while another
    thread is still importing that. Importing it here waits until it is whole.
    """
    transport, *packages = _PACKAGES[provider]
    with _loading:
        for package in packages:
            import_module(package)
        return import_module(transport, __package__)


def _checked(events: Iterator[Json]) -> Iterator[JsonObject]:
    for event in events:
        _raise_if_error(event)
        yield from objects([event])


def _raise_if_error(body: Json) -> None:
    """OpenRouter puts an error beside its choices, or inside one."""
    for holder in (body, *objects(first(body, "choices"))[:1]):
        if first(holder, "error"):
            raise ModelError.from_response(200, {"error": holder["error"]}, {})


def _merged(options: JsonObject, request: JsonObject) -> JsonObject:
    merged = options | request
    for key, option in options.items():
        if isinstance(option, dict) and isinstance(request.get(key), dict):
            merged[key] = _merged(option, request[key])
    return merged
