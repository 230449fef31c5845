"""Which tools an agent may call. The gate, the MCP gateway, replays and back-tests all ask here."""

from enum import Enum, auto
from functools import lru_cache

from agentdesk.config import Config, Tool, is_tool_name
from traces.models import Run, Setup
from traces.vocabulary import Mode

_UNDECLARED = Tool(timeout_s=3600)


class Caller(Enum):
    MODEL = auto()  # The desk runs the agent's loop.
    API = auto()  # The loop runs elsewhere, and can run tools of its own.
    MCP = auto()  # The loop runs elsewhere, and the desk must run every tool.


def offered(config: Config, agent: str, caller: Caller, wanted: str = "") -> dict[str, Tool]:
    """An agent that takes undeclared tools is also offered the one that it has `wanted`."""
    declared, tools = config.agent(agent), config.tools_of(agent)
    if caller == Caller.MODEL:
        return {} if declared.tool_choice == "none" else tools
    if caller == Caller.MCP:
        return {name: tool for name, tool in tools.items() if tool.target}
    takes_it = declared.undeclared_tools and is_tool_name(wanted) and declared.allows(wanted)
    return tools | {wanted: _UNDECLARED} if takes_it and wanted not in tools else tools


def offered_to(config: Config, run: Run, wanted: str = "") -> dict[str, Tool]:
    """The desk's own loop keeps to the tools that its run began with."""
    if run.mode == Mode.EXTERNAL:
        return offered(config, run.agent, Caller.MCP if run.attended else Caller.API, wanted)
    tools = offered(config, run.agent, Caller.MODEL)
    return {name: tool for name, tool in tools.items() if name in _names_in(run.setup_id)}


@lru_cache(maxsize=256)
def _names_in(setup: str) -> set[str]:
    return {tool["name"] for tool in Setup.objects.get(pk=setup).tools}
