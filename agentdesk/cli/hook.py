"""`hook claude-code`. A hook that fails lets its tool run, so every failure here is a denial."""

import hashlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from agentdesk.client import DeskError, Refused
from agentdesk.client.desk import connect
from agentdesk.client.protocol import Ask, Connection
from agentdesk.client.signatures import reportable, spoken

hook_ = click.Group("hook", help="Put the gate in front of a coding agent.")
_PATIENCE_S = 10
_TRANSCRIPT_BYTES = 1 << 20


@hook_.command("claude-code")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=50,
    show_default=True,
    help="Seconds to wait for a decision. Keep it below the hook's own time-out.",
)
def claude_code(wait: float) -> None:
    """For PreToolUse, PostToolUse and PostToolUseFailure. It reads the event on standard input."""

    def give_up(*_: object) -> None:
        raise DeskError("It did not answer before the hook was stopped.")

    for interruption in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(interruption, give_up)
    signal.setitimer(signal.ITIMER_REAL, wait + 5)
    is_after = False
    try:
        event = json.load(sys.stdin.buffer)
        is_after = event["hook_event_name"].startswith("PostToolUse")
        desk = connect(None, None, _PATIENCE_S)
        if is_after:
            _report(desk, event)
            return
        call = _claim(desk, event, wait)
        decision = _decision("allow", f"AgentDesk let it run as {call['id']}.") | {
            "updatedInput": call["arguments"]
        }
    except Exception as error:
        if is_after:
            raise click.ClickException(f"Could not report the outcome: {error}") from None
        refused = isinstance(error, Refused) or getattr(error, "status", None)
        why = "refused it" if refused else f"could not be asked ({type(error).__name__})"
        decision = _decision("deny", f"AgentDesk {why}: {error}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    click.echo(json.dumps({"hookSpecificOutput": decision}))


def _claim(desk: Connection, event: Any, wait: float) -> Any:
    session = _note(desk, event["session_id"])
    body = {"tool": event["tool_name"], "arguments": event["tool_input"]}
    body["messages"] = spoken(_transcript(event.get("transcript_path")))
    place = (
        {"run": session.read_text()}
        if session.exists()
        else {"context": {key: event.get(key) for key in ("session_id", "cwd")}}
    )
    try:
        call = desk.drive(desk.ask(Ask("POST", "/calls", body | place)))
    except DeskError as error:
        if "run" in place and (error.status == 404 or "erased" in str(error)):
            session.unlink()
            return _claim(desk, event, wait)
        raise
    session.write_text(call["run"])
    _note(desk, event["session_id"], event.get("tool_use_id")).write_text(call["id"])
    return desk.drive(desk.claim(call, wait))


def _report(desk: Connection, event: Any) -> None:
    note = _note(desk, event["session_id"], event.get("tool_use_id"))
    failed = event["hook_event_name"] == "PostToolUseFailure"
    outcome = (
        {"error": str(event.get("error"))}
        if failed
        else {"result": reportable(event.get("tool_response"))}
    )
    desk.drive(desk.report(note.read_text(), outcome))
    note.unlink()


def _decision(kind: str, reason: str) -> dict[str, Any]:
    return {
        "hookEventName": "PreToolUse",
        "permissionDecision": kind,
        "permissionDecisionReason": reason,
    }


def _note(desk: Connection, *about: object) -> Path:
    """Each event is a process of its own, so ids are kept in files from one to the next."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentdesk"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / hashlib.sha256(json.dumps([desk.url, desk.token, *about]).encode()).hexdigest()


def _transcript(path: str | None) -> Iterator[Any]:
    """The messages at the end of the transcript. The call is judged just the same without them."""
    lines = []
    with suppress(OSError), Path(path or "").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_BYTES))
        lines = file.readlines()
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            yield json.loads(line)["message"]
