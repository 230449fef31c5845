"""Keeping the desk's own marks out of writes, and its masks out of every call.

A model that reads a file gets a mark in place of a secret, or of the middle of a long text. If it
then writes the file back, the mark would replace what it stood for. A mask can reach a model
too, when a tool returns text that the desk has shown.
"""

import re

from agentdesk.config import Config, Tool
from agentdesk.environment import SECRET_MARK
from traces import payloads
from traces.messages import Failure
from traces.models import Run
from traces.payloads import JsonObject
from traces.vocabulary import ErrorType, Mode, Risk, StepKind

_LEFT_OUT = re.compile(
    r"\[… truncated: [\d,]+ of [\d,]+ characters left out …\]|"
    r"\[[^][]{1,200} bytes, SHA-256 [0-9a-f]{64}: not kept\]"
)


def written_back(config: Config, run: Run, arguments: JsonObject, tool: Tool) -> Failure | None:
    """Return a refusal if the arguments hold one of the desk's marks."""
    text = payloads.dumps(arguments)
    if mask := _mask_in(config, run, arguments):
        said = f"The arguments hold {mask}, which the desk shows in place of a private value."
        advice = "A mask cannot be sent as a value, so the call did not run. Ask the user for it."
        return Failure(ErrorType.DESK_MARK, f"{said} {advice}")
    if tool.risk == Risk.L1:
        return None
    if found := _LEFT_OUT.search(text):
        mark, meaning = found[0], "what it left out of a result"
    elif SECRET_MARK in text and _may_have_heard_of_a_secret(run, tool):
        mark, meaning = SECRET_MARK, "a secret"
    else:
        return None
    return Failure(
        ErrorType.DESK_MARK,
        f"The arguments hold {mark}, which the desk shows in place of {meaning}. Writing it "
        "would destroy what it stands for, so the call did not run. Change only the other parts, "
        "or ask the user.",
    )


def _mask_in(config: Config, run: Run, arguments: JsonObject) -> str | None:
    """A replay that changes nothing may be of an exported run, which has only the masks."""
    mask = config.privacy.projection
    return mask.own_in(arguments) if mask and run.mode in (Mode.LIVE, Mode.EXTERNAL) else None


def _may_have_heard_of_a_secret(run: Run, tool: Tool) -> bool:
    """In a run that was never shown the mark, it is ordinary text, such as a section's name."""
    if run.mode == Mode.EXTERNAL and tool.target:
        return True  # Its caller's conversation may span any number of runs.
    results = run.steps.filter(kind=StepKind.RESULT, span=None).exclude(call__by_caller=True)
    bodies = results.values_list("body", flat=True).iterator()
    return any(SECRET_MARK in payloads.dumps(body) for body in bodies)
