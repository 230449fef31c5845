"""Connections to MCP servers: one to each, kept warm on an event loop that they share."""

import asyncio
import os
import threading
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agentdesk import environment
from agentdesk.config import McpServer, Served
from agentdesk.executors.outcome import MAX_RESULT_BYTES, Busy

Result = TypeVar("Result")
MAX_IN_FLIGHT = 8  # so that a server which hangs cannot take all of a worker's threads
_MAX_PAGES = 100
_in_flight = Counter[str]()
_sessions: dict[str, "Session"] = {}
_lock = threading.Lock()


class Session:
    def __init__(self, name: str, server: McpServer) -> None:
        self.name, self.server = name, server
        self.users, self.was_used, self.retired = 0, False, False
        self._client: asyncio.Future[Client] = _loop().create_future()
        self._holder = asyncio.run_coroutine_threadsafe(self._hold(), _loop())

    def wait_for(self, work: Coroutine[Any, Any, Result], timeout_s: float) -> Result:
        """A session that fails in any way is not trusted with another call."""
        try:
            return asyncio.run_coroutine_threadsafe(
                asyncio.wait_for(work, timeout_s), _loop()
            ).result()
        except BaseException:
            self.retired = True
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
            http = await stack.enter_async_context(
                httpx2.AsyncClient(headers=headers, timeout=None)
            )
            return streamable_http_client(
                server.url, http_client=http, max_sse_event_size=MAX_RESULT_BYTES
            )
        program, *arguments = server.command
        given = {
            name: os.environ[name] for name in server.env
        }  # the SDK adds PATH, HOME and the like
        return StdioServerParameters(
            command=program, args=arguments, env=given, cwd=environment.home()
        )


@contextmanager
def session(name: str, server: McpServer) -> Iterator[Session]:
    """A retired session is closed once its last call has ended, so those others are not harmed."""
    with _lock:
        if _in_flight[name] >= MAX_IN_FLIGHT:
            raise Busy
        _in_flight[name] += 1
        old = _sessions.get(name)
        if old is None or old.retired or old.server != server:
            _sessions[name] = Session(name, server)
            if old:
                old.retired = True
                _close_if_done(old)
        current = _sessions[name]
        current.users += 1
    try:
        yield current
    finally:
        with _lock:
            current.users -= 1
            _in_flight[name] -= 1
            _close_if_done(current)


def explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (
        "it did not answer in time"
        if isinstance(error, TimeoutError)
        else str(error) or type(error).__name__
    )


def _close_if_done(session: Session) -> None:
    if session.retired and not session.users:
        session.close()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcp", daemon=True).start()
    return loop
