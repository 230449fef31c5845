"""Agents that run elsewhere. The `agent` account is tied to `support`."""

from tests.harness.driver import Run

SETTINGS = """
[server]
hold_s = 4
[agents.support]
tools = ["refund", "look", "hasty", "pay", "echo"]
[tools.refund]
parameters.properties = { order.type = "string", amount.type = "number", on.type = "string" }
[tools.look]
risk = "L1"
[tools.hasty]
timeout_s = 0.5
[tools.pay]
python = "tools:pay"
[tools.echo]
risk = "L1"
python = "tools:echo"
[tools.hidden]
risk = "L1"
"""


def submit(desk, tool, by="agent", **more):
    response = desk.api("POST", "/calls", {"tool": tool} | more, by=by)
    assert response.status_code == 201, response.text
    return response.json(), Run(desk, response.json()["run"])


def act(desk, made, action, body=None, by="agent"):
    return desk.api("POST", f"/calls/{made['id']}/{action}", body, by=by)
