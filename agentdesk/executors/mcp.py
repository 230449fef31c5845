"""Tools on MCP servers. One is only called while it is still described as the settings know it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from mcp import MCPError, types

from agentdesk.config import McpServer, Served
from agentdesk.executors import mcp_sessions, outcome
from agentdesk.executors.mcp_sessions import Session
from agentdesk.executors.outcome import Changed, Executor, Invocation, Outcome
from traces import payloads
from traces.formats.fields import text_of

# The server turned the request down as such. Any other error may have come after an effect.
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


def offered(name: str, server: McpServer) -> list[Served] | str:
    """The server's tools, or why they cannot be listed."""
    with mcp_sessions.session(name, server) as session:
        session.retired = True  # the process that reads the settings may never make a call
        return _listed(session)


@contextmanager
def prepared(known: Served, server: McpServer) -> Iterator[Executor]:
    """Raises `Changed`. Listing the tools also shows, before a claim, that the server is there."""
    for is_last in (False, True):  # a warm session may have died since its last call
        with mcp_sessions.session(known.server, server) as session:
            is_warm, listed = session.was_used, _listed(session)
            if isinstance(listed, str):
                if is_warm and not is_last:
                    continue
                failure = outcome.unreachable(f"The MCP server {known.server} failed: {listed}")
            elif now := next((tool for tool in listed if tool.name == known.name), None):
                if not payloads.same(now.definition, known.definition):
                    raise Changed(now)
                yield partial(_call, session, known.name)
                return
            else:
                failure = outcome.unreachable(f"{known.server} no longer offers {known.name}.")
            break
    yield lambda _: failure


def _listed(session: Session) -> list[Served] | str:
    session.was_used = True
    try:
        return session.wait_for(session.tools(), session.server.timeout_s)
    except Exception as error:
        return mcp_sessions.explain(error)


def _call(session: Session, name: str, invocation: Invocation) -> Outcome:
    async def call() -> types.CallToolResult | MCPError:
        try:
            return await (await session.client()).call_tool(name, invocation.arguments)
        except MCPError as error:
            if error.code in _REFUSALS:
                return error
            raise

    try:
        answer = session.wait_for(call(), invocation.timeout_s)
    except TimeoutError:
        return outcome.timed_out(invocation.timeout_s)
    except Exception as error:
        return outcome.unanswered(f"The MCP server gave no answer: {mcp_sessions.explain(error)}")
    if isinstance(answer, MCPError):
        return outcome.failed(answer.message)
    blocks = [block.model_dump(mode="json", exclude_none=True) for block in answer.content]
    text = text_of(
        [block.get("resource", {}).get("text") or block.get("uri") or block for block in blocks]
    )
    if answer.is_error:
        return outcome.failed(text or "The tool reported an error.")
    if len(text) > outcome.MAX_RESULT_BYTES:
        return outcome.OVERSIZED
    data = answer.structured_content
    said = (text, payloads.loads_or_text(text))
    if (
        not data
        or data in said
        or (isinstance(data, dict) and all(v in said for v in data.values()))
    ):
        return Outcome(text)
    return Outcome({"text": text, "data": data} if text else data)
