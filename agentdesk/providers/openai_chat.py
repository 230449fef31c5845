"""Chat Completions through OpenAI's SDK."""

import os
from functools import lru_cache

import httpx2
import openai

from agentdesk.config import Model
from agentdesk.providers.errors import ModelError
from traces import payloads
from traces.formats import openai_chat
from traces.messages import Conversation, Reply, Turn


def complete(model: Model, conversation: Conversation) -> Reply:
    variable = model.key_variable
    if variable and not os.environ.get(variable):
        raise ModelError(f"The environment variable {variable} is not set.")
    client = _client(model.base_url, os.environ[variable] if variable else "none", model.timeout_s)
    request = model.options | {"model": model.model} | openai_chat.write_request(conversation)
    request = payloads.map_leaves(
        request, lambda leaf: payloads.encodable(leaf) if isinstance(leaf, str) else leaf
    )
    try:
        # The raw reply, because the SDK's own types reorder and rename opaque fields.
        response = client.post("/chat/completions", body=request, cast_to=httpx2.Response)
    except openai.APIStatusError as error:
        said = payloads.loads_or_text(error.response.text)
        raise ModelError.from_response(error.status_code, said, error.response.headers) from None
    except openai.APITimeoutError:
        raise ModelError(f"No reply within {model.timeout_s:g} s.", passing=True) from None
    except openai.APIConnectionError as error:
        message = f"The connection to {client.base_url} failed: {error.__cause__}"
        raise ModelError(message, passing=True) from None

    body = payloads.loads_or_text(response.text)
    if isinstance(body, dict) and body.get("error") and not body.get("choices"):
        raise ModelError.from_response(response.status_code, body, response.headers)
    try:
        return openai_chat.read_reply(body)
    except ValueError as error:
        return Reply(Turn(response.text), flaw=f"The reply is not a chat completion: {error}.")


@lru_cache(maxsize=32)
def _client(base_url: str | None, key: str, timeout_s: float) -> openai.OpenAI:
    # Retries are the loop's: there they show as steps, and hold no thread while they wait.
    return openai.OpenAI(base_url=base_url, api_key=key, timeout=timeout_s, max_retries=0)
