"""The on-call engineer's path, at 375 px."""

import json

from playwright.sync_api import expect

from tests.harness.outside import Http, call

FITS = "document.documentElement.scrollWidth <= innerWidth"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_card(page, run):
    page.goto(f"/approvals/{run.pending()[0]['id']}/")


def test_start_approve_edit_reject_and_read_the_record(page, desk):
    proposed = [call("refund", amount=n, ledger_id=2**64 + 1) for n in (1, 500, 3)]
    script = desk.outside.script(*proposed, "Two of **three** went through.")
    page.get_by_role("link", name="Start a run").first.click()
    page.get_by_label("Message").fill(f"Refund them all. {script.key}")
    page.get_by_text("Add context").click()
    page.get_by_label("Context").fill(json.dumps({"script": script.key}))
    press(page, "Start")

    def review():
        page.get_by_role("link", name="Review").click()
        expect(page.get_by_text("Was it delivered?")).to_be_visible()

    def see_outcome(status):
        expect(page.locator("#outcome")).to_contain_text(status)
        page.get_by_role("link", name="Open the run").click()

    review()
    press(page, "Approve")
    see_outcome("succeeded")

    review()
    page.get_by_text("Edit the arguments").click()
    amount = page.get_by_role("textbox", name="amount")
    amount.fill("4500")
    expect(page.locator("#edit-check")).to_contain_text("The limit is 4000.")
    amount.fill("50")
    amount.press("Enter")  # which must not decide
    expect(page.locator("#edit-check ins")).to_have_text("50")
    page.get_by_label("Edit as raw JSON").check()  # which must carry the edit over
    press(page, "Approve edited")
    see_outcome("succeeded")

    review()
    page.get_by_label("Reason").fill("Paid twice already.")
    press(page, "Reject this call")
    see_outcome("rejected")

    expect(page.locator("#summary strong")).to_have_text("three")
    expect(page.locator(".steps")).to_contain_text("admin edited")
    assert page.evaluate(FITS)
    assert [(ran["amount"], ran["ledger_id"]) for ran in script.ran()] == [
        (1, 2**64 + 1),
        (50, 2**64 + 1),
    ]
    assert "Paid twice already." in script.heard[2]["error"]["message"]
    page.get_by_role("link", name="Audit trail").click()
    expect(page.get_by_text("admin rejected refund")).to_be_visible()
    assert page.evaluate(FITS)


def test_all_of_a_long_and_deceptive_command_can_be_read(page, desk):
    command = "echo " + "a" * 5000 + " \u202egnp.\u200b; rm -rf /"
    open_card(page, desk.run(call("purge", command=command)))

    value = page.locator(".fields .value").first
    assert value.inner_text() == "echo " + "a" * 5000 + " U+202Egnp.U+200B; rm -rf /"
    assert value.evaluate("e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth")
    assert page.evaluate(FITS)


def test_the_inbox_is_live_and_a_card_keeps_what_was_typed(page, desk):
    page.goto("/approvals/?status=rejected")
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    desk.decide(request, "reject")
    expect(page.locator(f"#{request['id']}")).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator(f"#{request['id']}")).to_be_focused()

    run = desk.run(call("refund", amount=1))
    open_card(page, run)
    page.get_by_label("Reason").fill("Half a thought")
    run.approve()
    expect(page.locator("#news")).to_contain_text("approver approved refund.")
    expect(page.get_by_label("Reason")).to_have_value("Half a thought")


def test_an_unknown_call_is_settled_from_the_inbox(page, desk):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    page.goto("/approvals/")
    page.locator(f"#{run.calls[0]['id']}").click()
    page.get_by_label("How do you know?").fill("It is in the bank's ledger.")
    press(page, "It took effect")
    expect(page.locator("#outcome")).to_contain_text("succeeded")
    run.until("completed")


def test_the_api_reference_is_served_from_the_desk(page):
    page.goto("/api/v1/docs")
    expect(page.get_by_text("Start Run")).to_be_attached()
