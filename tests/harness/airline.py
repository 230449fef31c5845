"""tau-bench's GPT-4o airline conversations, played through a desk's own loop."""

import json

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
system_file = "policy.md"
tools = ["*"]
max_steps = 60
"""
TOOL = """
[tools.{name}]
description = {description}
risk = "{risk}"
url = "$outside/tools/{name}"
parameters_file = "{name}.json"
"""


def conversations():
    return json.loads(shared_data("openai_chat/taubench_gpt-4o_airline.json").read_text())


def calls_in(messages):
    return [made["function"] for m in messages for made in m.get("tool_calls") or []]


def furnish(desk):
    settings = SETTINGS
    for tool in [
        *json.loads(shared_data("tool_schemas/tau2_airline_tools.json").read_text()),
        THINK,
    ]:
        name, description = tool["name"], json.dumps(tool.get("description", ""))
        risk = "L3" if name.startswith(RISKY) else "L1"
        settings += TOOL.format(name=name, risk=risk, description=description)
        (desk.home / f"{name}.json").write_text(json.dumps(tool["parameters"]))
    (desk.home / "policy.md").write_text(conversations()[0]["traj"][0]["content"])
    return desk.replace_settings(settings)


class Playing:
    def __init__(self, desk, messages):
        script = desk.outside.script(*(m for m in messages if m["role"] == "assistant"))
        for result in (m for m in messages if m["role"] == "tool"):
            script.answers[result["name"]].append(Http(result["content"]))
        first, *self._later = [m["content"] for m in messages if m["role"] == "user"]
        body = {"agent": "airline", "input": f"{first} {script.key}"}
        made = desk.api("POST", "/runs", body | {"context": {"script": script.key}}, by="operator")
        self.run = Run(desk, made.json()["id"], script)

    def requests(self):
        """Yield each request as it comes. The caller decides it."""
        for follow_up in [*self._later, None]:
            while self.run.until("waiting", "completed")["status"] == "waiting":
                yield self.run.pending()[0]
            if follow_up:
                assert self.run.post("messages", {"input": follow_up}).status_code == 200
