"""The inbox on a wide screen, by keyboard, while others work in it too."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.harness.basics import only_on
from tests.harness.outside import Http, call, completion

pytestmark = only_on("sqlite")
ADVISED = """
[models.judge]
provider = "openai-chat"
model = "judge-1"
base_url = "$outside/judge"
[advisers.policy]
model = "judge"
tools = ["undeclared", "refund"]
"""


@pytest.fixture
def answering(outside, monkeypatch):
    concern = {"verdict": "concern", "summary": "Too much. " * 40, "concerns": [{"text": "Yes."}]}
    answer = Http(completion(json.dumps(concern)), after=(release := threading.Event()))
    monkeypatch.setitem(outside.handlers, "/judge/chat/completions", lambda *_: answer)
    yield release
    release.set()


@pytest.fixture
def desk(own_desk, answering):
    return own_desk.declare(ADVISED).start()


def test_ten_requests_by_keyboard_while_the_adviser_hangs(page, desk):
    runs = [desk.run(call("refund", amount=number)) for number in range(10)]
    assert all(run.pending() for run in runs)
    order = [each["id"] for each in desk.list("/approvals", order="expires")]
    page.set_viewport_size({"width": 1400, "height": 800})
    page.goto("/approvals/?tool=refund")
    page.keyboard.press("?")
    expect(page.get_by_text("Move to Approve.")).to_be_visible()
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)

    for number, request in enumerate(order):
        page.wait_for_url(f"/approvals/{request}/?tool=refund")
        expect(page.locator(f".beside #{request}")).to_have_attribute("aria-current", "true")
        assert (
            page.locator(".beside").bounding_box()["x"] < page.locator("#card").bounding_box()["x"]
        )
        if number == 0:
            for key in ("Enter", " ", "a", "a", "y", "r"):
                page.keyboard.press(key)
            assert len(desk.list("/approvals", status="pending")) == 10
        if number % 2:
            page.keyboard.press("c")
            page.keyboard.type("a bad one")
            page.keyboard.press("Escape")
        page.keyboard.press("ar"[number % 2])
        page.keyboard.press("Enter")

    expect(page.locator("#standing")).to_contain_text("You rejected refund.")
    decided = {each["id"]: each["status"] for each in desk.list("/approvals")}
    assert [decided[request] for request in order] == ["approved", "rejected"] * 5


@pytest.mark.parametrize("width", [375, 1400])
def test_news_moves_no_button_no_focus_and_no_typing(page, desk, answering, width):
    (request,) = desk.run(call("refund", amount=2000)).pending()
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"/approvals/{request['id']}/")
    page.get_by_label("Reason").fill("Half a thought")
    top = "button => button.getBoundingClientRect().top + scrollY"
    approve = page.get_by_role("button", name="Approve", exact=True)
    before = approve.evaluate(top)

    answering.set()
    desk.decide(request)
    desk.session("viewer").submit(f"/calls/{request['call']}/company/")
    desk.run(call("refund", amount=1)).pending()
    expect(page.locator(".opinion")).to_contain_text("concern")
    expect(page.locator("#progress")).to_contain_text("1 of 2 approvals, from approver")
    expect(page.locator("#company")).to_contain_text("viewer has this open too")
    expect(page.locator("#news")).to_have_count(0)
    expect(page.get_by_label("Reason")).to_be_focused()
    expect(page.get_by_label("Reason")).to_have_value("Half a thought")
    assert approve.evaluate(top) == before


def test_the_list_keeps_the_focus_and_its_state_is_in_the_address(page, desk):
    (first,) = desk.run(call("refund", amount=1, note="kettle")).pending()
    page.goto("/approvals/")
    page.locator("#by-tool").click()
    page.get_by_role("link", name="refund 1", exact=True).click()
    page.get_by_role("searchbox").fill("kettle")
    expect(page.locator("#clear")).to_be_visible()
    page.wait_for_url("/approvals/?tool=refund&q=kettle")
    page.mouse.move(0, 0)
    page.locator(f"#{first['id']}").focus()

    (second,) = desk.run(call("refund", amount=2, note="kettle")).pending()
    expect(page.locator(f"#{second['id']}")).to_be_visible()
    desk.decide(first)
    expect(page.locator(f"#{first['id']}")).to_have_class("row gone")
    expect(page.locator(f"#{first['id']}")).to_be_focused()
    page.keyboard.press("j")
    expect(page.locator(f"#{first['id']}")).to_have_count(0)
    expect(page.locator(f"#{second['id']}")).to_be_focused()
