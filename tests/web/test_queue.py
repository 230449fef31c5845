"""The queue page, and what the desk says when it is full or has no database."""

import asyncio
import re
from unittest import mock

import pytest
from django.db import OperationalError
from django.http import StreamingHttpResponse

from agentdesk.api import lanes
from agentdesk.runtime import in_force
from agentdesk.runtime.dispatch import worker
from agentdesk.web import handler
from tests.harness.outside import Http, call
from traces.vocabulary import HELP_TOOL


def text_of(page):
    return " ".join(re.sub("<[^>]+>", " ", page).split())


def test_the_queue_says_what_waits_and_why(desk):
    assert "Nothing is queued" in desk.page("/queue/")
    held, waiting = (desk.run(call(tool)) for tool in ("undeclared", "ticket"))
    held.until("waiting"), waiting.until("waiting")
    desk.command("halt", "--tool", "undeclared")
    held.approve()
    desk.run(Http({"error": "Slow down."}, 429, {"Retry-After": "99"}))
    desk.work()
    desk.run(agent="other"), desk.run(agent="other")

    said = text_of(desk.page("/queue/"))
    assert "main for support 1 backing off, as the model is busy or away." in said
    assert "main for other 2 waiting, as no worker is running." in said
    assert "undeclared for support 1 held by a halt." in said
    assert "ticket for support 1 waiting for a person." in said
    vars(worker)["_beat"]("worker_1")
    assert "2 in line until there is room" in text_of(desk.page("/queue/"))
    assert desk.search("agent:support tool:ticket call:pending,approved,running,unknown") == [
        waiting.id
    ]


@pytest.mark.parametrize("path", ["/api/v1/runs", "/v1/traces", "/runs/new/"])
def test_a_database_that_is_away_gives_503(desk, path):
    with mock.patch.object(in_force, "current", side_effect=OperationalError("away")):
        if path == "/runs/new/":
            response = desk.session("admin").get(path)
        else:
            response = desk.api("POST", path.removeprefix("/api/v1"), {})
    assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
    assert "cannot be reached" in response.text


def test_a_full_lane_refuses_its_own_kind_of_request_and_no_decision(desk, monkeypatch):
    (request,) = desk.run(call("refund", amount=1)).pending()
    for lane in (lanes.USUAL, lanes.CALLS, lanes.BULK):
        monkeypatch.setattr(lane, "_room", 0)
    for response in (
        desk.api("POST", "/calls", {"tool": "echo"}),
        desk.session("admin").get("/runs/"),
    ):
        assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
    assert "refund" in desk.page(f"/approvals/{request['id']}/")
    assert desk.decide(request).status_code == 200
    assert desk.session("admin").submit("/halt/", scope="").status_code == 302


@pytest.mark.parametrize(("stalls", "why"), [(True, "read nothing"), (False, "use the database")])
def test_a_download_that_cannot_go_on_is_left_unfinished_and_says_why(monkeypatch, stalls, why):
    monkeypatch.setattr(handler, "STALLED_S", 0.05)
    sent = []

    async def chunks():
        yield b"the first run"
        raise OperationalError("away")

    async def send(message):
        sent.append(message)
        if stalls and "body" in message:
            await asyncio.Event().wait()

    with mock.patch.object(handler.logger, "warning") as warning:
        asyncio.run(handler.Handler().send_response(StreamingHttpResponse(chunks()), send))
    assert sent[-1]["more_body"] and why in warning.call_args.args[0]


def test_a_request_for_help_is_never_shown_under_its_stored_name(blank_desk):
    desk = blank_desk.edit_settings("max_steps = 8", "escalate_after = 1")
    run = desk.start().run(call("lookup"), answers={"lookup": [Http(status=500)]})
    (request,) = run.pending()
    for path in ("/queue/", "/approvals/", f"/approvals/{request['id']}/", f"{run.path}/"):
        said = text_of(desk.page(path))
        assert "help request" in said and HELP_TOOL not in said, path
