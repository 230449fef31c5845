"""Passkeys in Chromium, with its virtual authenticator."""

import pytest
from playwright.sync_api import expect

from tests.harness.accounts import PASSWORD
from tests.harness.auditor import Auditor
from tests.harness.outside import call

RULE = '[[rules]]\nname = "signed"\ntools = ["refund"]\npasskey = true'
DEVICE = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True}
DEVICE |= {"hasUserVerification": True, "isUserVerified": True}


@pytest.fixture
def desk(open_desk):
    with open_desk("sqlite") as desk:
        desk.declare(RULE).edit_settings("[server]", "[server]\nrequire_passkeys = true")
        yield desk.start()


def test_enrol_sign_in_and_sign_an_edit(browser, desk):
    run = desk.run(call("refund", amount=500))
    with browser.new_context(base_url=f"http://localhost:{desk.port}") as context:
        page, errors = context.new_page(), []
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", lambda error: errors.append(error))
        devtools = context.new_cdp_session(page)
        devtools.send("WebAuthn.enable")
        device = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        page.goto("/")
        page.get_by_label("Username").fill("approver")
        page.get_by_label("Password").fill(PASSWORD)
        press("Sign in")
        expect(page.get_by_text("Add one to go on")).to_be_visible()
        page.get_by_label("Current password").fill(PASSWORD)
        press("Add a passkey")
        expect(page.get_by_text("The passkey is added")).to_be_visible()
        press("Sign out")

        page.goto(f"/approvals/{run.pending()[0]['id']}/")
        press("Use a passkey")
        page.get_by_text("Edit the arguments").click()
        page.get_by_role("textbox", name="amount").fill("450")
        expect(page.locator("#edit-check ins")).to_have_text("450")
        devtools.send("WebAuthn.setUserVerified", device | {"isUserVerified": False})
        press("Approve edited")
        expect(page.get_by_text("No passkey answered")).to_be_visible()
        press("Cancel")
        expect(page.get_by_role("textbox", name="amount")).to_have_value("450")
        devtools.send("WebAuthn.setUserVerified", device | {"isUserVerified": True})
        press("Approve edited")
        expect(page.locator("#outcome")).to_contain_text("succeeded")
        assert errors == []

    printed = Auditor(desk).receipt(run)[2]
    assert '"amount":450' in printed
    assert "Signed by approver with pk_" in printed
