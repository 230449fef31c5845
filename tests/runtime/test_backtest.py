"""A back-test sees each call as the gate did, and so reports only what a draft changes."""

import pytest

from tests.harness.outside import Http, call

SETTINGS = """
[models.main]
provider = "openai-chat"
model = "loopback"
base_url = "$outside/v1"
[agents.support]
model = "main"
tools = ["*"]
[agents.elsewhere]
tools = ["*"]
undeclared_tools = true
[tools]
look = { risk = "L1", url = "$outside/tools/look" }
send = { risk = "L2", url = "$outside/tools/send", fallback = ["spare"] }
spare = { risk = "L2", url = "$outside/tools/spare" }
"""
UNCHANGED = "0 calls would be treated otherwise."


@pytest.fixture
def desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS)


def rule(when, effect, tools="*"):
    return (
        f'[[rules]]\nname = "{effect.split()[0]}"\ntools = ["{tools}"]\nwhen = "{when}"\n{effect}'
    )


def back_test(desk):
    return desk.command("policy", "test").stdout


def test_the_page_gives_no_all_clear_to_a_draft_that_met_no_call(desk):
    page = desk.start().session("admin").submit("/backtest/", draft="", q="").text
    assert "There were no calls to test" in page
    assert "would pass unasked" not in page and "treated otherwise" not in page


def test_a_turns_other_calls_have_the_status_that_they_had(desk):
    desk.declare(rule("calls.exists(c, c.status == 'pending')", "deny = 'Wait.'", "look")).start()
    run = desk.run([call("send"), call("look")])
    run.approve().until("completed")
    assert (run.statuses, UNCHANGED in back_test(desk)) == (["succeeded", "denied"], True)


def test_the_last_look_before_a_call_starts_is_repeated_too(desk):
    limit = rule("args.n + sum(calls.map(c, c.args.n)) <= 500", "auto_confirm = true")
    run = desk.declare(limit).start().run([call("send", n=300), call("send", n=300)])
    assert len(run.pending()) == 2
    run.approve().until("completed")
    assert (UNCHANGED in back_test(desk), run.replay("recorded").differences) == (True, [])

    desk.edit_settings("<= 500", "<= 600")
    assert back_test(desk).count("held → let through") == 2


def test_an_undeclared_tool_is_judged_by_the_rules(desk):
    desk.declare(rule("args.command == 'ls'", "risk = 'L1'", "Bash")).start()
    body = {"agent": "elsewhere", "tool": "Bash", "arguments": {"command": "ls"}}
    assert desk.api("POST", "/calls", body, by="operator").json()["status"] == "approved"
    assert UNCHANGED in back_test(desk)
    assert "let through → held" in back_test(desk.edit_settings("'ls'", "'pwd'"))
    desk.edit_settings('["Bash"]', '["*"]').edit_settings("= true", "= false")
    assert "let through → denied" in back_test(desk)


def test_a_second_person_counts_from_their_message_on(desk):
    run = desk.start().run(call("look", n=1), "Found.", call("look", n=2))
    run.until("completed")
    run.post("messages", {"input": "Again."}, by="approver")
    run.until("completed")
    tested = back_test(desk.declare(rule("user == 'approver'", "deny = 'Not for you.'")))
    assert ('look {"n":1}' in tested, 'look {"n":2}' in tested) == (False, True)


def test_a_fallback_is_judged_as_a_call_of_its_own(desk):
    desk.declare(rule("true", "auto_confirm = true")).start()
    run = desk.run(call("send"), answers={"send": [Http("No.", 400)]})
    run.until("completed")
    desk.declare(rule("true", "deny = 'No spares.'", "spare")).start()
    assert f"let through → denied  {run.id}  spare" in back_test(desk)
    assert run.replay("recorded").statuses == ["denied"]


def test_an_edit_that_nobody_would_be_asked_for_is_an_alarm(desk):
    run = desk.start().run(call("send", n=500))
    run.approve(arguments={"n": 5}).until("completed")
    tested = desk.declare(rule("args.n > 100", "auto_confirm = true")).command("policy", "test")
    assert (tested.returncode, "edited → let through" in tested.stdout) == (1, True)


def test_the_page_passes_on_a_drafts_warnings(desk):
    desk.declare("[tools.note]\nurl = '$outside/tools/note'\nparameters.properties.text = {}")
    draft = rule("has(args.txet)", "deny = 'No.'")
    page = desk.start().session("approver").submit("/backtest/", draft=draft)
    assert (page.status_code, "Did you mean text?" in page.text) == (200, True)


def test_a_live_replay_keeps_its_origins_tokens_from_deciding(desk):
    run = desk.start().run("Nothing to do.", by="approver")
    run.until("completed")
    (request,) = run.replay("live", call("send"), by="finance-approver").pending()
    assert desk.decide(request, by="approver").status_code == 403
    assert desk.decide(request, by="finance-approver").status_code == 403
    assert desk.decide(request, by="admin").status_code == 200


def test_a_dry_replay_in_another_order_is_judged_in_that_order(desk):
    limit = rule("args.n + sum(calls.map(c, c.args.n)) <= 500", "auto_confirm = true")
    small, large = call("send", n=200), call("send", n=400)
    run = desk.declare(limit).start().run(small, large)
    run.approve(arguments={"n": 350}).until("completed")
    dry = run.replay("dry", call("nonesuch"), large, small)
    dry.until("completed")
    seen = [(each["arguments"], bool(each["needs"]), each["status"]) for each in dry.calls[1:]]
    assert seen == [({"n": 350}, False, "succeeded"), ({"n": 200}, True, "succeeded")]


def test_a_back_test_without_calls_says_that_it_shows_nothing(blank_desk):
    desk, words = blank_desk.start(), "There was no past call"
    assert words in desk.command("policy", "test").stdout
    desk.run(call("lookup")).until("completed")
    assert words not in desk.command("policy", "test").stdout
