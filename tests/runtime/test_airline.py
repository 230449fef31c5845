"""Real input: tau-bench's GPT-4o airline conversations, played through the live loop.

A slice is played by default. AIRLINE_CONVERSATIONS=200 plays them all.
"""

import json
import os

from tests.harness import airline
from tests.harness.airline import RISKY, calls_in


def test_airline_conversations(blank_desk):
    conversations = [each["traj"] for each in airline.conversations()]
    conversations = conversations[: int(os.environ.get("AIRLINE_CONVERSATIONS", "8"))]
    desk = airline.furnish(blank_desk).start()
    waited = sum(play(desk, messages) for messages in conversations)

    names = [made["name"] for messages in conversations for made in calls_in(messages)]
    assert waited == sum(name.startswith(RISKY) for name in names) > 0
    assert len(desk.list("/audit", action="call.started")) == len(names)
    if len(conversations) == 200:
        assert (len(names), waited) == (1164, 250)


def play(desk, messages):
    """Returns how many calls waited."""
    playing, waited = airline.Playing(desk, messages), 0
    effects = playing.run.script.effects
    for request in playing.requests():
        assert request["call"] not in [each.headers["AgentDesk-Call"] for each in effects]
        assert "The exact JSON" in desk.page(f"/approvals/{request['id']}/")
        assert desk.decide(request).status_code == 200
        waited += 1

    expected = [(made["name"], json.loads(made["arguments"])) for made in calls_in(messages)]
    assert [(effect.tool, effect.arguments) for effect in effects] == expected
    assert playing.run.statuses == ["succeeded"] * len(expected)
    return waited
