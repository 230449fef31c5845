"""The Connect page, as a newcomer uses it."""

from playwright.sync_api import expect

from tests.harness.elsewhere import submit


def test_a_snippet_is_copied_and_its_call_arrives(page, desk):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("link", name="Connect", exact=True).click()
    way = page.locator("#typescript")
    way.locator("summary").click()
    way.get_by_role("button", name="Copy").last.click()
    expect(way.get_by_role("button", name="Copied")).to_be_visible()
    assert f'new Desk({{ url: "{desk.url}" }});\n' in page.evaluate(
        "navigator.clipboard.readText()"
    )

    _, run = submit(desk, "unheard_of")
    page.locator(f'.arrivals a[href="{run.path}/"]').click()
    page.wait_for_url(f"{run.path}/")
