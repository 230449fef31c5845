"""Real input: tau-bench's GPT-4o airline conversations, played through the live loop.

A slice is played by default. AIRLINE_CONVERSATIONS=200 plays them all.
"""

import json
import os

from tests.harness.basics import shared_data
from tests.harness.driver import Run
from tests.harness.outside import Http

RISKY = ("book_", "cancel_", "update_", "send_certificate")
THINK = {"name": "think", "parameters": {"properties": {"thought": {"type": "string"}}}}
SETTINGS = """
[models.main]
provider = "openai-chat"
model = "gpt-4o"
base_url = "$outside/v1"

[agents.airline]
model = "main"
tools = ["*"]
max_steps = 60
"""
TOOL = """
[tools.{name}]
risk = "{risk}"
url = "$outside/tools/{name}"
parameters_file = "{name}.json"
"""


def test_airline_conversations(blank_desk):
    recorded = json.loads(shared_data("openai_chat/taubench_gpt-4o_airline.json").read_text())
    conversations = [each["traj"] for each in recorded]
    conversations = conversations[: int(os.environ.get("AIRLINE_CONVERSATIONS", "8"))]
    tools = [*json.loads(shared_data("tool_schemas/tau2_airline_tools.json").read_text()), THINK]
    risks = {tool["name"]: "L3" if tool["name"].startswith(RISKY) else "L1" for tool in tools}
    settings = SETTINGS + "".join(TOOL.format(name=n, risk=risk) for n, risk in risks.items())

    for tool in tools:
        (blank_desk.home / f"{tool['name']}.json").write_text(json.dumps(tool["parameters"]))
    desk = blank_desk.replace_settings(settings).start()
    waited = sum(play(desk, messages) for messages in conversations)

    names = [made["name"] for messages in conversations for made in calls_in(messages)]
    assert waited == sum(risks[name] == "L3" for name in names) > 0
    assert len(desk.list("/audit", action="call.started")) == len(names)
    if len(conversations) == 200:
        assert (len(names), waited) == (1164, 250)


def calls_in(messages):
    return [made["function"] for m in messages for made in m.get("tool_calls") or []]


def play(desk, messages):
    """Returns how many calls waited."""
    script = desk.outside.script(*(m for m in messages if m["role"] == "assistant"))
    results = [m for m in messages if m["role"] == "tool"]
    for result in results:
        script.answers[result["name"]].append(Http(result["content"]))
    first, *later = [m["content"] for m in messages if m["role"] == "user"]
    body = {"agent": "airline", "input": f"{first} {script.key}", "context": {"script": script.key}}
    run = Run(desk, desk.api("POST", "/runs", body, by="operator").json()["id"], script)

    waited = 0
    for follow_up in [*later, None]:
        while run.until("waiting", "completed")["status"] == "waiting":
            (request,) = run.pending()
            assert request["call"] not in [e.headers["AgentDesk-Call"] for e in script.effects]
            assert desk.decide(request).status_code == 200
            waited += 1
        if follow_up:
            assert run.post("messages", {"input": follow_up}).status_code == 200

    expected = [(made["name"], json.loads(made["arguments"])) for made in calls_in(messages)]
    assert [(effect.tool, effect.arguments) for effect in script.effects] == expected
    assert run.statuses == ["succeeded"] * len(expected)
    return waited
