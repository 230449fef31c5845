"""Providers across a restart, and while a reply is still being streamed."""

import threading

import pytest

from tests.harness.basics import eventually
from tests.harness.dialects import STREAM, Chat, as_stream
from tests.harness.outside import Http, call, completion
from tests.harness.providers import AGENTS, TABLES


@pytest.fixture
def desk(open_desk):
    with open_desk("sqlite") as desk:
        yield desk.declare(TABLES).start()


def test_signed_reasoning_outlasts_a_pause_and_a_restart(desk):
    runs = [desk.run(call("refund", amount=1), agent=agent) for agent in AGENTS]
    for run in runs:
        run.pending()
    desk.kill()
    desk.start()
    for run in runs:
        run.approve().until("completed")


def test_text_appears_on_the_page_as_it_is_streamed(desk):
    events, go_on = Chat.events(completion("<b>First half, later part.")), threading.Event()
    reply = Http((as_stream(events[:1]), go_on, as_stream(events[1:])), headers=STREAM)
    run = desk.run(reply, agent="openai-chat-streamed")
    eventually(lambda: "&lt;b&gt;First half" in desk.page(f"{run.path}/steps/?after=1"))
    go_on.set()
    assert run.until("completed")["answer"] == "<b>First half, later part."
    assert "is writing" not in desk.page(f"{run.path}/")
