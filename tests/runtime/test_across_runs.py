"""`recent()` counts a tool's calls in every run, live and in hindsight."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentdesk.runtime.gate import recent
from tests.harness.driver import Run
from tests.harness.manual import Guide
from tests.harness.outside import call

SETTINGS = """
[models.main]
provider = "openai-chat"
model = "loopback"
base_url = "$outside/v1"
[agents.support]
model = "main"
tools = ["send"]
[agents.till]
tools = ["pay*"]
[tools.send]
risk = "L1"
url = "$outside/tools/send"
[tools.pay]
risk = "L1"
parameters.properties = { order = {}, amount = {}, shop = { default = "main" } }
"""
OVER = "args.amount + recent(tool, '1h', args.order).map(c, c.args.amount).sum() > 500"
UNCHANGED = "0 calls would be treated otherwise."


@pytest.fixture
def desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS)


def limit(desk, when=OVER, effect="deny = 'Too much.'"):
    return desk.declare(f'[[rules]]\nname = "limit"\nwhen = "{when}"\n{effect}')


def pay(desk, amount=400, order="A-1", *, tool="pay", by="operator", context=None, **more):
    body = {"agent": "till", "tool": tool, "arguments": {"order": order, "amount": amount} | more}
    response = desk.api("POST", "/calls", body | {"context": context or {}}, by=by)
    assert response.is_success, response.text
    return response.json()


def post(desk, made, action, body=None):
    desk.api("POST", f"/calls/{made['id']}/{action}", body, by="operator")
    return desk.get(f"/calls/{made['id']}")["status"]


def paid(desk, *given, outcome=None, **more):
    made = pay(desk, *given, **more)
    assert post(desk, made, "claim") == "running"
    post(desk, made, "result", outcome or {"result": "Paid."})
    return made


def back_test(desk):
    return desk.command("policy", "test").stdout


def test_the_guides_rule_holds_the_second_refund_and_its_card_says_why(desk):
    desk.settings_file.unlink()
    (desk.home / "tools.py").unlink()
    assert desk.command("init").returncode == 0
    Guide(desk.start(), "across-runs.md").follow()
    (request,) = desk.list("/approvals")
    (first,) = Run(desk, *desk.search("tool:pay_back call:succeeded")).calls

    def pay_back(**arguments):
        body = {"agent": "support", "tool": "pay_back", "arguments": arguments}
        return desk.api("POST", "/calls", body).json()

    later, other = pay_back(order="B456", amount=100), pay_back(order="A123", amount=400)
    assert (later["status"], other["status"]) == ("approved", "approved")
    counted = desk.page(f"/approvals/{request['id']}/").split("What the rules counted")[1]
    assert (first["id"] in counted, later["id"] in counted) == (True, False)
    assert UNCHANGED in back_test(desk)


def test_another_teams_calls_count_but_a_card_does_not_show_them(desk):
    desk.edit_settings('tools = ["pay*"]', 'tools = ["pay*"]\ngroups = ["till"]')
    limit(desk, OVER.replace("(tool,", "(['pay', 'send'],")).start()
    theirs = pay(desk, by="admin")
    run = desk.run(call("send", order="A-1", amount=400), "No.")
    run.until("completed")
    (denied,) = run.calls
    admins, outsiders = (desk.page(f"/calls/{denied['id']}/", by) for by in ("admin", "approver"))
    assert (theirs["id"] in admins, "<b>1</b>" in admins) == (True, True)
    assert (theirs["id"] in outsiders, "<b>No</b>" in outsiders) == (False, True)


def test_a_card_lists_several_counts_under_one_heading(desk):
    limit(desk, f"{OVER} || recent('pay', '1d').size() > 9").start()
    pay(desk)
    page = desk.page(f"/calls/{pay(desk)['id']}/")
    assert (page.count("What the rules counted"), page.count("<b>1</b>")) == (1, 2)


def test_a_card_has_no_count_for_a_rule_whose_guard_left_the_call_out(desk):
    limit(desk, "has(context.shop) && recent(tool, '1d', context.shop).size() > 9")
    desk.declare('[[rules]]\nname = "all"\ntools = ["pay"]\napprovals = 1').start()
    guarded, counted = (pay(desk, context=context)["id"] for context in ({}, {"shop": "a"}))
    assert "What the rules counted" not in desk.page(f"/calls/{guarded}/")
    assert "<b>No</b>" in desk.page(f"/calls/{counted}/")


def test_check_warns_of_an_agent_whose_runs_are_erased_within_the_period(desk):
    desk.edit_settings('tools = ["pay*"]', 'tools = ["pay*"]\nerase_after_days = 0.01')
    checked = limit(desk).command("check")
    assert "erased after 0.01 days" in checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("outcome", "later", "next_one"),
    [
        ({"result": "Paid."}, 3500, "denied"),
        ({"result": "Paid."}, 3601, "approved"),
        ({"error": "It broke."}, 0, "denied"),
        ({"no_answer": "Timed out."}, 7200, "denied"),
    ],
)
def test_what_may_have_taken_effect_counts_for_the_period(desk, outcome, later, next_one):
    desk.edit_settings('"L1"\nparameters', '"L2"\nparameters')
    limit(desk).declare('[[rules]]\nname = "all"\nauto_confirm = true').start()
    paid(desk, outcome=outcome)
    assert pay(desk.pass_time(later))["status"] == next_one
    assert UNCHANGED in back_test(desk.pass_time(days=2))


def test_two_approved_calls_do_not_stop_each_other_and_only_one_runs(desk):
    limit(desk).declare('[[rules]]\nname = "ask"\nrisk = "L3"').start()
    for order, turns in (("A-1", [0, 1]), ("A-2", [1, 0])):
        made = [pay(desk, order=order) for _ in range(2)]
        for each in made:
            Run(desk, each["run"]).approve()
        ends = {turn: post(desk, made[turn], "claim") for turn in turns}
        assert ends == {0: "running", 1: "denied"}
    assert "denied →" not in back_test(desk)
    assert UNCHANGED in back_test(desk)


def test_an_edit_is_held_to_the_limit(desk):
    limit(desk).declare('[[rules]]\nname = "ask"\nwhen = "args.amount == 1"\nrisk = "L3"').start()
    (request,) = Run(desk, pay(desk, 1)["run"]).pending()
    paid(desk)
    refused = desk.decide(request, arguments={"order": "A-1", "amount": 101})
    assert (refused.status_code, "Too much." in refused.text) == (422, True)
    assert desk.decide(request, arguments={"order": "A-1", "amount": 100}).is_success
    assert pay(desk, 2)["status"] == "denied"
    assert UNCHANGED in back_test(desk)


def test_keys_of_the_context_defaults_and_the_agent(desk):
    limit(desk, "recent(['pay'], '1d', context.who.id, args.shop, agent).size() > 0").start()
    tries = [(7, {}), ("7", {"shop": "main"}), (7.0, {}), (70, {}), (7, {"shop": "other"})]
    found = [pay(desk, context={"who": {"id": id}}, **more)["status"] for id, more in tries]
    assert found == ["approved", "denied", "denied", "approved", "approved"]


def test_any_key_finds_its_own_calls_again(desk):
    limit(desk, "recent('pay', '1d', args.order).size() > 0").start()

    @settings(max_examples=40)
    @given(st.text(max_size=6) | st.integers() | st.floats(-1e9, 1e9) | st.booleans())
    def check(order):
        pay(desk, order=order)
        assert pay(desk, order=order)["error"]["message"].endswith("Too much. (rule limit)")

    check()


def test_odd_values_and_too_many_calls_fail_closed(desk, monkeypatch):
    limit(desk, OVER.replace("args.amount + ", "")).start()
    odd = [pay(desk, order=order) for order in (None, ["A-1"], "x" * 501, 1e300)]
    pay(desk, "400", "text")
    odd.append(pay(desk, order="text"))
    monkeypatch.setattr(recent, "MAX_CALLS", 2)
    assert [pay(desk, 1)["status"] for _ in range(3)] == ["approved"] * 3
    odd.append(pay(desk, 1))
    assert all("could not be evaluated" in each["error"]["message"] for each in odd)
    assert "more than 2 calls to count" in desk.page(f"/calls/{odd[-1]['id']}/")
    assert pay(desk, 1, "A-2")["status"] == "approved"


def test_a_period_with_too_many_calls_is_not_searched(desk, monkeypatch):
    limit(desk).start()
    monkeypatch.setattr(recent, "MAX_SEARCHED", 2)
    for order in "ABC":
        paid(desk, order=order)
    refused = pay(desk, order="D")
    assert refused["status"] == "denied"
    assert "more than 2 calls to search in 1h" in desk.page(f"/calls/{refused['id']}/")
    assert pay(desk.pass_time(hours=2), order="D")["status"] == "approved"
    assert "0 calls would be treated otherwise." in desk.command("policy", "test").stdout


def test_replays_see_the_past_and_copies_never_count(desk):
    limit(desk).start()
    send = call("send", order="A-1", amount=200)
    first = desk.run(send, "Sent.")
    first.until("completed")
    first.replay("dry", send, "Sent.").until("completed")
    first.replay("recorded")
    desk.upload(desk.export("openai-chat", run=first.id))
    assert len(desk.search("mode:imported")) == 1
    fork = first.replay("live", "Sent.", from_step=first.steps[-1]["id"])
    fork.until("completed")
    second = desk.run([send, send], "Sent.")
    second.until("completed")
    assert (first.statuses, second.statuses) == (["succeeded"], ["succeeded", "denied"])

    desk.pass_time(days=3)
    for run in (first, second):
        replay = run.replay("recorded")
        assert (replay.differences, replay.replay("recorded").differences) == ([], [])
    dry = second.replay("dry", [send, send], "Sent.")
    assert dry.until("completed") and dry.statuses == second.statuses
    assert UNCHANGED in back_test(desk)
    assert back_test(desk.edit_settings("> 500", "> 300")).count("let through → denied") == 1


def test_imports_count_among_themselves_in_a_back_test(desk):
    desk.start()
    for run in [desk.run(call("send", order="A-1", amount=400), "Sent.") for _ in range(2)]:
        run.until("completed")
        desk.upload(desk.export("openai-chat", run=run.id))
    assert back_test(limit(desk)).count("let through → denied") == 2  # One is real, one imported.


def test_an_erased_run_no_longer_counts(desk):
    limit(desk).start()
    run = desk.run(call("send", order="A-1", amount=400), "Sent.")
    run.until("completed")
    assert desk.command("erase", run.id).returncode == 0
    again = desk.run(call("send", order="A-1", amount=400), "Sent.")
    assert again.until("completed") and again.statuses == ["succeeded"]


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ("recent('pay')", "takes a tool, a period and any keys"),
        ("recent(args.order, '1h')", "a tool's name in quotes"),
        ("recent('pya', '1h')", "names no tool: pya"),
        ("recent('pay', '1 day')", "is written like '90s'"),
        ("recent('pay', '367d')", "up to '366d'"),
        ("recent('pay', '1h', 'order')", "without quotes"),
        ("recent('pay', '1h', args.ordr)", "no ordr"),
        ("recent('pay', '1h').map(c, c.args.amuont)", "no amuont"),
        ("recent('pay', '1h').map(c, c.amount)", "a call has no amount"),
        ("recent('pay', '1h').args", "recent() gives a list"),
        ("[recent('pay', '1h') > 2]", "Add .size() or .sum()"),
        ("[args.amount + recent('pay', '1h').map(c, c.args.amount) > 2]", "Add .size() or .sum()"),
        ("calls.map(args, recent('pay', '1h', args.order))", "rename the loop's"),
        ("recent('pay', '31d')", "erased after 30 days"),
    ],
)
def test_check_names_the_mistake(desk, found, said):
    limit(desk, f"size({found}) > 0", "tools = ['pay']\nrisk = 'L3'")
    checked = desk.declare("[audit]\nerase_after_days = 30").command("check")
    assert said in checked.stdout + checked.stderr
