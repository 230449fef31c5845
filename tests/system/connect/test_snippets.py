"""Each snippet of the Connect page, taken from the page and used as it says."""

import html
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.harness.basics import PATIENCE_S, ROOT, eventually, program
from tests.harness.desk import environment
from tests.harness.driver import Run
from tests.harness.node import Application
from tests.harness.outside import Http, call

INVOICE = {"customer": "C-42", "amount": 25}
PROGRAMS = ["python", "langgraph", "openai-agents", "pydantic-ai", "typescript", "vercel", "http"]
OTHERS = ["claude-code", "mcp", "openapi", "runs", "opentelemetry"]


class Reader:
    """Someone who has followed the page's first step, and has a shell open."""

    def __init__(self, desk, folder):
        self.desk, self.folder = desk, folder
        self.snippets = defaultdict(list)
        for way, code in re.findall(
            r'<pre id="(.+?)-\d+".*?>(.*?)</pre>', desk.page("/connect/"), re.S
        ):
            code = html.unescape(re.sub("<.+?>", "", code))
            self.snippets[way].append(code.replace("/path/to/agentdesk", str(ROOT)))
        settings, account, self._exports = self.snippets["setup"]
        desk.declare(settings)
        self.token = self.token_from(account)

    def token_from(self, commands):
        return self.output(self.start(f"set -e\n{commands}", exports=False)).split()[-1]

    def start(self, commands, *, token=None, exports=True, **variables):
        if exports:
            commands = f"{self._exports}\n{commands}".replace(
                "paste-the-token-here", token or self.token
            )
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        process = subprocess.Popen(
            [program("bash"), "-c", commands],
            cwd=self.folder,
            env=environment(self.desk.home, XDG_CACHE_HOME=str(self.folder), **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.desk.enter_context(process)
        self.desk.callback(process.kill)
        return process

    def output(self, process, typed=""):
        printed = process.communicate(typed, PATIENCE_S)[0]
        assert process.returncode == 0, printed
        return printed

    def approve(self):
        (request,) = eventually(lambda: self.desk.list("/approvals", status="pending"))
        assert self.desk.decide(request).status_code == 200
        return request


@pytest.fixture(scope="module")
def reader(open_desk, tmp_path_factory):
    program("curl"), program("jq")
    application = Application(tmp_path_factory.mktemp("reader"))
    with open_desk("sqlite") as desk:
        desk.secrets["SHOP_TOKEN"] = "Bearer shop-secret"
        reader = Reader(desk.start(), application.folder)
        application.npm(*shlex.split(reader.snippets["typescript"][0])[1:])
        yield reader


def test_every_way_is_tried_here_and_has_the_desks_address(reader):
    assert set(reader.snippets) == {"setup", *PROGRAMS, *OTHERS}
    for snippets in reader.snippets.values():
        assert reader.desk.url in "".join(snippets)
        for folder in re.findall(r"(?:pip|npm) install (/\S+)", "\n".join(snippets)):
            assert Path(folder).is_dir()


@pytest.mark.parametrize("way", PROGRAMS)
def test_a_program_waits_for_its_approval(reader, outside, way):
    script = outside.script(call("send_invoice", INVOICE), "Sent, as you asked.")
    script.lenient = True
    code = reader.snippets[way][-1].replace("for 25.", f"for 25. {script.key}")
    runner = {"typescript": "node", "vercel": "node", "http": "sh"}.get(way, "python")
    (reader.folder / (file := "agent.mjs" if runner == "node" else "agent")).write_text(code)
    model = {"OPENAI_BASE_URL": f"{outside.url}/v1", "OPENAI_API_KEY": "none"}
    process = reader.start(f"exec {runner} {file}", OPENAI_AGENTS_DISABLE_TRACING="1", **model)
    request = reader.approve()

    assert "Sent" in reader.output(process, "\n")
    made = reader.desk.get(f"/calls/{request['call']}")
    assert (made["status"], made["arguments"]) == ("succeeded", INVOICE)
    assert f'href="/runs/{made["run"]}/"' in reader.desk.page("/connect/")


def test_claude_codes_hook(reader):
    settings, account, _, hooks = reader.snippets["claude-code"]
    reader.desk.declare(settings)
    token, hooks = reader.token_from(account), json.loads(hooks)
    sample = json.loads((ROOT / "examples/claude-code/settings.json").read_text())
    assert hooks["hooks"].keys() == sample["hooks"].keys()

    def send(event):
        # The client's package is not installed here, so its command is run from the source.
        command = hooks["hooks"][event][0]["hooks"][0]["command"]
        entry = "python -c 'from agentdesk.client.hook import main; main()'"
        process = reader.start(command.replace("agentdesk-client", f"exec {entry}"), token=token)
        sent = {"hook_event_name": event, "tool_name": "Bash", "tool_input": {"command": "ls"}}
        sent |= {"session_id": "s", "tool_use_id": "t", "cwd": "/shop", "tool_response": "a.txt"}
        with process.stdin as stdin:
            json.dump(sent, stdin)
        return process

    asking, request = send("PreToolUse"), reader.approve()
    assert json.load(asking.stdout)["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert send("PostToolUse").wait(PATIENCE_S) == 0
    assert Run(reader.desk, request["run"]).statuses == ["succeeded"]


def test_an_mcp_client(reader, outside):
    table, settings = reader.snippets["mcp"]
    desk = reader.desk.declare(table := table.replace("https://billing.example", outside.url))
    assert desk.command("apply").returncode == 0
    server = json.loads(settings.replace("${AGENTDESK_TOKEN}", reader.token))["mcpServers"][
        "agentdesk"
    ]
    headers = server["headers"] | {"Accept": "application/json, text/event-stream"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert '"send_invoice"' in desk.http.post(server["url"], json=message, headers=headers).text
    desk.apply(table, "")


def test_an_openapi_service(reader, outside):
    settings, command = reader.snippets["openapi"]
    order = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    operation = {
        "operationId": "getOrder",
        "parameters": [order],
        "responses": {"200": {"description": "It."}},
    }
    document = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}}
    document["paths"] = {"/orders/{id}": {"get": operation}}
    outside.handlers["/shop/openapi.json"] = lambda *_: Http(document)
    outside.handlers["/shop/orders/A1"] = lambda _, headers, __: Http(
        {"known": headers["Authorization"] == "Bearer shop-secret"}
    )
    desk = reader.desk.declare(settings.replace("https://shop.example", f"{outside.url}/shop"))
    desk.edit_settings('tools = ["send_invoice"]', 'tools = ["send_invoice", "shop__*"]')
    reader.output(reader.start("agentdesk apply", **desk.secrets))
    made = json.loads(reader.output(reader.start(command)))
    assert eventually(lambda: desk.get(f"/calls/{made['id']}")["result"]) == {"known": True}


def test_starting_and_following_a_run(reader):
    account, commands = reader.snippets["runs"]
    events = reader.output(reader.start(commands, token=reader.token_from(account)))
    assert json.loads(events.rpartition("data: ")[2])["answer"] == "Done."


def test_an_opentelemetry_exporter(reader):
    (reader.folder / "traced.py").write_text(
        "from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter\n"
        "from tests.harness import spans\n"
        "OTLPSpanExporter().export(spans.record('found'))\n"
    )
    assert "No span has arrived yet" in reader.desk.page("/connect/")
    (exports,) = reader.snippets["opentelemetry"]
    reader.output(reader.start(f"{exports}\npython traced.py", PYTHONPATH=str(ROOT)))
    assert "A span arrived" in reader.desk.page("/connect/")
