"""Agents that run elsewhere. The `agent` account is tied to `support`."""

import socket
from contextlib import contextmanager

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


@contextmanager
def waiting(desk, made, by="agent"):
    """Hold a long poll on the call, and hang up at the end of the block."""
    asking = f"GET /api/v1/calls/{made['id']}?wait=60 HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", desk.port)) as client:
        client.sendall(f"{asking}Authorization: Bearer {desk.tokens[by]}\r\n\r\n".encode())
        yield
