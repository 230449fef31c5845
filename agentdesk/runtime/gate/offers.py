"""Which tools an agent may call. The gate, the MCP gateway, replays and back-tests all ask here."""

from enum import Enum, auto

from agentdesk.config import Config, Tool, is_tool_name
from traces import desk_tools, history
from traces.models import Run
from traces.vocabulary import Mode, Risk

_UNDECLARED = Tool(timeout_s=3600)  # The caller runs such a tool, and has this long to report.
# Rules see a question as an L2 call, so that they can route it, hurry it or forbid it.
QUESTION = Tool(risk=Risk.L2, parameters=desk_tools.ASK.parameters)
READER = Tool(risk=Risk.L1, parameters=desk_tools.READ.parameters)


class Caller(Enum):
    MODEL = auto()  # The desk runs the agent's loop.
    API = auto()  # The loop runs elsewhere, and can run tools of its own.
    MCP = auto()  # The loop runs elsewhere, and the desk must run every tool.


def offered(config: Config, agent: str, caller: Caller, wanted: str = "") -> dict[str, Tool]:
    """An agent that takes undeclared tools is also offered the one that it has `wanted`."""
    declared, tools = config.agent(agent), config.tools_of(agent)
    if caller == Caller.MODEL:
        tools |= {desk_tools.ASK.name: QUESTION} if declared.ask_people else {}
        return {} if declared.tool_choice == "none" else tools
    if caller == Caller.MCP:
        return {name: tool for name, tool in tools.items() if tool.target}
    takes_it = declared.undeclared_tools and is_tool_name(wanted) and declared.allows(wanted)
    return tools | {wanted: _UNDECLARED} if takes_it and wanted not in tools else tools


def offered_to(config: Config, run: Run, wanted: str = "") -> dict[str, Tool]:
    """The desk's own loop keeps to the tools that its run began with."""
    if run.mode == Mode.EXTERNAL:
        return offered(config, run.agent, Caller.MCP if run.attended else Caller.API, wanted)
    began_with = {tool["name"] for tool in history.setup_of(run.setup_id).tools}
    tools = offered(config, run.agent, Caller.MODEL)
    tools = {name: tool for name, tool in tools.items() if name in began_with}
    return {wanted: READER} | tools if wanted == desk_tools.READ.name else tools
