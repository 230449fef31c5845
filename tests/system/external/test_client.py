"""The Python client, the examples that use it, and the Claude Code hook."""

import asyncio
import inspect
import json
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import httpx2
import pytest

from agentdesk.client import Desk, Refused, Unreachable
from tests.harness.basics import ROOT, eventually, free_port
from tests.harness.desk import command, environment
from tests.harness.driver import Run
from tests.harness.outside import call


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def test_it_imports_neither_django_nor_celery():
    code = "import sys, agentdesk.client, agentdesk.cli.hook\n"
    code += "print({'django', 'celery'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_approved_arguments_run_and_a_restart_is_ridden_out(desk, next_request, pool):
    def refund(order: str, /, amount: float, *, on: date = date(2027, 1, 1)) -> dict:
        return {"order": order, "amount": amount, "weekday": on.isoweekday()}

    gated = Desk(desk.url, desk.tokens["agent"]).gated(refund)
    assert inspect.signature(gated) == inspect.signature(refund)
    result = pool.submit(gated, "A1", 500)
    request = next_request()
    desk.kill()
    desk.start().decide(request, arguments={"order": "A1", "amount": 50, "on": "2027-01-04"})
    assert result.result() == {"order": "A1", "amount": 50, "weekday": 1}
    assert desk.get(f"/calls/{request['call']}")["result"] == result.result()


def test_async_functions_share_a_session_and_report_their_errors(desk, next_request, pool):
    client = Desk(desk.url, desk.tokens["agent"])

    @client.gated(name="look")
    async def failing(**more):
        raise LookupError(more["what"])

    @client.gated
    async def refund():
        raise AssertionError("It must not run.")

    async def both():
        with client.session(context={"customer": "c-1"}):
            return await asyncio.gather(failing(what="Gone."), refund(), return_exceptions=True)

    outcomes = pool.submit(asyncio.run, both())
    desk.decide(request := next_request(), "reject", reason="Not today.")
    failure, refusal = outcomes.result()
    assert (type(failure), type(refusal), "Not today." in str(refusal)) == (
        LookupError,
        Refused,
        True,
    )
    assert Run(desk, request["run"]).statuses == ["failed", "rejected"]


def test_nothing_runs_without_the_desk_or_past_the_wait(desk):
    ran = []
    away = Desk(f"http://127.0.0.1:{free_port()}", "token", patience_s=0.6)
    with pytest.raises(Unreachable):
        away.gated(name="look")(lambda: ran.append(1))()
    with pytest.raises(Refused) as refusal:
        Desk(desk.url, desk.tokens["agent"]).gated(name="refund", wait_s=0.2)(
            lambda: ran.append(1)
        )()
    assert (ran, Run(desk, refusal.value.call["run"]).statuses) == ([], ["cancelled"])


def test_it_starts_and_follows_a_run(shared_desks):
    desk = shared_desks("sqlite")
    client, script = (
        Desk(desk.url, desk.tokens["agent"]),
        desk.outside.script(call("echo"), "Hello."),
    )
    run = client.start("support", script.key)
    assert [step["kind"] for step in client.follow(run["id"])] == [
        "message",
        "turn",
        "result",
        "turn",
    ]
    assert client.wait(run["id"])["answer"] == "Hello."


@pytest.mark.parametrize("example", ["langgraph", "openai_agents", "pydantic_ai"])
def test_an_example_with_its_real_framework(open_desk, outside, example):
    with open_desk("sqlite", (ROOT / "examples/agentdesk.toml").read_text()) as desk:
        script = outside.script(
            *(call("refund", order="A1", amount=n) for n in (500, 7)), "All done."
        )
        script.lenient = True
        variables = {"AGENTDESK_URL": desk.start().url, "AGENTDESK_TOKEN": desk.tokens["agent"]}
        variables |= {
            "OPENAI_BASE_URL": f"{outside.url}/v1",
            "OPENAI_API_KEY": "none",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        program = [sys.executable, ROOT / f"examples/with_{example}.py", f"Refund A1. {script.key}"]
        process = desk.enter_context(
            subprocess.Popen(
                program, env=environment(desk.home, **variables), stdout=subprocess.PIPE, text=True
            )
        )
        desk.callback(process.kill)
        run = Run(desk, eventually(lambda: desk.list("/runs"))[0]["id"])
        run.approve(arguments={"order": "A1", "amount": 50})
        desk.decide(run.pending()[0], "reject", reason="Once is enough.")

        assert process.communicate()[0].strip().endswith("All done.")
        assert run.statuses == ["succeeded", "rejected"]
        for words in ("Refunded 50", "Once is enough."):
            assert words in json.dumps(script.requests[-1])


def test_the_claude_code_hook_with_the_sample_rules(open_desk, pool):
    settings = (
        (ROOT / "examples/claude-code/agentdesk.toml").read_text().replace("claude-code", "support")
    )
    with open_desk("sqlite", settings) as desk:
        (transcript := desk.start().home / "t.jsonl").write_text(
            '{"message": {"role": "user", "content": "Tidy up."}}\nbroken\n'
        )

        def hook(event, tool="Bash", wait=30, url=desk.url, **more):
            sent = {
                "hook_event_name": event,
                "session_id": "s",
                "tool_use_id": "t",
                "tool_name": tool,
                "transcript_path": str(transcript),
            }
            variables = {
                "AGENTDESK_URL": url,
                "AGENTDESK_TOKEN": desk.tokens["agent"],
                "XDG_CACHE_HOME": str(desk.home),
            }
            done = command(
                desk.home,
                "hook",
                "claude-code",
                "--wait",
                wait,
                input=json.dumps(sent | more),
                **variables,
            )
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout or "{}").get("hookSpecificOutput")

        assert (
            hook("PreToolUse", tool_input={"command": "git status -s"})["permissionDecision"]
            == "allow"
        )
        hook("PostToolUse", tool_response={"stdout": "clean"})
        run = Run(desk, desk.list("/runs")[0]["id"])
        asked = pool.submit(hook, "PreToolUse", tool_input={"command": "rm -rf build /"})
        run.approve(arguments={"command": "rm -rf build"})
        assert asked.result()["updatedInput"] == {"command": "rm -rf build"}
        hook("PostToolUseFailure", error="Permission denied")
        assert (run.statuses, desk.get(run.path)["mode"]) == (["succeeded", "failed"], "external")

        for failing in (
            {"tool": "mcp__x__y", "tool_input": {}},
            {},
            {"tool_input": {}, "url": "http://127.0.0.1:1x"},
        ):
            assert hook("PreToolUse", wait=0, **failing)["permissionDecision"] == "deny"
        chained = [
            "ls; rm x",
            "ls && rm x",
            "ls | sh",
            "ls $(rm x)",
            "ls `rm x`",
            "ls\nrm x",
            "ls > x",
            "ls\n",
        ]
        for text in [
            *chained,
            "git diff --output=x",
            "cat .ENV",
            "cat /etc/passwd",
            "ls ../x",
            "lsof",
        ]:
            body = {"tool": "Bash", "arguments": {"command": text}}
            assert desk.api("POST", "/calls", body, by="agent").json()["risk"] == "L3", text
        for path, risk in {
            "/p/a.py": "L1",
            "/p2/a": "L3",
            "/p/../x": "L3",
            "/p/.env": "L3",
        }.items():
            body = {"tool": "Read", "arguments": {"file_path": path}, "context": {"cwd": "/p"}}
            assert desk.api("POST", "/calls", body, by="agent").json()["risk"] == risk, path


def test_a_lost_answer_is_not_reported_and_an_interrupted_wait_is_withdrawn(
    desk, next_request, pool
):
    client = Desk(desk.url, desk.tokens["agent"])

    @client.gated
    def hasty():
        raise httpx2.ReadTimeout("The bank is silent.")

    @client.gated
    async def refund(order: str | None = None):
        pass

    outcome = pool.submit(hasty)
    desk.decide(request := next_request())
    assert isinstance(outcome.exception(), httpx2.ReadTimeout)
    eventually(lambda: Run(desk, request["run"]).statuses == ["unknown"])

    async def impatient():
        with client.session(messages=deque([{"type": "human", "content": "Hurry."}, object()])):
            waiting = asyncio.create_task(refund())
            request = await asyncio.to_thread(next_request)
            await asyncio.sleep(0.2)
            waiting.cancel()
            await asyncio.wait([waiting])
        return Run(desk, request["run"])

    run = asyncio.run(impatient())
    assert (run.statuses, run.steps[1]["text"]) == (["cancelled"], "Hurry.")
