"""Rules that a tool's page drafts from people's decisions."""

import html
import re

from tests.harness.outside import call

NOTE = """
[tools.note]
risk = "L2"
url = "$outside/tools/note"
parameters.properties = { team = { type = "string" }, size = { type = "integer" } }
"""


def drafts(desk):
    found = re.findall(r'name="draft" value="([^"]*)"', desk.page("/tools/note/"))
    return [html.unescape(each) for each in found]


def decide(desk, decision, *calls):
    for arguments in calls:
        desk.run(call("note", arguments)).approve(decision=decision).until("completed")


def test_each_draft_back_tests_and_then_does_what_people_did(blank_desk):
    desk = blank_desk.declare(NOTE).start()
    decide(desk, "approve", *({"team": "o'p\"s\\", "size": size} for size in (1, 2, 3, 4)))
    decide(desk, "reject", *({"team": "all", "size": size} for size in (1, 3)))
    assert drafts(desk) == []
    decide(desk, "approve", {"team": "o'p\"s\\", "size": 5})
    decide(desk, "reject", {"team": "all", "size": 5})

    page, (confirming, refusing) = desk.page("/tools/note/"), drafts(desk)
    assert "all 5 calls that fit" in page and "3 of the 3 calls that fit" in page
    for draft, number in ((confirming, 5), (refusing, 3)):
        report = desk.session("admin").submit("/backtest/", draft=draft, q="tool:note").text
        assert "none that people rejected or edited would pass" in report
        assert f"{number} calls would be treated otherwise" in report
        desk.declare(
            "[[rules]]" + draft.rpartition("[[rules]]")[2].replace('name = "', 'name = "my-')
        )
    desk.start()

    def fate(**arguments):
        (run := desk.run(call("note", arguments))).until()
        return run.statuses[0]

    assert [fate(team="o'p\"s\\", size=size) for size in (5, 6, -1)] == [
        "succeeded",
        *["pending"] * 2,
    ]
    assert [fate(team="all"), fate(team="new", size=1), fate(size=1)] == [
        "denied",
        *["pending"] * 2,
    ]
    assert drafts(desk) == []


def test_nothing_is_drafted_to_confirm_l3_calls_or_ones_that_people_edit(blank_desk):
    desk = blank_desk.declare(NOTE).start()
    for _ in range(6):
        desk.run(call("refund", amount=1)).approve()
        desk.run(call("note", size=1)).approve(arguments={"size": 2})
    assert drafts(desk) == [] and "always confirm" not in desk.page("/tools/refund/")
