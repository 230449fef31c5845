"""axe on every page, in both colour schemes, and nothing wider than a phone."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.harness.outside import Http, call


def test_every_page(page, desk):
    done = desk.run(call("lookup", q="A1"), call("refund", amount=5), "**Done.**").approve(
        arguments={"amount": 4}
    )
    done.until("completed")
    waiting = desk.run(call("lookup"), [call("ticket", cost=900), call("purge", q="ok")])
    unknown = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    unknown.until("waiting")
    desk.run(call("lookup"), "Sorry.", answers={"lookup": [Http(status=404)]}).until()
    desk.api("POST", "/suites", {"name": "refunds", "q": "tool:refund"})
    experiment = desk.api("POST", "/suites/refunds/experiments", {}).json()
    desk.api("POST", "/calls", {"tool": "unheard_of"}, by="agent")
    of_run = ["", "steps/2/sent/", "replay/", "erase/"]
    sent = desk.session("admin").submit("/runs/import/", files={"files": ("a.json", "{}")})
    paths = [
        sent.headers["Location"],
        *("/", "/login/", "/approvals/", "/approvals/confirm/", "/grants/"),
        *("/approvals/?status=approved&risk=L3", "/advisers/", "/trials/new/", "/queue/"),
        *(f"/calls/{made['id']}/" for made in (done.calls[1], unknown.calls[0])),
        *(f"/approvals/{request['id']}/" for request in waiting.pending()),
        *("/runs/?q=refund", "/runs/new/", "/runs/import/", *(f"{done.path}/{p}" for p in of_run)),
        *(f"{done.replay('recorded').path}/compare/", "/tools/", "/tools/refund/", "/backtest/"),
        *("/audit/", "/audit/executions/", "/audit/reconciliation/", "/halt/", "/tokens/"),
        f"/audit/receipts/{done.id}/{done.calls[1]['id']}/",
        *(f"/settings/{p}/" for p in ("password", "people", "people/viewer", "notifications")),
        *("/settings/sessions/", "/settings/passkeys/"),
        *("/failures/", "/runs/", "/searches/", "/searches/new/", "/suites/"),
        *("/suites/refunds/", "/suites/refunds/try/", f"/experiments/{experiment['id']}/"),
        *("/cases/from-search/", f"/cases/from-run/{done.id}/", "/connect/?way=vercel"),
    ]
    faults = []
    for path in paths:
        assert page.goto(path).ok, path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast"]})):
            page.emulate_media(color_scheme=scheme)
            found = (
                Axe()
                .run(page, options={"resultTypes": ["violations"]} | options)
                .response["violations"]
            )
            faults += [(path, scheme, each["id"], each["nodes"][0]["html"][:120]) for each in found]
    assert faults == []


def test_the_widest_table_fits_beside_the_sidebar_of_a_tablet(page, desk):
    desk.run(call("lookup", q="A1"), "Done.").until("completed")
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto("/audit/executions/")
    expect(page.locator(".table .badge").first).to_be_in_viewport(ratio=1)


def test_the_inbox_cuts_off_no_amount_beside_the_sidebar_of_a_tablet(page, desk):
    desk.run(call("undeclared", order="A123-B456-C789", amount=4000)).pending()
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto("/approvals/")
    line = page.locator(".row-main > .one-line", has_text="amount=4000").first
    assert line.evaluate("line => line.scrollWidth <= line.clientWidth")


def test_the_api_reference_follows_the_colour_scheme_and_leads_back(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/api/v1/docs")
    expect(page.locator("html")).to_have_css("background-color", "rgb(28, 32, 34)")
    page.emulate_media(color_scheme="light")
    expect(page.locator("html")).not_to_have_class("dark-mode")
    page.get_by_role("link", name="Back to the desk").click()
    expect(page.get_by_role("heading", name="Connect")).to_be_visible()


def test_the_current_tab_is_in_view_on_a_phone(page):
    page.goto("/settings/notifications/")
    expect(page.locator(".tabs [aria-current]")).to_be_in_viewport(ratio=0.95)


def test_a_menu_opens_within_the_screen_of_a_phone(page, desk):
    page.goto(f"{desk.run('Done.').path}/")
    expect(page.locator("#summary")).to_have_attribute("data-status", "completed")
    page.get_by_text("Export", exact=True).click()
    expect(page.locator(".menu[open] > .panel")).to_be_in_viewport(ratio=1)


def test_an_error_page_leads_back_to_the_form_that_was_refused(page):
    page.goto("/audit/?since=2020-01-01T00:00")
    page.get_by_text("Filters since").click()
    page.get_by_label("From").fill("yesterday evening")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("button", name="Go back").click()
    expect(page.get_by_text("Filters since")).to_be_visible()


def test_the_audit_filters_are_folded_only_on_a_phone(page):
    page.goto("/audit/")
    expect(page.locator("[data-row]").first).to_be_in_viewport()
    expect(page.get_by_label("Person")).to_be_hidden()
    page.set_viewport_size({"width": 1200, "height": 720})
    expect(page.get_by_label("Person")).to_be_visible()


def test_the_longest_action_fits_the_audit_filter(page):
    page.set_viewport_size({"width": 1100, "height": 720})
    page.goto("/audit/")
    action = page.locator("select[name=action]")
    shown = action.bounding_box()["width"]
    action.evaluate("select => select.style.width = 'max-content'")
    assert shown >= action.bounding_box()["width"] - 1
