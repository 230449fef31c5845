"""A chat on a desk. This server holds the token, and a cookie ties each browser to its own run."""

import json
import os
from contextlib import suppress
from pathlib import Path

import httpx2
from starlette.applications import Starlette
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

# Steps also hold tools' results and the model's reasoning, which an end user should not get.
SHOWN = {"kind", "text", "reset", "queued", "status", "ended_at", "call", "tool", "arguments"}
SHOWN |= {"request", "digest", "user_may_confirm"}
desk = httpx2.AsyncClient(
    base_url=os.environ.get("AGENTDESK_URL", "http://127.0.0.1:8000") + "/api/v1",
    headers={"Authorization": f"Bearer {os.environ['AGENTDESK_TOKEN']}"},
    timeout=30,
    limits=httpx2.Limits(max_connections=None),
)


async def say(request):
    message = {"input": (await request.json())["text"]}
    if run := request.cookies.get("run"):
        sent = await desk.post(f"/runs/{run}/messages", json=message)
        if sent.status_code != 404:  # A run that the desk no longer has is begun afresh.
            return relayed(sent)
    # A real front end names whoever has signed in to it.
    started = await desk.post("/runs", json=message | {"agent": "helpdesk", "user": "visitor"})
    response = relayed(started)
    if started.is_success:
        response.set_cookie("run", started.json()["id"], httponly=True, samesite="strict")
    return response


async def new(request):
    """Forget the run, so that the next message starts another. The desk keeps the old one."""
    response = Response()
    response.delete_cookie("run")
    return response


async def decide(request):
    said = await request.json()
    # The desk records this as the word of the run's end user, so the run must be this browser's.
    own = {"run": request.cookies.get("run") or "none", "status": "pending"}
    waiting = (await desk.get("/approvals", params=own)).json().get("items", [])
    if said["request"] not in [each["id"] for each in waiting]:
        return Response("Your chat is not waiting for that answer.", 403)
    body = {"decision": said["decision"], "digest": said["digest"]}
    return relayed(await desk.post(f"/approvals/{said['request']}/decision", json=body))


async def events(request):
    if not (run := request.cookies.get("run")):
        return Response(status_code=204)
    last = request.headers.get("Last-Event-ID") or request.query_params.get("after", "")
    return StreamingResponse(shown(run, last), media_type="text/event-stream")


async def shown(run, last):
    with suppress(httpx2.TransportError):  # The browser reconnects, and goes on where it was.
        async with desk.stream(
            "GET", f"/runs/{run}/events", headers={"Last-Event-ID": last}
        ) as got:
            async for line in got.aiter_lines():
                if line.startswith("data: "):
                    data = json.loads(line.removeprefix("data: "))
                    line = "data: " + json.dumps({key: data[key] for key in SHOWN & set(data)})
                yield line + "\n"


def relayed(answer):
    why = "" if answer.is_success else answer.json()["error"]["message"]
    return Response(why, answer.status_code, media_type="text/plain")


app = Starlette(
    routes=[
        Route("/", lambda _: FileResponse(Path(__file__).with_name("index.html"))),
        Route("/say", say, methods=["POST"]),
        Route("/new", new, methods=["POST"]),
        Route("/decide", decide, methods=["POST"]),
        Route("/events", events),
    ]
)
