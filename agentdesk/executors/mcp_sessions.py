"""One connection to an MCP server. All of them live on an event loop that they share."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from functools import cache
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agentdesk import environment
from agentdesk.client.endings import HttpStatus
from agentdesk.config import McpServer, Served
from agentdesk.executors.http import status_of
from agentdesk.executors.mcp_pool import Pooled
from agentdesk.executors.outcome import MAX_RESULT_BYTES

Result = TypeVar("Result")
CALL_ID = "agentdesk/call"  # the key in a request's `_meta` that holds the call's id
_MAX_PAGES = 100
_starting = threading.Lock()


class Session(Pooled):
    def __init__(self, name: str, server: McpServer) -> None:
        super().__init__(name, server)
        self.was_used = False
        # A program may remember anything. Over HTTP, only a server that names a session does.
        self.keeps_state = not server.url
        self.replies: dict[str, list[HttpStatus]] = {}  # to the requests of each call in flight
        self._client: asyncio.Future[Client] = _loop().create_future()
        self._holder = asyncio.run_coroutine_threadsafe(self._hold(), _loop())

    def wait_for(self, work: Coroutine[Any, Any, Result], timeout_s: float) -> Result:
        """A session that has gone silent or broken is not trusted with another call."""
        try:
            return asyncio.run_coroutine_threadsafe(
                asyncio.wait_for(work, timeout_s), _loop()
            ).result()
        except BaseException as error:
            self.retired |= type(error) is not MCPError  # That one is the server's own reply.
            raise

    async def client(self) -> Client:
        return await asyncio.shield(self._client)

    async def tools(self) -> list[Served]:
        client, found, cursor = await self.client(), [], None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            found += [
                Served(
                    server=self.name,
                    address=self.server.address,
                    name=tool.name,
                    description=tool.description or "",
                    parameters=tool.input_schema,
                    hints=tool.annotations.model_dump(by_alias=True, exclude_none=True)
                    if tool.annotations
                    else {},
                )
                for tool in page.tools
            ]
            if (cursor := page.next_cursor) is None:
                return found
        raise ValueError(f"its list of tools goes on past {_MAX_PAGES} pages")

    def close(self) -> None:
        """For a server that the desk started, this ends its processes."""
        self._holder.cancel()

    async def _hold(self) -> None:
        """The SDK wants a connection to be opened and closed by one task."""
        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack), cache=None, validate_tool_results=False
                )
                self._client.set_result(await stack.enter_async_context(client))
                await asyncio.Event().wait()
        except Exception as error:
            self.retired = True
            if not self._client.done():
                self._client.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self.server
        if missing := [
            n for n in (*server.env, *server.headers_env.values()) if n not in os.environ
        ]:
            raise LookupError(f"the environment variable {missing[0]} is not set")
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
    return (
        "it did not answer in time"
        if isinstance(error, TimeoutError)
        else str(error) or type(error).__name__
    )


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:  # Servers are listed side by side, and `cache` alone could start two loops.
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop
