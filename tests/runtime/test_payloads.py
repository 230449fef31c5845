"""Whatever a model or a tool says is kept whole, and stays text."""

import json
import uuid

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
    assert desk.search(f"{run.script.key} nul half infinity 18446744073709551617 款") == [run.id]
    exported = json.loads(desk.export(run=run.id))["steps"][2]["body"]["result"]
    assert list(exported.items()) == list(AWKWARD.items())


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
    paths = [*cards, f"{run.path}/", "/runs/?q=onerror", "/", f"{run.path}/steps/2/sent/"]
    paths += [f"{run.path}/replay/", f"{run.replay('recorded').path}/compare/"]
    run.script.replies = [attack]

    assert "<mark>img src=x onerror=alert(1)&gt;&quot;&gt;&lt;script</mark>" in desk.page(
        '/runs/?q="img src x onerror alert 1 script"'
    )
    pages = [desk.page(path) for path in paths]
    desk.decide(request, "reject", reason=attack)
    run.until("completed")
    for page in pages + [desk.page(path) for path in [*paths, "/approvals/?status=rejected"]]:
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
        assert "<script>alert" not in page


def test_a_huge_result_is_kept_whole_and_the_model_gets_an_excerpt(desk):
    word = f"w{uuid.uuid4().hex}"
    huge = "start " + "x" * 5_000_000 + f" {word} " + "x" * 5_000_000 + " end"
    run = desk.run(call("lookup"), answers={"lookup": [huge]})
    run.until("completed")

    excerpt = run.script.heard[0]
    assert len(excerpt) < 30_000
    assert "truncated" in excerpt
    assert (excerpt[:6], excerpt[-4:]) == ("start ", " end")
    assert len(desk.page(f"{run.path}/")) < 50_000
    assert run.steps[2]["excerpt"] in desk.page(f"{run.path}/steps/3/")
    assert desk.page(f"{run.path}/steps/3/download/") == huge
    assert run.calls[0]["result"] == huge
    assert desk.search(word) == [run.id]
    assert json.loads(desk.export(run=run.id))["steps"][2]["attachment"] == huge


def test_only_a_result_that_is_cut_offers_the_rest(desk):
    results = ["", "x " * 5_000 + "the end"]
    empty, long = (desk.run(call("lookup"), answers={"lookup": [each]}) for each in results)
    for run in (empty, long):
        run.until("completed")

    page = desk.page(f"{empty.path}/")
    assert ("(empty)" in page, "Show more" in page) == (True, False)
    page = desk.page(f"{long.path}/")
    assert ("more characters" in page, "Show more" in page, "x the end" in page) == (
        True,
        True,
        False,
    )
    assert "x the end" in desk.page(f"{long.path}/steps/3/")


def test_a_run_of_five_thousand_steps_loads_in_parts(desk):
    word = f"w{uuid.uuid4().hex}"
    pair = [
        {"role": "assistant", "tool_calls": [call("lookup")]},
        {"role": "tool", "content": "ok"},
    ]
    desk.upload([[{"role": "user", "content": word}, *pair * 2500]])
    (run,) = desk.search(word)

    first_page = desk.page(f"/runs/{run}/")
    assert len(first_page) < 400_000
    assert first_page.count('<li id="step-') == 50
    assert "4,951 left" in first_page
    assert 'id="step-5001"' in desk.page(f"/runs/{run}/?at=5001")
