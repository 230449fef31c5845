"""An MCP server with one tool. It uses no SDK, so that it starts at once and never changes."""

import json
import sys

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {"title": TEXT, "body": TEXT},
    "required": ["title", "body"],
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": [{"name": "add", "description": "Add a note.", "inputSchema": SCHEMA}]},
    "tools/call": {"content": [{"type": "text", "text": "Noted."}]},
}

for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] in RESULTS:
        answer = {"result": RESULTS[message["method"]]}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
