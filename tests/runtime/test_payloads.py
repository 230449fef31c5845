"""Whatever a model or a tool says is kept whole, and stays text."""

import json

from tests.harness.basics import eventually
from tests.harness.outside import call

AWKWARD = {"z": "nul\0", "a": "half \ud83d", "\ud800": 2**64 + 1, "far": float("inf"), "": "退款"}


def test_an_awkward_result_is_stored_shown_and_sent_on(desk):
    run = desk.run(call("lookup"), "ok \0 \ud83d", answers={"lookup": [AWKWARD]}, input="\0\udc00")

    assert run.until("completed")["answer"] == "ok \0 \ud83d"
    expected = list((AWKWARD | {"far": "Infinity"}).items())
    assert list(run.calls[0]["result"].items()) == expected
    assert list(run.script.heard[0].items()) == expected
    assert list(json.loads(desk.page(f"{run.path}/steps/3/download/")).items()) == expected
    page = desk.page(f"{run.path}/")
    for shown in (r"nul\u0000", r"half \ud83d", "18446744073709551617", "Infinity", "U+D83D"):
        assert shown in page
    assert "U+DC00" in desk.page("/runs/")


def test_awkward_arguments_reach_a_python_tool_and_come_back(desk):
    value = AWKWARD | {"far": 1.5}
    run = desk.run(call("echo", value=value))
    run.until("completed")
    assert list(run.calls[0]["result"]["value"].items()) == list(value.items())


def test_markup_stays_text_on_every_page(desk):
    attack = '<img src=x onerror=alert(1)>"><script>alert(1)</script>'
    proposed = [call(attack), call("lookup"), call("purge", {attack: attack})]
    answers = {"lookup": [{attack: attack}], "purge_preview": [attack]}
    turn = {"content": attack, "tool_calls": proposed}
    run = desk.run(turn, attack, answers=answers, input=attack, context={attack: attack})
    (request,) = run.pending()
    cards = [f"/calls/{made['id']}/" for made in run.calls]
    paths = [*cards, f"{run.path}/", "/runs/", "/"]

    pages = [desk.page(path) for path in paths]
    desk.decide(request, "reject", reason=attack)
    run.until("completed")
    for page in pages + [desk.page(path) for path in [*paths, "/approvals/?status=rejected"]]:
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
        assert "<script>alert" not in page


def test_a_long_run_with_a_huge_result_loads_in_parts(own_desk):
    """5,000 steps, of which one is a result of 10 MB."""
    desk = own_desk.edit_settings("max_steps = 8", "max_steps = 100").start()
    huge = "start " + "x" * 10_000_000 + " end"
    turns = [[call("nonesuch") for _ in range(124)] for _ in range(40)]
    run = desk.run(call("lookup"), *turns, answers={"lookup": [huge]})
    for turn in range(1, 43):
        eventually(lambda turn=turn: len(run.script.requests) >= turn)
    run.until("completed")

    excerpt = run.script.heard[0]
    assert len(excerpt) < 30_000
    assert "truncated" in excerpt
    assert (excerpt[:6], excerpt[-4:]) == ("start ", " end")
    first_page = desk.page(f"{run.path}/")
    assert len(first_page) < 400_000
    assert first_page.count('<li id="step-') == 100
    assert "4,904 left" in first_page
    assert 'id="step-5004"' in desk.page(f"{run.path}/?at=5004")
    assert excerpt in desk.page(f"{run.path}/steps/3/")
    assert desk.page(f"{run.path}/steps/3/download/") == huge
    assert desk.get(f"{run.path}/calls", limit=1)["items"][0]["result"] == huge
