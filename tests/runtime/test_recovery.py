"""The ladder after a failure, budgets, and HTTP tools' methods."""

import threading

import pytest

from agentdesk.runtime import backups
from tests.harness.cards import open_card
from tests.harness.outside import Http, call

MORE = """
[tools.change]
url = "$outside/tools/change"
idempotent = true
retries = 1
fallback = ["purge", "form"]
[tools.form]
risk = "L1"
url = "$outside/tools/form"
[tools.fetch]
risk = "L1"
method = "GET"
url = "$outside/tools/fetch/{name}?v=1"
parameters.required = ["name"]
[models.priced]
provider = "openai-chat"
model = "m"
base_url = "$outside/v1"
input_price = 1000
output_price = 1000
"""
AGENTS = {
    "needy": "escalate_after = 1",
    "capped": "max_recoveries = 2\nescalate_after = 0",
    "max_calls": "max_calls = 2",
    "max_tokens": "max_tokens = 300",
    "max_cost": "max_cost = 0.3",
    "max_active_time": "max_active_s = 0.9",
}
DOWN = Http("Down", 503, {"Retry-After": "1"})


@pytest.fixture
def desk(blank_desk):
    agents = (f'[agents.{n}]\nmodel = "priced"\ntools = ["*"]\n{k}\n' for n, k in AGENTS.items())
    return blank_desk.declare(MORE + "".join(agents)).start()


def rungs(run):
    return [
        step.get("rung", "retry") for step in run.steps if "rung" in step or "retry_in_s" in step
    ]


def test_a_retry_then_each_fallback_as_a_new_call_through_the_gate(desk):
    answers = {"change": [DOWN, DOWN], "purge": [Http("No", 400)], "form": ["Fill this in."]}
    run = desk.run(call("change", what="x"), answers=answers).approve()
    (request,) = run.pending()
    assert (request["tool"], request["arguments"], run.script.ran("purge")) == (
        "purge",
        {"what": "x"},
        [],
    )
    assert "A fallback." in desk.page(f"/approvals/{request['id']}/")

    run.approve().until("completed")
    assert (rungs(run), run.statuses) == (
        ["retry", "fallback", "fallback"],
        ["failed", "failed", "succeeded"],
    )
    (heard,) = run.script.heard
    assert (heard["result"], len(heard["recovery"])) == ("Fill this in.", 2)
    assert run.replay("recorded").differences == []
    assert "Falling back" in desk.page(f"{run.path}/")


def test_no_fallback_follows_an_unknown_outcome_until_a_person_says_it_failed(desk):
    run = desk.run(call("change"), answers={"change": [Http("", 504)] * 2}).approve()
    run.until("waiting")
    assert run.statuses == ["unknown"]
    desk.settle(run.calls[0], "failed")
    desk.decide(run.pending()[0], "reject")
    run.until("completed")
    assert (run.statuses, run.script.ran("form")) == (["failed", "rejected"], [])


def test_the_model_is_told_what_remains_and_then_a_person_is_asked(desk):
    run = desk.run(*(call("lookup", n=n) for n in range(3)), answers={"lookup": [DOWN] * 3})
    (request,) = run.pending()
    assert rungs(run) == ["switch", "switch", "escalate"]
    remaining = run.script.heard[0]["recovery"][0].partition("remain:")[2]
    assert "refund" in remaining and "lookup" not in remaining and "hidden" not in remaining
    assert "needs help" in desk.page("/approvals/")
    card = desk.page(f"/approvals/{request['id']}/").partition("The call that failed")[2]
    assert card.index(">lookup<") < card.index("HTTP 503") < card.index("What the user")
    assert desk.decide(request).status_code == 409

    path = f"/approvals/{request['id']}/help"
    assert desk.api("POST", path, {}).status_code == 422
    assert desk.api("POST", path, {"guidance": "Use the cache."}).status_code == 200
    assert desk.api("POST", path, {"guidance": "Again."}).status_code == 409
    run.until("completed")
    assert "Use the cache." in run.script.heard[2]["error"]["message"]


def test_a_person_supplies_the_result_or_stops_the_run_or_lets_it_expire(desk):
    supplied, stopped, left = (
        desk.run(call("lookup"), answers={"lookup": [DOWN]}, agent="needy") for _ in "abc"
    )
    path = f"/approvals/{supplied.pending()[0]['id']}/"
    assert "Send as the result" in desk.page(path, by="approver")
    desk.session("approver").submit(f"{path}help/", text='{"stock": 3}', as_result="")
    supplied.until("completed")
    assert supplied.script.heard[0]["result"] == {"stock": 3}

    stopped.pending()
    stopped.post("cancel")
    assert stopped.statuses == ["failed", "cancelled"]
    (request,) = left.pending()
    desk.sql(f"UPDATE approvals_request SET expires_at = created_at WHERE id = '{request['id']}'")
    left.completes()
    assert left.script.heard[0]["error"]["type"] == "expired"


def test_a_request_for_help_is_not_said_to_have_run_after_a_restore(desk):
    run = desk.run(call("lookup"), answers={"lookup": [DOWN]}, agent="needy")
    asked = run.pending()
    backups.take_up()
    assert (run.statuses, run.pending()) == (["failed", "pending"], asked)


def test_recovery_has_a_cap(desk):
    run = desk.run(
        *(call("lookup", n=n) for n in range(9)), answers={"lookup": [DOWN] * 9}, agent="capped"
    )
    assert (run.until("failed")["stop_reason"], len(run.script.effects)) == ("max_recoveries", 3)


@pytest.mark.parametrize("failing", [call("lookup"), call("refund", amount="much")])
def test_a_model_that_repeats_one_failing_call_is_stopped(desk, failing):
    run = desk.run(*[failing] * 8, answers={"lookup": [DOWN] * 8})
    assert (run.until("failed")["stop_reason"], len(run.calls)) == ("failure_loop", 5)


@pytest.mark.parametrize("budget", ["max_calls", "max_tokens", "max_cost"])
def test_budgets(desk, budget):
    run = desk.run(*(call("lookup", n=n) for n in range(5)), agent=budget)
    assert (run.until("failed")["stop_reason"], len(run.script.effects)) == (budget, 2)


def test_active_time_counts_tools(desk):
    never = Http(after=threading.Event())
    run = desk.run(
        call("impatient_read"), answers={"impatient_read": [never]}, agent="max_active_time"
    )
    assert run.until("failed")["stop_reason"] == "max_active_time"


def test_placeholders_cannot_leave_their_place(desk):
    run = desk.run([call("fetch", name="../a?b#c é", tag=["x&y", 2]), call("fetch", name="..")])
    run.until("completed")
    assert [effect.line for effect in run.script.effects] == [
        "GET /tools/fetch/..%2Fa%3Fb%23c%20%C3%A9?v=1&tag=x%26y&tag=2"
    ]
    assert run.statuses == ["succeeded", "invalid"]


@pytest.mark.parametrize(
    ("button", "other"), [({}, {"as_result": ""}), ({"as_result": ""}, {"text": "Wait."})]
)
def test_a_second_tap_gives_no_help_again_and_other_help_is_refused(desk, button, other):
    run = desk.run(call("lookup"), answers={"lookup": [DOWN]}, agent="needy")
    card = open_card(desk, run).set(text='{"stock": 3} ')
    card.post(card.action, **button)
    assert "Your first tap had already" in card.post(card.action, **button).text
    assert card.post(card.action, **other).status_code == 409


def test_a_tools_page_promises_only_the_retries_that_are_made(desk):
    assert "up to 1 more attempt" in desk.page("/tools/retried_read/")
    assert "up to 1 more attempt" in desk.page("/tools/idempotent_write/")
    assert "more attempt" not in desk.page("/tools/refund/")


def test_the_catalogue_shows_a_tools_real_record(desk):
    desk.run(call("ticket", cost=1), call("ticket", "{")).until("completed")
    page = " ".join(desk.page("/tools/ticket/", by="viewer").split())
    for words in (
        '2 calls in <a href="/runs/?q=tool%3Aticket',
        '1 call in <a href="/runs/?q=tool%3Aticket+risk%3AL1%2CL2%2CL3+call%3Ainvalid',
        "small-tickets",
        "input_schema",
        "Say how it can fail.",
    ):
        assert words in page
    assert "change" in desk.page("/tools/")
