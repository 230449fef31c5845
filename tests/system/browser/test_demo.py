"""A newcomer's five minutes with the demo: each tick comes from doing the thing, and only then."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.basics import eventually
from tests.harness.desk import Desk
from tests.system.browser.test_passkeys import DEVICE

WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 720}


@pytest.fixture
def demo(tmp_path):
    with Desk(tmp_path) as desk:
        process = desk.spawn("demo", "--port", desk.port)
        eventually(lambda: "Ctrl-C" in desk.output or process.poll() is not None)
        assert desk.url in desk.output
        yield desk
        process.terminate()
        assert (process.wait(), "Traceback" in desk.output) == (0, False)


class Visitor:
    """Looks at every page both wide and on a phone, and takes the steps in each by turns."""

    def __init__(self, page, password):
        self.page, self.password, self.done = page, password, 0
        self.checklist = page.get_by_role("region", name="Checklist")

    def sign_in(self, name):
        self.page.context.clear_cookies()
        self.page.goto("/")
        self.page.get_by_label("Username").fill(name)
        self.page.get_by_label("Password").fill(self.password)
        self.press("Sign in")
        self.page.wait_for_url("/")

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()

    def sees(self, *texts):
        for size in (WIDE, PHONE) if self.done % 2 else (PHONE, WIDE):
            self.page.set_viewport_size(size)
            for text in texts:
                expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    def begins(self, title):
        """The items so far are ticked, and no others."""
        self.page.goto("/")
        expect(self.checklist).to_contain_text(f"{self.done} of ")
        item = self.checklist.get_by_role("link", name=title)
        expect(item).to_contain_text("To do")
        item.click()
        expect(self.page.locator("#following")).to_contain_text(title)


def test_the_checklist_leads_through_the_demo(browser, demo):
    with browser.new_context(base_url=re.search(r"is at (\S+)", demo.output)[1]) as context:
        page, errors = context.new_page(), []
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        visitor = Visitor(page, re.search(r"Password +(\S+)", demo.output)[1])
        visitor.sign_in("sample-admin")
        visitor.sees("See it all in five minutes")
        first = (decide, read_the_receipt, read_the_trace, open_the_group, experiment)
        for step in (*first, see_the_limit, reveal, sign, be_an_outsider):
            step(visitor, page)
            visitor.done += 1
        page.goto("/")
        visitor.sees(f"{visitor.done} of {visitor.done} done")
        assert [error for error in errors if "status of 404" not in error] == []
        assert len(errors) == 1


def decide(visitor, page):
    visitor.begins("advice on its card")
    visitor.sees("Sessions are kept for 90 days, but this deletes those older than 30 days.")
    visitor.begins("advice on its card")  # To look is not yet to decide.
    expect(page.locator("#following")).not_to_contain_text("Done")
    visitor.press("Reject this call")
    expect(page.locator("#decided")).to_be_visible()
    expect(page.locator("#following")).to_contain_text("Done")


def read_the_receipt(visitor, page):
    visitor.begins("receipt")
    visitor.sees("We keep a year.")


def read_the_trace(visitor, page):
    visitor.press("Next", "link")
    visitor.sees("a traced run", "read_errors", "roll_back", "sample-approver", "completed")
    page.goto("/connect/")  # The sample history is not the visitor's own first call.
    visitor.sees("No call has arrived yet", "No span has arrived yet", "the demo's sample history")


def open_the_group(visitor, page):
    visitor.begins("a failure group")
    visitor.sees("Orders are kept for ten years")
    page.locator(".groups [data-row]").first.click()
    visitor.sees("Delete orders older than 365 days.")


def experiment(visitor, page):
    for model, outcome in (("scripted", "It proposed the call"), ("scripted-careful", "left them")):
        visitor.begins("with an experiment")  # An experiment that fixes nothing earns no tick.
        if model == "scripted":
            visitor.press("Make the suite")
        visitor.press("Try a change", "link")
        page.get_by_label("Model").select_option(model)
        visitor.press("Start the experiment")
        visitor.sees(outcome)
        expect(page.locator("[role=status] .pulse")).to_have_count(0)
    expect(page.locator(".notice.is-warning:visible")).to_have_count(0)
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"0\s*Broken\s*4\s*Fixed"))


def see_the_limit(visitor, page):
    visitor.begins("a limit across runs")
    visitor.sees("Rule 500-an-order applies", "What the rules counted")


def reveal(visitor, page):
    visitor.begins("a masked value")
    visitor.sees("[masked card")
    assert "4111 1111" not in page.content()
    visitor.press("Reveal")
    visitor.sees("4111 1111 1111 1111")


def sign(visitor, page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})
    visitor.begins("with a passkey")
    page.get_by_label("Current password").fill(visitor.password)
    visitor.press("Add a passkey")
    visitor.sees("The passkey is added")
    visitor.press("Sign an approval with a passkey", "link")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator("#decided")).to_be_visible()


def be_an_outsider(visitor, page):
    visitor.sign_in("sample-billing")
    visitor.begins("a team's agent")
    visitor.sees("What the rules counted")
    visitor.sign_in("sample-approver")
    expect(page.get_by_text("Refund 400 dollars")).to_have_count(0)
    visitor.begins("a team's agent")
    visitor.sees("There is no such request.")
