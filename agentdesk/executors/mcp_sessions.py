"""One connection to an MCP server. All of them live on an event loop that they share."""

import asyncio
import os
import threading
import time
import uuid
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from agentdesk import environment
from agentdesk.client.endings import HttpStatus
from agentdesk.config import McpServer
from agentdesk.executors.http import status_of
from agentdesk.executors.outcome import MAX_RESULT_BYTES
from agentdesk.served import Served

Result = TypeVar("Result")
CALL_ID = "agentdesk/call"  # This key in a request's `_meta` holds the call's id.
_MAX_PAGES = 100
# This module is imported only once an MCP server is needed, so the loop starts with it.
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="mcp", daemon=True).start()


class Session:
    def __init__(self, name: str, server: McpServer) -> None:
        self.id, self.name, self.server = uuid.uuid4().hex, name, server
        self.users, self.used_at, self.was_used = 0, time.monotonic(), False
        self.retired = False  # A retired session takes no more calls, and closes after its last.
        # A program may remember anything, but an HTTP server only if it names a session.
        self.keeps_state = not server.url
        self.replies: dict[str, list[HttpStatus]] = {}  # Each call in flight collects its replies.
        self._client: asyncio.Future[Client] = _loop.create_future()
        self._holder = asyncio.run_coroutine_threadsafe(self._hold(), _loop)

    def wait_for(self, work: Coroutine[Any, Any, Result], timeout_s: float) -> Result:
        """A session that has gone silent or broken is not trusted with another call."""
        bounded = asyncio.wait_for(work, timeout_s)
        try:
            return asyncio.run_coroutine_threadsafe(bounded, _loop).result()
        except BaseException as error:
            self.retired |= type(error) is not MCPError  # An MCPError is the server's reply.
            raise

    async def client(self) -> Client:
        return await asyncio.shield(self._client)

    async def tools(self) -> list[Served]:
        client, found, cursor = await self.client(), list[Served](), None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            found += map(self._served, page.tools)
            if (cursor := page.next_cursor) is None:
                return found
        raise ValueError(f"its list of tools goes on past {_MAX_PAGES} pages")

    def _served(self, tool: types.Tool) -> Served:
        hints = tool.annotations or types.ToolAnnotations()
        return Served(
            server=self.name,
            address=self.server.address,
            name=tool.name,
            description=tool.description or "",
            parameters=tool.input_schema,
            hints=hints.model_dump(by_alias=True, exclude_none=True),
        )

    def close(self) -> None:
        """For a server that the desk started, this ends its processes."""
        self._holder.cancel()

    async def _hold(self) -> None:
        """The SDK wants a connection to be opened and closed by one task."""
        try:
            async with AsyncExitStack() as stack:
                transport = await self._transport(stack)
                client = Client(transport, cache=None, validate_tool_results=False)
                self._client.set_result(await stack.enter_async_context(client))
                await asyncio.Event().wait()
        except Exception as error:
            self.retired = True
            if not self._client.done():
                self._client.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self.server
        for name in (*server.env, *server.headers_env.values()):
            if name not in os.environ:
                raise LookupError(f"the environment variable {name} is not set")
        if server.url:
            headers = {header: os.environ[name] for header, name in server.headers_env.items()}
            hooks = {"response": [self._note]}
            http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks)
            return streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_RESULT_BYTES,
                keep_open_on_network_error=True,
            )
        program, *arguments = server.command
        given = {name: os.environ[name] for name in server.env}  # The SDK adds PATH and the like.
        return StdioServerParameters(
            command=program, args=arguments, env=given, cwd=environment.home()
        )

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK turns every HTTP status into a protocol error, which would hide a plain no."""
        self.keeps_state |= "Mcp-Session-Id" in response.headers
        sent = await response.request.aread()
        for call_id, replies in list(self.replies.items()):
            if f'"{CALL_ID}":"{call_id}"'.encode() in sent:
                replies.append(status_of(response))


def explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error) or type(error).__name__
