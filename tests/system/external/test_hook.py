"""The hook for Claude Code, with the sample rules."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.basics import ROOT, eventually, free_port
from tests.harness.desk import command
from tests.harness.driver import Run

SAMPLE = (ROOT / "examples/claude-code/agentdesk.toml").read_text()


@pytest.fixture(scope="module")
def desk(open_desk):
    with open_desk("sqlite", SAMPLE.replace("claude-code", "support")) as desk:
        yield desk.start()


class Session:
    def __init__(self, desk, folder):
        self.desk, self.folder = desk, folder
        (folder / "t.jsonl").write_text('{"message": {"role": "user", "content": "Tidy."}}\nbroken')

    def send(self, event, tool="Bash", wait=30, url=None, **more):
        sent = {"hook_event_name": event, "tool_name": tool, "tool_use_id": "t", "cwd": "/shop"}
        sent |= {"session_id": self.folder.name, "transcript_path": str(self.folder / "t.jsonl")}
        done = command(
            self.folder,
            *("hook", "claude-code", "--wait", wait),
            input=json.dumps(sent | more),
            AGENTDESK_URL=url or self.desk.url,
            AGENTDESK_TOKEN=self.desk.tokens["agent"],
            XDG_CACHE_HOME=str(self.folder),
            CLAUDE_PROJECT_DIR="",
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "{}").get("hookSpecificOutput")

    def approved(self, text, cwd="/shop", **decision):
        with ThreadPoolExecutor() as pool:
            asked = pool.submit(self.send, "PreToolUse", tool_input={"command": text}, cwd=cwd)
            (self.request,) = eventually(lambda: self.desk.list("/approvals", status="pending"))
            self.desk.decide(self.request, **decision)
            return asked.result()

    @property
    def run(self):
        return Run(self.desk, self.desk.search(self.folder.name)[0])


@pytest.fixture
def session(desk, tmp_path):
    return Session(desk, tmp_path)


def test_a_read_goes_through_and_the_model_hears_of_an_edit(session):
    allowed = session.send("PreToolUse", tool_input={"command": "git status -s"})
    assert (allowed["permissionDecision"], "additionalContext" in allowed) == ("allow", False)
    assert session.send("PostToolUse", tool_response={"stdout": "clean"}) is None

    edited = session.approved("rm -rf build /", arguments={"command": "rm -rf build"})
    assert edited["updatedInput"] == {"command": "rm -rf build"}
    after = session.send("PostToolUseFailure", error="Permission denied")
    assert all(
        '{"command":"rm -rf build"}' in each["additionalContext"] for each in (edited, after)
    )
    assert session.run.statuses == ["succeeded", "failed"]


def test_each_call_has_its_own_folder(desk, session):
    session.send("PreToolUse", tool_input={"command": "ls"})
    session.approved("ls", cwd="/etc")
    assert (session.request["cwd"], desk.get(session.run.path)["context"]["cwd"]) == (
        "/etc",
        "/shop",
    )
    assert "/etc" in desk.page(f"/approvals/{session.request['id']}/")


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("PostToolUseFailure", {"error": "Stopped.", "is_interrupt": True}),
        ("PostToolUseFailure", {"error": "Command timed out after 2m 0s"}),
        ("PostToolUse", {"tool_response": {"stdout": "", "interrupted": True}}),
    ],
)
def test_an_interrupted_write_is_unknown(session, event, fields):
    session.approved("make deploy")
    session.send(event, **fields)
    assert session.run.statuses == ["unknown"]


def test_an_outcome_that_the_desk_missed_goes_with_the_next_event(desk, session):
    session.approved("make deploy")
    desk.kill()
    session.send("PostToolUse", tool_response="Deployed.")
    desk.start()
    session.send("PreToolUse", tool_input={"command": "ls"})
    assert session.run.calls[0]["result"] == "Deployed."


@pytest.mark.parametrize("tool", ["AskUserQuestion", "ExitPlanMode"])
def test_claude_codes_own_questions_get_no_decision(session, tool):
    away = f"http://127.0.0.1:{free_port()}"
    for event in ("PreToolUse", "PostToolUse"):
        assert session.send(event, tool, url=away, tool_input={"questions": []}) is None


@pytest.mark.parametrize(
    "failing",
    [{"tool": "mcp__x__y", "tool_input": {}}, {}, {"tool_input": {}, "url": "http://127.0.0.1:1x"}],
)
def test_any_failure_is_a_denial(session, failing):
    assert session.send("PreToolUse", wait=0, **failing)["permissionDecision"] == "deny"
