"""MCP tools. A tool is called only while its server still describes it as the settings do."""

import base64
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

import httpx2
from mcp import types

from agentdesk.client import endings, results
from agentdesk.client.endings import Ending, HttpStatus
from agentdesk.config import McpServer
from agentdesk.executors import mcp_pool, mcp_sessions, outcome
from agentdesk.executors.mcp_sessions import CALL_ID, Session
from agentdesk.executors.outcome import Changed, Executor, InSession, Invocation, Outcome
from agentdesk.served import Served
from traces import payloads
from traces.formats.fields import text_of
from traces.payloads import Json, JsonObject


def offered(name: str, server: McpServer) -> list[Served] | str:
    with closing(Session(name, server)) as session:
        return _listed(session)


@contextmanager
def executor(known: Served, server: McpServer, run_id: str) -> Iterator[Executor]:
    """Borrow the run's session, and list the server's tools to see that this one is as `known`.

    Raises `Changed` if it is not, and `Busy` if the server has no room for another call.
    """
    key = (known.server, "" if server.shared else run_id)
    for is_last in (False, True):  # A reused session may have died since its last call.
        with mcp_pool.borrow(Session, key, server) as session:
            is_warm, listed = session.was_used, _listed(session)
            if isinstance(listed, str):
                session.retired = True
                if is_warm and not is_last:
                    continue
                failure = outcome.unreachable(f"The MCP server {known.server} failed: {listed}")
            elif now := next((tool for tool in listed if tool.name == known.name), None):
                if not now.means_the_same_as(known):
                    raise Changed(now)
                call = partial(_call, session, known.name)
                is_own = session.keeps_state and not server.shared
                yield InSession(call, session.id) if is_own else call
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
    async def call() -> types.CallToolResult:
        meta: Json = {CALL_ID: invocation.call_id, "traceparent": invocation.traceparent}
        return await (await session.client()).call_tool(name, invocation.arguments, meta=meta)

    replies = session.replies[invocation.call_id] = []
    try:
        answer = session.wait_for(call(), invocation.timeout_s)
    except TimeoutError:
        return outcome.timed_out(invocation.timeout_s)
    except Exception as error:
        return _without_result(error, replies)
    finally:
        del session.replies[invocation.call_id]
    blocks = [block.model_dump(mode="json", exclude_none=True) for block in answer.content]
    text = text_of([_readable(block) for block in blocks])
    result = _with_data(text, answer.structured_content)
    if (ending := endings.sort(endings.Report(answer.is_error))) != Ending.RESULT:
        return outcome.failed(ending, payloads.as_text(result) or "The tool reported an error.")
    return outcome.OVERSIZED if len(text) > outcome.MAX_RESULT_BYTES else Outcome(result)


def _with_data(text: str, data: Json) -> Json:
    """Servers often say one thing twice: as text, and as data that may be wrapped in one key."""
    said = (text, payloads.loads_or_text(text))
    wrapped = list(data.values()) if isinstance(data, dict) and len(data) == 1 else []
    if not data or any(each in said for each in (data, *wrapped)):
        return text
    return {"text": text, "data": data} if text else data


def _without_result(error: Exception, replies: list[HttpStatus]) -> Outcome:
    """A protocol error may come after the effect, so only HTTP can show that there was none."""
    why = mcp_sessions.explain(error)
    if not replies and isinstance(error.__cause__, httpx2.ConnectError):
        return outcome.unreachable("Could not connect to the MCP server.")
    if replies and Ending.RESULT not in map(endings.sort, replies):
        return outcome.of_status(replies[-1], f"HTTP {replies[-1].code} from the MCP server: {why}")
    return outcome.unanswered(f"The MCP server gave no result: {why}")


def _readable(block: JsonObject) -> Json:
    part = block.get("resource", block)
    if encoded := part.get("blob") or part.get("data"):
        with suppress(ValueError):
            return results.of_bytes(base64.b64decode(encoded), part.get("mime_type", ""))
    return part.get("text") or part.get("uri") or block
