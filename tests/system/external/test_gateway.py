"""The MCP gateway, with the official clients, in front of the real filesystem server."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.harness.basics import ROOT, eventually, node_program, only_on
from tests.harness.driver import Run


@pytest.fixture
def desk(own_desk):
    (own_desk.home / "sandbox").mkdir()
    files = (
        f'[mcp.files]\ncommand = ["{node_program("mcp-server-filesystem")}", "sandbox"]\n[server]'
    )
    return (
        own_desk.edit_settings("[server]", files)
        .edit_settings('"refund",', '"files__*", "refund",')
        .start()
    )


@asynccontextmanager
async def connected(desk):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {desk.tokens['agent']}"}, timeout=60
        ) as http,
        Client(streamable_http_client(f"{desk.url}/mcp", http_client=http)) as client,
    ):
        yield client


def only_request(desk):
    (request,) = eventually(lambda: desk.list("/approvals", status="pending"))
    return request


def stays_approved(desk, request):
    return (
        desk.get(f"/calls/{request['call']}", wait=1.5, status="approved")["status"] == "approved"
    )


def test_the_python_client(desk):
    async def session():
        async with connected(desk) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"files__write_file", "pay", "agentdesk_wait"} <= names
            assert not {"hidden", "refund"} & names
            assert '"value":7' in (await client.call_tool("echo", {"value": 7})).content[0].text
            assert (await client.call_tool("pay", {"amount": "x"})).is_error
            with pytest.raises(MCPError, match="no tool named"):
                await client.call_tool("hidden", {})

            note = desk.home / "sandbox" / "note.txt"
            pending = await client.call_tool(
                "files__write_file", {"path": str(note), "content": "x"}
            )
            assert pending.structured_content["status"] == "pending"
            desk.decide(request := only_request(desk))
            assert stays_approved(desk, request) and not note.exists()
            done = await client.call_tool(
                "agentdesk_wait", {"handle": pending.structured_content["handle"]}
            )
            assert (done.is_error, note.read_text()) == (False, "x")

            with pytest.raises(MCPError):
                await client.call_tool("pay", {"amount": 5}, read_timeout_seconds=1)
            await client.call_tool("echo", {"value": 7})  # by when it has hung up on the other
            desk.decide(request := only_request(desk))
            assert stays_approved(desk, request)
            assert not (await client.call_tool("pay", {"amount": 5})).is_error
            assert (desk.home / "ledger").read_text() == "5\n"

            with pytest.raises(MCPError):  # its result was delivered, so this is a new request
                await client.call_tool("pay", {"amount": 5}, read_timeout_seconds=1)
            withdrawn = await client.call_tool(
                "agentdesk_cancel", {"handle": only_request(desk)["call"]}
            )
            assert "withdrew" in withdrawn.content[0].text
            assert len(desk.list("/runs")) == 1

    asyncio.run(session())
    for by, status in (("nobody", 401), ("admin", 403)):
        token = {"Authorization": f"Bearer {desk.tokens.get(by)}"}
        assert desk.http.post("/mcp", json={}, headers=token).status_code == status


@only_on("sqlite")
def test_the_typescript_client(desk):
    program = ["node", ROOT / "tests/node/client.js", f"{desk.url}/mcp", desk.tokens["agent"]]
    node = desk.enter_context(
        subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    desk.callback(node.kill)

    def send(**line):
        print(json.dumps(line), file=node.stdin, flush=True)

    def answer():
        return json.loads(node.stdout.readline())

    assert "files__write_file" in answer()
    note = desk.home / "sandbox" / "note.txt"
    write = {"name": "files__write_file", "arguments": {"path": str(note), "content": "x"}}
    send(**write, timeout=1500)
    assert "timed out" in answer()["failed"]
    request = only_request(desk)
    assert desk.get(f"/calls/{request['call']}", wait=0.5)["status"] == "pending"
    desk.decide(request)
    assert stays_approved(desk, request)
    send(**write)
    assert (answer()["isError"], note.read_text()) == (False, "x")

    send(name="pay", arguments={"amount": 1})
    only_request(desk)
    send(abort=True)
    eventually(lambda: Run(desk, request["run"]).statuses == ["succeeded", "cancelled"])
