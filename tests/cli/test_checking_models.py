"""`agentdesk check --models` says which setting of a model is wrong."""

import socket

import pytest

from tests.harness.driver import SECRETS
from tests.harness.outside import Http, call, completion

SETTINGS = """
[models.main]
provider = "openai-chat"
model = "m"
base_url = "{}"
api_key_env = "{}"
"""


def error(status, message):
    return Http({"error": {"message": message}}, status)


def check(desk, url="$outside/probed", key="MODEL_CREDENTIAL"):
    return desk.replace_settings(SETTINGS.format(url, key)).command("check", "--models")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Http(completion(call("look_up_order", order="A123"))), "works: it called the test tool"),
        (error(401, f"Wrong: {SECRETS['MODEL_CREDENTIAL']}"), "Check MODEL_CREDENTIAL"),
        (error(400, "API key not valid."), "Its key was refused"),
        (error(404, "The model `m` does not exist"), "no model named 'm'"),
        (Http("Not Found", 404), "usually ends in /v1"),
        (Http("<html>Welcome</html>"), "not as a model"),
        (error(400, "m does not support tools"), "It does not take tools"),
        (error(500, "tools param requires --jinja flag"), "It does not take tools"),
        (Http(completion("I cannot do that.")), "without calling the tool"),
        (Http(completion('{"name": "look_up_order", "arguments": {}}')), "call as text"),
        (error(429, "Slow down"), "rate-limited"),
        (error(503, "Loading"), "down, or busy"),
    ],
)
def test_each_fault_is_named(blank_desk, monkeypatch, reply, words):
    monkeypatch.setitem(blank_desk.outside.handlers, "/probed/chat/completions", lambda *_: reply)
    checked = check(blank_desk)
    assert words in checked.stdout
    assert checked.returncode == (0 if "works" in words else 1)
    assert SECRETS["MODEL_CREDENTIAL"] not in checked.stdout


def test_a_missing_key_and_a_dead_address(blank_desk):
    assert "It has no key. The environment variable NOPE" in check(blank_desk, key="NOPE").stdout
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        assert "Its address does not answer" in check(blank_desk, url).stdout
