"""What is typed on a card, on a slow line and through an expired sign-in."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness.accounts import PASSWORD
from tests.harness.outside import Http, call

REASON = "\nOne item\ncame back."


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.get_by_role("textbox", name=name)


def edit(page, run):
    page.goto(f"/approvals/{run.pending()[0]['id']}/")
    page.get_by_text("Edit the arguments").click()
    return run


def edit_refund(page, desk, **more):
    run = edit(page, desk.run(call("refund", amount=500, method="card", **more)))
    field(page, "amount").fill("5")
    page.get_by_label("Reason").fill(REASON)
    return run


def assert_kept(page):
    expect(field(page, "amount")).to_have_value("5")
    expect(page.get_by_label("Reason")).to_have_value(REASON)


def ran(run):
    run.completes()
    return run.script.ran()


def sign_in(page):
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def hold(page, pattern):
    """A slow line: the requests that match get no answer until the test continues them."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_on_a_slow_line_the_edit_runs_though_its_check_never_answered(page, desk):
    hold(page, "**/try/")
    run = edit_refund(page, desk, note="\nas it was ")
    page.get_by_text("Edit the arguments").click()
    press(page, "Approve edited")
    assert ran(run) == [{"amount": 5, "method": "card", "note": "\nas it was "}]


def test_without_javascript_plain_approve_runs_the_edit(browser, desk):
    with browser.new_context(base_url=desk.url, java_script_enabled=False) as context:
        (page := context.new_page()).goto("/")
        sign_in(page)
        run = edit_refund(page, desk)
        field(page, "note").fill("\ntwo\nlines ")
        page.get_by_text("Edit the arguments").click()
        press(page, "Approve")
        assert ran(run) == [{"amount": 5, "method": "card", "note": "\ntwo\nlines "}]


def test_a_late_check_does_not_replace_typed_json(page, desk):
    held = hold(page, "**/try/")
    run = edit(page, desk.run(call("refund", amount=500, method="card")))
    with page.expect_request("**/try/"):
        field(page, "amount").fill("50")
        page.get_by_label("Edit as raw JSON").check()
    typed = '{"amount": 5, "method": "card"}'
    page.clock.install()
    page.clock.pause_at("2100-01-01")  # so that no newer check calls off the late one
    field(page, "All arguments").fill(typed)
    held[-1].continue_()
    expect(page.locator("#edit-check ins")).to_have_text("50")

    expect(field(page, "All arguments")).to_have_value(typed)
    press(page, "Approve edited")
    expect(field(page, "amount")).to_have_accessible_description(re.compile("did not match"))
    expect(field(page, "All arguments")).to_have_value(typed)
    field(page, "amount").fill("5")
    press(page, "Approve edited")
    assert ran(run) == [{"amount": 5, "method": "card"}]


def go_away_and_back(page):
    page.goto("/runs/")
    page.go_back()


def test_after_back_the_edit_is_whole_and_in_view(page, desk):
    run = edit_refund(page, desk)
    field(page, "note").fill("half")
    go_away_and_back(page)

    expect(page.locator("#edit-check ins")).to_have_text(["5", '"half"'])
    assert_kept(page)
    press(page, "Approve edited")
    assert ran(run) == [{"amount": 5, "method": "card", "note": "half"}]


def test_after_back_typed_json_is_in_view_and_an_untouched_editor_is_closed(page, desk):
    edit(page, desk.run(call("refund", amount=500)))
    go_away_and_back(page)
    expect(field(page, "amount")).to_be_hidden()

    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Edit as raw JSON").check()
    field(page, "All arguments").fill('{"amount": 5}')
    page.get_by_label("Edit as raw JSON").uncheck()
    go_away_and_back(page)
    expect(page.locator("#edit-check ins")).to_have_text("5")
    expect(field(page, "All arguments")).to_be_visible()


def test_a_fault_shows_at_its_field_as_one_types_and_when_it_is_refused(page, desk):
    edit_refund(page, desk)
    field(page, "order").fill("Not one")
    expect(field(page, "order")).to_have_accessible_description(
        "'Not one' does not match '^[a-z-]+$'"
    )
    press(page, "Approve edited")
    expect(page.locator("#turned-down")).to_contain_text("order: 'Not one' does not match")
    expect(field(page, "order")).to_be_focused()
    assert_kept(page)


def test_reloading_after_another_approvers_edit_keeps_the_typing(page, desk):
    run = edit_refund(page, desk)
    theirs = {"note": "theirs", "method": "card", "amount": 2000}
    desk.decide(run.pending()[0], arguments=theirs)
    page.get_by_role("link", name="Reload").click()

    expect(page.locator("#edit-check del")).to_have_text("2000")
    assert_kept(page)
    press(page, "Approve edited")
    assert ran(run) == [theirs | {"amount": 5}]


@pytest.mark.parametrize("found_by", ["the poll", "the button"])
def test_typing_is_back_after_signing_in_again(page, desk, found_by):
    run = edit_refund(page, desk)
    page.context.clear_cookies()
    if found_by == "the poll":
        page.get_by_role("link", name="Sign in again").click()
    else:
        press(page, "Approve edited")
    sign_in(page)

    expect(page.get_by_text("Nothing was sent.")).to_be_visible()
    assert_kept(page)
    assert run.statuses == ["pending"]
    press(page, "Approve edited")
    assert ran(run) == [{"amount": 5, "method": "card"}]


def test_a_card_with_no_typing_goes_to_the_sign_in_page_and_back(page, desk):
    edit(page, desk.run(call("refund", amount=1)))
    address = page.url
    page.context.clear_cookies()
    sign_in(page)
    assert page.url == address


def test_the_evidence_for_settling_is_back_after_signing_in_again(page, desk):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    page.goto(f"/calls/{run.calls[0]['id']}/")
    page.get_by_label("How do you know?").fill(REASON)
    page.context.clear_cookies()
    page.get_by_role("link", name="Sign in again").click()
    sign_in(page)
    expect(page.get_by_label("How do you know?")).to_have_value(REASON)
    assert run.statuses == ["unknown"]


def test_typing_that_came_too_late_stays_while_the_outcome_arrives(page, desk):
    hold(page, "**/*form=1")
    run = edit_refund(page, desk)
    desk.command("halt", "--tool", "refund")
    run.approve()
    press(page, "Approve edited")
    expect(page.locator("#outcome")).to_contain_text("Waiting for the halt")
    desk.session("admin").submit("/halt/", scope="tool:refund", lift="")

    expect(page.locator("#outcome")).to_contain_text("succeeded")
    expect(page.locator("#turned-down")).to_contain_text("already approved by approver")
    expect(page.locator("#left-over")).to_contain_text("came back.")
