"""Real providers' recorded replies, played from a loopback server."""

import dataclasses
import json
import re
import threading
from importlib import import_module

import httpx2
import pytest

from agentdesk import environment, providers
from agentdesk.config import Model
from agentdesk.providers import google
from agentdesk.providers.errors import ModelError, Trouble
from tests.harness.basics import shared_data
from tests.harness.dialects import STREAM, Anthropic, as_stream
from tests.harness.outside import Http, call
from traces.messages import Conversation, UserMessage

FOLDERS = ["anthropic"]
FOLDERS += [
    f"{n}{way}" for n in ("openai_chat", "openai_responses", "gemini") for way in ("", "_stream")
]


def play(outside, provider, reply, stream=False, timeout_s=20):
    script, heard = outside.script(reply), []
    url = f"{outside.url}/v1" if provider.startswith("openai") else outside.url
    model = Model(provider=provider, model="m", base_url=url, stream=stream, timeout_s=timeout_s)
    conversation = Conversation("", (), (UserMessage(script.key),))
    return providers.complete(model, conversation, heard.append), "".join(heard)


def calls_in(value):
    """Counted without the code under test, by each provider's mark for a call."""
    if isinstance(value, dict):
        marked = value.get("type") in ("tool_use", "function_call") or "functionCall" in value
        if marked or value.get("function", {}).get("name"):
            return 1
        value = [item for key, item in value.items() if key not in ("tools", "item")]
    return sum(map(calls_in, value)) if isinstance(value, list) else 0


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_gives_its_calls_its_text_or_a_clear_error(outside, folder):
    provider, played = folder.removesuffix("_stream").replace("_", "-"), 0
    for file in sorted(shared_data(f"provider_http/{folder}").iterdir()):
        for exchange in json.loads(file.read_text()):
            response, played = exchange["response"], played + 1
            stream = isinstance(response, str)
            reply = Http(response, exchange["status"], STREAM if stream else {})
            if "tool_use_failed" in json.dumps(response):
                assert play(outside, provider, reply, stream)[0].flaw.correction
                continue
            if exchange["status"] != 200:
                with pytest.raises(ModelError) as error:
                    play(outside, provider, reply)
                assert response["error"]["message"][:100] in str(error.value)
                continue
            reply, streamed = play(outside, provider, reply, stream)
            events = (
                map(json.loads, re.findall("^data: ({.*)", response, re.M))
                if stream
                else [response]
            )
            assert len(reply.turn.calls) == calls_in(list(events)), file.name
            assert all(
                isinstance(json.loads(c.arguments or "{}") or {}, dict) for c in reply.turn.calls
            )
            assert (
                reply.turn.calls
                or reply.turn.text
                or reply.flaw
                or "tool_search_call" in str(response)
            )
            assert not reply.flaw or re.search('"length"|tool_search_call', json.dumps(response))
            assert reply.usage.input_tokens is not None, file.name
            assert not stream or streamed == reply.turn.text, file.name
    assert played


@pytest.mark.parametrize(
    ("provider", "body", "words"),
    [
        ("anthropic", {"content": [], "stop_reason": "max_tokens"}, "cut off"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refused"),
        ("anthropic", '{"content": [{"input": {"n": 1, "n": 2}}]}', "appears twice"),
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "abort"}]}, "abort"),
        ("anthropic", "<html>", "not one of anthropic"),
        ("openai-responses", {"output": [], "status": "incomplete"}, "incomplete"),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED"),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "blocked the prompt"),
    ],
)
def test_a_reply_that_must_not_be_acted_on(outside, provider, body, words):
    assert words in play(outside, provider, Http(body))[0].flaw.message


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_faults_that_may_pass(outside, provider):
    overloaded = {
        "type": "error",
        "error": {"type": "overloaded_error", "code": 503, "message": "Busy"},
    }
    if provider == "gemini":
        del overloaded["type"]
    for reply, wait_s in [
        (Http({"error": {"message": "Slow down"}}, 429, {"Retry-After": "7"}), 7),
        (Http({"error": {"details": [{"retryDelay": "2.5s"}]}}, 429), 2.5),
        (Http(status=None), 0),
        (Http(as_stream([{}]), headers=STREAM), 0),
        (Http(as_stream([overloaded]), headers=STREAM), 0),
    ]:
        with pytest.raises(ModelError) as error:
            play(outside, provider, reply, stream=True)
        assert (error.value.trouble, error.value.retry_after_s) == (Trouble.OUTAGE, wait_s)


@pytest.mark.parametrize("stream", [False, True])
def test_geminis_parts_are_kept_as_they_came(outside, stream):
    part = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "not base64!", "new": 1}
    body = {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    sent = Http(as_stream([body]), headers=STREAM) if stream else Http(body)
    reply, _ = play(outside, "gemini", sent, stream)
    assert json.dumps(part) in json.dumps(dataclasses.asdict(reply.turn))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "base_url", "variables"),
    [
        ("gemini-3-pro", None, {}),
        ("tunedModels/own", "https://proxy.example.test/google/", {}),
        ("gemini-3-pro", None, {"GOOGLE_GEMINI_BASE_URL": "https://proxy.example.test"}),
        ("gemini-pro-latest", None, {"GOOGLE_GENAI_API_VERSION": "beta"}),
        ("gemini-3-pro", None, {"GOOGLE_GENAI_API_VERSION": "v1alpha"}),
    ],
)
def test_gemini_is_asked_where_googles_sdk_would_ask(
    monkeypatch, name, base_url, variables, stream
):
    asked = []
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)

    def note(request):
        asked.append((request.method, request.url, request.headers["x-goog-api-key"]))
        return httpx2.Response(200, json={})

    with httpx2.Client(transport=httpx2.MockTransport(note)) as http:
        monkeypatch.setattr(google, "_client", lambda _: http)
        model = Model(provider="gemini", model=name, base_url=base_url, stream=stream)
        list(google.send(model, "a key", {}))
        options = {"base_url": base_url, "httpx_client": http}
        sdk = import_module("google.genai").Client(api_key="a key", http_options=options)
        ask = sdk.models.generate_content_stream if stream else sdk.models.generate_content
        list(ask(model=name, contents="Hello."))
    ours, googles = asked
    assert ours == googles


def test_gemini_reports_a_failure_in_mid_stream_as_bare_json(outside):
    begun = as_stream([{"candidates": [{"content": {"parts": [{"text": "{\n{"}]}}]}])
    failure = {"error": {"code": 503, "message": "High demand.", "status": "UNAVAILABLE"}}
    reply = Http(begun + json.dumps(failure, indent=2), headers=STREAM)
    with pytest.raises(ModelError, match="High demand") as error:
        play(outside, "gemini", reply, stream=True)
    assert error.value.trouble == Trouble.OUTAGE


@pytest.mark.parametrize("provider", ["gemini", "openai-chat", "anthropic"])
def test_a_key_that_was_read_from_a_file_loses_its_line_break(outside, monkeypatch, provider):
    monkeypatch.setenv("PADDED", "key-0123456789\n")
    script = outside.script(Http({"error": {"message": "key-0123456789 is revoked."}}, 401))
    url = f"{outside.url}/v1" if provider.startswith("openai") else outside.url
    model = Model(provider=provider, model="m", base_url=url, api_key_env="PADDED")
    with pytest.raises(ModelError, match="is revoked") as error:
        providers.complete(model, Conversation("", (), (UserMessage(script.key),)), print)
    assert "0123456789" not in environment.redact(str(error.value), ["PADDED"])


def test_a_paused_turn_is_no_answer(outside):
    body = {"content": [Anthropic.THINKING], "stop_reason": "pause_turn"}
    assert play(outside, "anthropic", Http(body))[0].paused


@pytest.mark.parametrize("index", [0, None])
def test_streamed_calls_that_share_an_index_stay_apart(outside, index):
    made = [call("a", '{"n":'), {"function": {"arguments": "1}"}}, call("b", " ")]
    events = [{"choices": [{"delta": {"tool_calls": [c | {"index": index}]}}]} for c in made]
    stream = as_stream([*events, {"choices": [{"finish_reason": "tool_calls"}]}])
    reply, _ = play(outside, "openai-chat", Http(stream, headers=STREAM), stream=True)
    assert [(c.name, c.arguments) for c in reply.turn.calls] == [("a", '{"n":1}'), ("b", " ")]


@pytest.mark.parametrize("provider", ["openai-chat", "anthropic", "gemini"])
def test_keep_alives_do_not_put_off_the_time_out(outside, provider):
    ticks = [threading.Event() for _ in range(20)]
    for number, tick in enumerate(ticks):
        threading.Timer(number / 4, tick.set).start()
    drip = Http(tuple(piece for tick in ticks for piece in ("\n", tick)), headers=STREAM)
    with pytest.raises(ModelError, match="No reply within 1 s"):
        play(outside, provider, drip, stream=True, timeout_s=1)
