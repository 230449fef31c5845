"""The developer's path, at 375 px."""

import json
import re
import uuid

from playwright.sync_api import expect

from tests.harness.outside import call
from tests.harness.spans import chat, post, span, traceparent

FITS = "document.documentElement.scrollWidth <= innerWidth"


def test_live_search_leaves_an_input_methods_composition_alone(page, desk):
    run = desk.run(call("lookup"), answers={"lookup": [{"a": [{"b": "客户要求退款并道歉"}]}]})
    run.until("completed")
    page.goto("/runs/")
    asked = []
    page.on("request", lambda request: "q=" in request.url and asked.append(request.url))
    page.keyboard.press("/")
    input_method = page.context.new_cdp_session(page)
    input_method.send(
        "Input.imeSetComposition", {"text": "tuikuan", "selectionStart": 7, "selectionEnd": 7}
    )
    page.wait_for_timeout(500)  # longer than the box waits before it searches
    input_method.send("Input.insertText", {"text": "退款"})

    expect(page.locator("mark").first).to_have_text("退款")
    expect(page.get_by_label("Search runs")).to_have_value("退款")
    assert not any("tuikuan" in url for url in asked)
    assert page.evaluate(FITS)
    page.locator(".snippets a").first.click()
    expect(page.locator(".step:target")).to_contain_text("客户要求退款并道歉")


def test_find_the_failure_review_it_and_replay_from_there(page, desk):
    picture = "![x](http://127.0.0.1:9/x.png)"  # the page fixture fails on any foreign request
    run = desk.run([call("lookup"), call("refund", amount=1)], call("explode"), picture).approve()
    run.until("completed")
    page.goto(f"{run.path}/")
    expect(page.locator(".lanes rect.is-person")).to_have_count(1)
    page.keyboard.press("f")
    expect(page.locator(".step:target")).to_contain_text("RuntimeError")
    page.get_by_label("Search in this run").fill("runtimeerr")
    expect(page.locator("#matches")).to_contain_text("1 matching step")

    page.get_by_text("Review this run").click()
    page.get_by_label("where did it go wrong").select_option(label="Misread the result")
    page.get_by_role("button", name="Mark as bad").click()
    expect(page.locator(".strip")).to_contain_text("misread the result")
    assert page.evaluate(FITS)

    run.script.replies = [call("lookup", other=1)]
    page.get_by_role("link", name="Replay from here").nth(1).click()
    page.get_by_label("Dry").check()
    page.get_by_role("button", name="Replay").click()
    expect(page.locator(".differs > .new").last).to_contain_text("took another path")
    assert page.evaluate(FITS)


def test_upload_export_and_follow_a_chart(page, desk):
    tool = f"t{uuid.uuid4().hex}"
    failures = [
        {"role": "assistant", "tool_calls": [call(tool)]},
        {"role": "tool", "error": "No."},
    ] * 900
    page.goto("/runs/import/")
    file = {
        "name": "a.json",
        "mimeType": "application/json",
        "buffer": json.dumps(failures).encode(),
    }
    page.get_by_label("Files").set_input_files(file)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("status").last).to_contain_text("imported 1 run with 900 calls")

    page.goto("/?period=day")
    assert page.evaluate(FITS)
    page.locator(".bars").get_by_role("link", name=re.compile(tool)).click()
    expect(page.locator("#found .row")).to_have_count(1)
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="AgentDesk JSON Lines").click()
    assert len(json.loads(download.value.path().read_text())["calls"]) == 900


def test_the_tree_of_an_open_run_grows_and_leaves_the_chosen_span_alone(page, desk):
    trace = uuid.uuid4().hex
    made = desk.api("POST", "/calls", {"tool": "none"}, by="agent", headers=traceparent(5, trace))
    page.goto(address := f"/runs/{made.json()['run']}/")
    post(desk, chat(2, "Hello.", "Hi there.", trace=trace))
    expect(page.locator(".tree li")).to_have_count(1)
    page.get_by_text("3 raw attributes").click()

    post(desk, span(1, trace=trace))
    expect(page.locator(".tree li")).to_have_count(2)
    expect(page.get_by_text("gen_ai.operation.name")).to_be_visible()
    assert page.url.endswith(address) and page.evaluate(FITS)
    page.locator(".tree a").first.click()
    expect(page.locator(".node h3")).to_have_text("span 1")
    expect(page).to_have_url(re.compile(f"span={1:016x}"))
