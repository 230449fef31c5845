"""The chat page in examples/, in front of the example's own desk."""

import re
import shutil
import subprocess
import sys

import httpx2
import pytest
from playwright.sync_api import expect

from tests.harness.basics import ROOT, eventually, free_port, listening
from tests.harness.desk import environment
from tests.harness.manual import PAGES

EXAMPLE = ROOT / "examples/chat"


@pytest.fixture
def desk(open_desk):
    with open_desk("sqlite", (EXAMPLE / "agentdesk.toml").read_text()) as desk:
        shutil.copy(EXAMPLE / "tools.py", desk.home)
        desk.command("user", "add", "frontend", "--role", "agent", "--agent", "helpdesk")
        desk.tokens = desk.tokens | {"chat": desk.command("token", "create", "frontend").stdout}
        yield desk.start()


@pytest.fixture
def page(browser, desk):
    port, token = free_port(), desk.tokens["chat"].strip()
    variables = environment(desk.home, AGENTDESK_URL=desk.url, AGENTDESK_TOKEN=token)
    line = re.search("^uvicorn .*", PAGES[ROOT / "docs/chat.md"], re.MULTILINE)[0]
    program = [sys.executable, "-B", "-m", *line.replace("8001", str(port)).split()]
    server = desk.enter_context(subprocess.Popen(program, cwd=EXAMPLE, env=variables))
    desk.callback(server.kill)
    eventually(lambda: listening(port))
    with browser.new_context(viewport={"width": 375, "height": 720}) as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/")
        yield page


def test_a_conversation_outlives_approvals_a_restart_a_cancellation_and_a_reload(desk, page):
    def say(text):
        page.get_by_label("Message").fill(text)
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_text(text)).to_be_visible()

    log = page.get_by_role("log")
    page.context.add_cookies([{"name": "run", "value": "run_gone", "url": page.url}])
    say("Open a ticket about <b>parcels</b>.")
    expect(page.get_by_role("button", name="Yes")).to_be_visible()
    (asked,) = desk.list("/approvals", status="pending")
    yes = {"request": asked["id"], "digest": asked["digest"], "decision": "approve"}
    assert httpx2.post(f"{page.url}decide", json=yes).status_code == 403  # It has no cookie.
    page.get_by_role("button", name="Yes").click()
    expect(log).to_contain_text("I opened ticket T-1.")

    say("Refund order A123.")
    expect(log).to_contain_text("Waiting for our team.")
    say("Then refund order B7.")
    assert page.get_by_role("button").all_inner_texts() == ["New chat", "Send"]
    desk.kill()
    (request,) = desk.start().list("/approvals", status="pending")
    desk.decide(request)
    expect(log).to_contain_text('order: "B7"')

    desk.api("POST", f"/runs/{request['run']}/cancel")
    expect(page.get_by_role("status")).to_contain_text("Stopped.")
    say("Open a ticket about that.")
    page.get_by_role("button", name="No").click()
    expect(log).to_contain_text("I opened no ticket.")
    said = log.inner_text()
    assert said.count("Then refund order B7.") == 1 and log.locator("b").count() == 0
    page.reload()
    expect(log).to_have_text(said, use_inner_text=True)

    page.get_by_role("button", name="New chat").click()
    expect(log).to_be_empty()
    say("Open a ticket about my kettle.")
    assert "B7" not in log.inner_text() and len(desk.list("/runs")) == 2
