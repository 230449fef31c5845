"""Asking tools to describe themselves. Python functions are never imported into the desk."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from agentdesk.config import McpServer, Served
from agentdesk.executors import children
from traces.payloads import JsonObject


@dataclass(frozen=True)
class Description:
    description: str
    parameters: JsonObject | str  # a string says why the type hints give no schema
    names: list[str]
    needs: list[str]  # the parameters that have no default
    takes_any: bool
    imported: dict[str, str]  # the hashes of the user's files that its module imports
    loaded: dict[str, str]  # and of all those that were in memory once it had been loaded


def describe(targets: Iterable[str]) -> dict[str, Description | str]:
    """Each function's description, or the reason that it cannot be loaded."""
    found: dict[str, Description | str] = {}
    waiting = list(dict.fromkeys(targets))
    while waiting:
        with closing(children.Child()) as child:
            while waiting:
                target = waiting.pop(0)
                order = {"do": "describe", "target": target, "code": {}}
                answer = child.ask(order, children.LOAD_TIMEOUT_S)
                found[target] = (
                    answer.failure.message if answer.failure else Description(**answer.result)
                )
                if not child.alive:
                    break
    return found


def offered(servers: Mapping[str, McpServer]) -> dict[str, list[Served] | str]:
    """Each MCP server's tools, or the reason that they cannot be listed."""
    if not servers:
        return {}
    from agentdesk.executors import mcp  # its SDK takes a second to load

    with ThreadPoolExecutor() as pool:
        return dict(zip(servers, pool.map(mcp.offered, servers, servers.values()), strict=True))
