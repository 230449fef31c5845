"""An open card hears that its caller has left or is back, and keeps what was typed."""

import pytest
from playwright.sync_api import expect

from tests.harness.elsewhere import SETTINGS, act, submit, waiting

SCHEMA = {
    "properties": {
        "seats": {"type": "integer", "description": "How many people travel."},
        "cabin": {"enum": ["economy", "business"]},
    }
}


@pytest.fixture
def desk(open_desk):
    with open_desk("sqlite", SETTINGS) as desk:
        yield desk.start()


def test_an_edit_in_the_callers_own_form_outlasts_the_caller(desk, page):
    call = {"arguments": {"seats": 2, "cabin": "business"}, "session": "thread-1"}
    made, _ = submit(desk, "hasty", **call, description="Book seats.", parameters=SCHEMA)
    with waiting(desk, made):
        page.goto(f"/calls/{made['id']}/")
        page.get_by_text("Edit the arguments").click()
        page.get_by_role("combobox", name="cabin").select_option(label="economy")
    expect(page.get_by_text("Nobody is waiting for the answer.")).to_be_visible()
    page.get_by_role("button", name="Approve").first.click()
    expect(page.get_by_text("Otherwise the approval lapses")).to_be_visible()
    again, _ = submit(desk, "hasty", **call)
    assert act(desk, again, "claim").json()["arguments"] == {"seats": 2, "cabin": "economy"}


def test_a_card_that_was_opened_alone_says_when_its_caller_is_back(desk, page):
    made, _ = submit(desk, "refund", session="thread-1")
    desk.eventually(lambda: "Nobody is waiting" in desk.page(f"/calls/{made['id']}/"))
    page.goto(f"/calls/{made['id']}/")
    with waiting(desk, made):
        expect(page.get_by_text("Its caller is back")).to_be_visible()
