"""MCP over streamable HTTP, without sessions, so that any web process can take any request."""

import asyncio
import contextvars
import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from django.db import OperationalError
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from agentdesk.accounts import tokens
from agentdesk.api import lanes, responses, witness
from agentdesk.gateway import tools
from agentdesk.gateway.tools import Caller
from agentdesk.runtime import in_force
from traces import payloads
from traces.actors import Ability, Actor, Channel
from traces.formats.fields import first, word
from traces.payloads import Json
from traces.refusals import Forbidden, Refusal, Unavailable
from traces.spans import TraceContext

logger = logging.getLogger(__name__)
_GAVE_UP = re.compile("timed? ?out", re.IGNORECASE)
_waiting: dict[int, tuple[Json, Caller]] = {}  # Each caller comes with its JSON-RPC request's id.


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    request = Request(scope, receive)
    try:
        lanes.CALLS.require_room()
        actor = await lanes.USUAL.run(partial(_actor, request))
        if request.method != "POST":
            await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            await _serve(Caller(actor), request, send)
    except Refusal as refusal:
        await _refuse(refusal)(scope, receive, send)
        if refusal.status in witness.REFUSED:
            await lanes.RECORDS.run(
                partial(witness.record_gateway_refusal, request.headers, refusal.status)
            )
    except OperationalError as error:
        await _refuse(Unavailable(_no_database(error)))(scope, receive, send)


def _actor(request: Request) -> Actor:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise tokens.no_valid_token()
    actor = tokens.actor_for(secret, request.method, in_force.current().config)
    if not (actor.agent and actor.can(Ability.RUN)):
        raise Forbidden("The account must be tied to an agent, with --agent.")
    return replace(actor, channel=Channel.MCP)


async def _serve(caller: Caller, request: Request, send: Any) -> None:
    """Hand the request to the SDK, and set `caller.gone` as soon as its client hangs up."""
    unread = [{"type": "http.request", "body": (body := await request.body())}]
    message = payloads.loads_or_text(body.decode(errors="replace"))
    if first(message, "method") == "notifications/cancelled":
        await _cancel(caller, message.get("params"))

    async def listen() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        caller.gone.set()

    async def receive() -> Any:
        if unread:
            return unread.pop()
        await caller.gone.wait()
        return {"type": "http.disconnect"}

    listener = asyncio.create_task(listen())
    _waiting[id(caller)] = (first(message, "id"), caller)
    try:
        manager, _ = _running()
        await (await manager).handle_request({**request.scope, "caller": caller}, receive, send)
    finally:
        del _waiting[id(caller)]
        caller.gone.set()
        listener.cancel()


async def _cancel(sender: Caller, about: Json) -> None:
    """Withdraw the call that a client cancels, unless the client has only timed out on it."""
    meant = [
        caller
        for request_id, caller in _waiting.values()
        if (request_id, caller.actor.token) == (first(about, "requestId"), sender.actor.token)
    ]
    for caller in meant:
        if len(meant) == 1 and not _GAVE_UP.search(word(about, "reason")):
            await lanes.CALLS.run(partial(tools.withdraw, caller))
        caller.gone.set()


async def _list_tools(context: Any, _: object) -> types.ListToolsResult:
    actor = context.request.scope["caller"].actor
    try:
        return types.ListToolsResult(tools=await lanes.CALLS.run(lambda: tools.offered(actor)))
    except OperationalError as error:
        raise MCPError(types.INTERNAL_ERROR, _no_database(error)) from None


async def _call_tool(context: Any, asked: types.CallToolRequestParams) -> types.CallToolResult:
    caller, headers = context.request.scope["caller"], context.request.headers
    within = TraceContext.of(first(asked.meta, "traceparent") or headers.get("traceparent"))
    try:
        return await tools.call_tool(caller, asked.name, asked.arguments or {}, within)
    except OperationalError as error:
        return tools.lost_sight(caller, _no_database(error))


def _no_database(error: OperationalError) -> str:
    logger.warning("An MCP request could not use the database: %s", error)
    return "The database is busy or cannot be reached."


@cache
def _running() -> tuple[asyncio.Future[StreamableHTTPSessionManager], asyncio.Task[None]]:
    """The manager needs a task that outlives the first request. The cache keeps it alive."""
    server = Server("AgentDesk", on_list_tools=_list_tools, on_call_tool=_call_tool)
    manager = StreamableHTTPSessionManager(server, stateless=True)
    ready = asyncio.get_running_loop().create_future()

    async def run() -> None:
        async with manager.run():
            ready.set_result(manager)
            await asyncio.Event().wait()

    return ready, asyncio.create_task(run(), context=contextvars.Context())


def _refuse(refusal: Refusal) -> Response:
    error = {"type": refusal.type, "message": str(refusal)}
    return JSONResponse({"error": error}, refusal.status, responses.headers_of(refusal))
