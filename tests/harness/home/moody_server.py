"""An MCP server that misbehaves on request. With a port, it speaks HTTP and wants a key."""

import os
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    """On two pages."""
    told = Path("description.txt")
    description = told.read_text() if told.exists() else "Says hello."
    names, cursor = (
        (["die", "hang"], None) if params and params.cursor else (["say.hi", "env"], "2")
    )
    tools = [
        types.Tool(
            name=n, description=description if n == "say.hi" else n, input_schema={"type": "object"}
        )
        for n in names
    ]
    return types.ListToolsResult(tools=tools, next_cursor=cursor)


async def call_tool(context, params):
    if params.name == "die":
        os._exit(1)
    if params.name == "hang":
        Path("hung.pid").write_text(str(os.getpid()))
        time.sleep(600)
    if (params.arguments or {}).get("say") == "traceparent":
        return types.CallToolResult(content=[types.TextContent(text=params.meta["traceparent"])])
    key = context.request.headers.get("X-Key") if context.request else ""
    text = " ".join(os.environ) if params.name == "env" else f"Hello{'!' * len(key or '')}"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def on_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("moody", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="error")
else:
    anyio.run(on_stdio)
