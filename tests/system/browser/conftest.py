"""Chromium, on pages that must not log a single error."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness.accounts import PASSWORD
from tests.harness.basics import PATIENCE_S, program

REFUSAL = "responded with a status of (409|422)"  # Chromium logs such a page as an error.

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def desk(shared_desks):
    """A decision would lead on to whatever an earlier test has left waiting, so that goes."""
    desk = shared_desks("sqlite")
    for run in desk.search("status:waiting"):
        desk.api("POST", f"/runs/{run}/cancel")
    for run in desk.search("call:unknown"):
        for made in desk.list(f"/runs/{run}/calls"):
            desk.settle(made, "failed")
    return desk


@pytest.fixture
def page(browser, desk):
    """Signed in as admin, on a phone."""
    with browser.new_context(base_url=desk.url, viewport={"width": 375, "height": 720}) as context:
        page, errors = context.new_page(), []
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda r: r.url.startswith((desk.url, "data:")) or errors.append(r.url))
        page.goto("/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("/")
        yield page
        assert [error for error in errors if not re.search(REFUSAL, str(error))] == []
