"""A model of the experiments' own, so that the scripts of the recorded runs are left alone."""

import json

import pytest

from tests.harness import dialects
from tests.harness.outside import Http, completion

CANDIDATE = """
[models.candidate]
provider = "openai-chat"
model = "candidate-1"
base_url = "$outside/candidate"
input_price = 1.0
output_price = 2.0
"""


class Candidate:
    """It gives its `replies` in turn, and after them whatever `think` makes of the messages."""

    def __init__(self):
        self.replies, self.requests, self.think = [], [], lambda messages: "I cannot do that."

    def __call__(self, path, headers, text):
        self.requests.append(body := json.loads(text))
        dialects.BY_PATH["completions"].check(body)
        reply = self.replies.pop(0) if self.replies else self.think(body["messages"])
        return reply if isinstance(reply, Http) else Http(completion(reply))


@pytest.fixture
def model(outside, monkeypatch):
    monkeypatch.setitem(outside.handlers, "/candidate/chat/completions", made := Candidate())
    return made


@pytest.fixture
def desk(blank_desk, model):
    return blank_desk.declare(CANDIDATE).start()


@pytest.fixture
def bare_desk(blank_desk, model):
    """Its settings file has nothing but the model, and has not been applied."""
    return blank_desk.replace_settings(CANDIDATE)
