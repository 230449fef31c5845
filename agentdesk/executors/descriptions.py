"""Tools' descriptions of themselves. Python functions are only ever imported in a child."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from agentdesk.config import McpServer
from agentdesk.executors import children, http, outcome
from agentdesk.served import Served
from traces.payloads import Json, JsonObject

_FETCH_TIMEOUT_S = 30


@dataclass(frozen=True)
class Description:
    description: str
    parameters: JsonObject | str  # A string says why the type hints give no schema.
    names: list[str]
    needs: list[str]  # These parameters have no default.
    takes_any: bool
    imported: dict[str, str]  # These are hashes of the user's files that its module imports.
    loaded: dict[str, str]  # These are hashes of the user's files that were in memory afterwards.


def describe(targets: Iterable[str]) -> dict[str, Description | str]:
    """Describe each Python function, or say in a string why it cannot be loaded."""
    found: dict[str, Description | str] = {}
    child = None
    with ExitStack() as stack:
        for target in dict.fromkeys(targets):
            if child is None or not child.alive:
                child = stack.enter_context(closing(children.Child()))
            order = {"do": "describe", "target": target, "code": {}}
            told = child.ask(order, children.LOAD_TIMEOUT_S)
            found[target] = told.failure.message if told.failure else Description(**told.result)
    return found


def offered(servers: Mapping[str, McpServer]) -> dict[str, list[Served] | str]:
    """List each MCP server's tools, or say in a string why they cannot be listed."""
    if not servers:
        return {}
    from agentdesk.executors import mcp  # The MCP SDK takes a second to load.

    with ThreadPoolExecutor() as pool:
        return dict(zip(servers, pool.map(mcp.offered, servers, servers.values()), strict=True))


def fetched(url: str, headers_env: Mapping[str, str]) -> Json:
    """Get an OpenAPI document, parsed if it is JSON and else as text. Raises ValueError."""
    invocation = outcome.Invocation({}, {}, _FETCH_TIMEOUT_S, "", headers_env=headers_env)
    answer = http.send_composed(lambda _: http.Request("GET", url), invocation)
    if answer.failure:
        raise ValueError(answer.failure.message.replace("he tool", "he server", 1))
    if answer is outcome.OVERSIZED:
        raise ValueError(f"it is larger than {outcome.MAX_RESULT_BYTES >> 20} MB")
    return answer.result
