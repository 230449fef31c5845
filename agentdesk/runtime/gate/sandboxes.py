"""Asking a tool's sandbox, which stands in for the tool where a dry replay has no recording."""

from agentdesk.config import Tool
from agentdesk.executors.outcome import Invocation, Outcome
from agentdesk.runtime.gate import vetting
from agentdesk.runtime.in_force import Settings
from traces.models import Run
from traces.payloads import JsonObject
from traces.vocabulary import Mode


def ask(settings: Settings, run: Run, tool: Tool, arguments: JsonObject, slot: int) -> Outcome:
    """A sandbox never gets the tool's credentials, so it cannot act in the tool's name."""
    assert run.mode == Mode.DRY and tool.sandbox
    # The call has no id yet. This key stays the same if another worker takes the turn again.
    key = f"{run.id}-{run.call_count + slot + 1}"
    invocation = Invocation(arguments, run.context, tool.timeout_s, run.id, key)
    return vetting.consult(settings, tool, tool.sandbox, tool.method, invocation)
