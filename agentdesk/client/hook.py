"""The hook for Claude Code. A hook that fails lets its tool run, so every failure is a denial."""

import hashlib
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agentdesk.client import DeskError, Refused, endings
from agentdesk.client.protocol import Connection, connect, outcome_of
from agentdesk.client.signatures import reportable, spoken

hook = click.Group("hook", help="Put the gate in front of a coding agent.")
main = click.Group("agentdesk-client", [hook], help="The commands that need no server.")
_PATIENCE_S = 10
_AFTER = ("PostToolUse", "PostToolUseFailure")
# These tools ask Claude Code's own user, and allowing one would answer it with nothing.
_QUESTIONS = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
_TIMED_OUT = re.compile(r"\btimed out\b", re.IGNORECASE)
# A command's error includes its output, so only Claude Code's own sentence shows a time-out.
_COMMAND_TIMED_OUT = re.compile("^(Error: )?Command timed out", re.MULTILINE)
_TRANSCRIPT_BYTES = 1 << 20


@hook.command("claude-code")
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
        is_after = event["hook_event_name"] in _AFTER
        output = _answer(event, wait)
    except Exception as error:
        if is_after:
            raise click.ClickException(f"Could not report the outcome: {error}") from None
        refused = isinstance(error, Refused) or getattr(error, "status", None)
        why = "refused it" if refused else f"could not be asked ({type(error).__name__})"
        output = _decision("deny", f"AgentDesk {why}: {error}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if output:
        click.echo(json.dumps({"hookSpecificOutput": output}))


def _answer(event: Any, wait: float) -> dict[str, Any]:
    """An empty answer makes Claude Code go on as it would without the hook."""
    kind = event["hook_event_name"]
    if kind not in ("PreToolUse", *_AFTER) or event["tool_name"] in _QUESTIONS:
        return {}
    desk = connect(None, None, _PATIENCE_S)
    if kind in _AFTER:
        note = _report(desk, event)
        return {"hookEventName": kind, "additionalContext": note} if note else {}
    _report_kept(replace(desk, patience_s=0))
    call = _claim(desk, event, wait)
    memo = _memo(desk, event["session_id"], event.get("tool_use_id"))
    memo.write_text(json.dumps({key: call[key] for key in ("id", "note")}))
    allowed = _decision("allow", f"AgentDesk let it run as {call['id']}.")
    # Only the user sees the reason. The model reads the additional context.
    noted = {"additionalContext": call["note"]} if call["note"] else {}
    return allowed | {"updatedInput": call["arguments"]} | noted


def _claim(desk: Connection, event: Any, wait: float) -> Any:
    session = _memo(desk, event["session_id"])
    body = {"tool": event["tool_name"], "arguments": event["tool_input"], "cwd": event.get("cwd")}
    body["messages"] = spoken(_transcript(event.get("transcript_path")))
    # The variable names the folder where the session began, even if it has since moved.
    began_in = os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd")
    context = {"session_id": event["session_id"], "cwd": began_in}
    place = {"run": session.read_text()} if session.exists() else {"context": context}
    try:
        call = desk.post("/calls", body | place)
    except DeskError as error:
        if "run" in place and (error.status == 404 or "erased" in str(error)):
            session.unlink()
            return _claim(desk, event, wait)
        raise
    session.write_text(call["run"])
    return desk.drive(desk.claim(call, wait))


def _report(desk: Connection, event: Any) -> Any:
    """Return the note for the model. The outcome is kept in a file until the desk has it."""
    memo = _memo(desk, event["session_id"], event.get("tool_use_id"))
    call = json.loads(memo.read_text())
    kept = _memo(desk).with_suffix(f".{call['id']}")
    kept.write_text(json.dumps(_outcome(event)))
    memo.unlink()
    _report_kept(desk)
    if kept.exists():
        click.echo("The desk is away. The outcome will go with the next event.", err=True)
    return call["note"]


def _outcome(event: Any) -> Any:
    response = event.get("tool_response")
    if event["hook_event_name"] == "PostToolUseFailure":
        said = str(event.get("error"))
        timed_out = _COMMAND_TIMED_OUT if event["tool_name"] == "Bash" else _TIMED_OUT
        stopped = bool(event.get("is_interrupt") or timed_out.search(said))
        return outcome_of(endings.Report(is_error=True, interrupted=stopped), said)
    stopped = isinstance(response, dict) and response.get("interrupted") is True
    said = f"It was interrupted: {json.dumps(response)}" if stopped else reportable(response)
    return outcome_of(endings.Report(interrupted=stopped), said)


def _report_kept(desk: Connection) -> None:
    own = _memo(desk)
    for kept in own.parent.glob(f"{own.name}.*"):
        try:
            desk.drive(desk.report(kept.suffix[1:], json.loads(kept.read_text())))
        except (OSError, ValueError):  # Another hook is writing the file, or has removed it.
            continue
        except DeskError as error:
            if error.status not in (404, 422):  # After a 404 or a 422, trying again is useless.
                return
        kept.unlink(missing_ok=True)


def _decision(kind: str, reason: str) -> dict[str, Any]:
    return {
        "hookEventName": "PreToolUse",
        "permissionDecision": kind,
        "permissionDecisionReason": reason,
    }


def _memo(desk: Connection, *about: object) -> Path:
    """Each event starts a new process, so what the next one needs is kept in this file."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentdesk"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / hashlib.sha256(json.dumps([desk.url, desk.token, *about]).encode()).hexdigest()


def _transcript(path: str | None) -> Iterator[Any]:
    """The last messages are only for reviewers, so an unreadable transcript is no error."""
    lines = []
    with suppress(OSError), Path(path or "").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_BYTES))
        lines = file.readlines()
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            yield json.loads(line)["message"]
