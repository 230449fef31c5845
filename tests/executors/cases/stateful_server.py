"""An MCP server that remembers a selection. `tools.json`, if it is there, is what it offers."""

import json
import os
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

selected = {}
NAMES = ("select", "drop", "stumble", "refuse", "scan")


async def list_tools(context, params):
    told = Path("tools.json")
    schemas = json.loads(told.read_text()) if told.exists() else {name: {} for name in NAMES}
    return types.ListToolsResult(
        tools=[
            types.Tool(name=name, input_schema={"type": "object"} | schema)
            for name, schema in schemas.items()
        ]
    )


async def call_tool(context, params):
    if params.name == "select":
        selected.update(params.arguments)
    if params.name == "stumble":
        raise MCPError(types.INVALID_PARAMS, "The second row is not valid.")
    if params.name == "scan":
        image = types.ImageContent(type="image", data="iVBORw0KGgo=", mime_type="image/png")
        return types.CallToolResult(content=[image])
    text = json.dumps(selected | {"pid": os.getpid()})
    content = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, is_error=params.name == "refuse")


async def serve():
    server = Server("stateful", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(serve)
