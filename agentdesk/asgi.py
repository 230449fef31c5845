"""The ASGI application: Django and the MCP gateway, behind a limit on request bodies."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from importlib import import_module

import django
from django.conf import settings
from starlette.types import Message, Receive, Scope, Send

_UPLOAD_PATHS = ("/runs/import/", "/cases/from-file/", "/v1/traces", "/v1/logs")
_MAX_UPLOAD_BYTES = 64 * 1024 * 1024

os.environ["DJANGO_SETTINGS_MODULE"] = "agentdesk.settings"
django.setup(set_prefix=False)
_django: Callable[..., Awaitable[None]] = import_module("agentdesk.web.handler").Handler()


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    """Django reads a whole body before it checks its size, so bytes are counted as they come."""
    path = scope.get("path")
    limit = _MAX_UPLOAD_BYTES if path in _UPLOAD_PATHS else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    received, announced = 0, dict(scope.get("headers", ())).get(b"content-length", b"0")
    # A body that is only somewhat too large is read first, or its sender may miss the answer.
    if int(announced) > 4 * limit:
        return await _refuse(send, limit)

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received <= limit:
            return message
        await _refuse(send, limit)
        return {"type": "http.disconnect"}

    serve = _django
    if path in ("/healthz", "/metrics"):  # Probes may use any host name.
        others = [header for header in scope["headers"] if header[0] != b"host"]
        scope = {**scope, "headers": [(b"host", b"localhost"), *others]}
    if path in ("/mcp", "/mcp/"):
        serve = (await asyncio.to_thread(import_module, "agentdesk.gateway.transport")).application
    return await serve(scope, receive_within_limit, send)


async def _refuse(send: Send, limit: int) -> None:
    error = {"type": "too_large", "message": f"The request is larger than {limit >> 20} MB."}
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"error": error}).encode()})
