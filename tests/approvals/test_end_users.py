"""A front end passes on its end user's yes or no to an L2 call."""

import pytest

from agentdesk.runtime.telemetry.feed import Feed
from tests.harness.collector import Collector
from tests.harness.driver import Run
from tests.harness.outside import call

RULE = '[[rules]]\nname = "small-tickets"'
NAME = "customer-7"


@pytest.fixture
def desk(blank_desk):
    return blank_desk.edit_settings("max_steps = 8", "user_confirms = true").start()


def chat(desk, *replies, user=NAME, by="agent"):
    script = desk.outside.script(*replies)
    body = {"agent": "support", "input": script.key, "context": {"script": script.key}}
    return Run(desk, desk.api("POST", "/runs", body | {"user": user}, by=by).json()["id"], script)


def pass_on(run, decision="approve", **more):
    """As a front end does it, knowing only the run's steps."""
    run.until("waiting")
    *_, asked = (step for step in run.steps if step["kind"] == "request")
    request = {"id": asked["request"], "digest": asked["digest"]}
    response = run.desk.decide(request, decision, by="agent", **more)
    assert not response.is_success or asked["user_may_confirm"]
    return response


def add_rule(desk, effect):
    desk.apply(RULE, f'[[rules]]\nname = "new"\ntools = ["ticket"]\n{effect}\n{RULE}')


def test_a_yes_runs_the_call_and_every_record_says_whose_it_was(desk, tmp_path):
    run = chat(desk, call("ticket"))
    assert pass_on(run).json()["status"] == "approved"
    run.until("completed")
    assert run.statuses == ["succeeded"]
    (decision,) = (step for step in run.steps if step["kind"] == "decision")
    assert (decision["by"], decision["end_user"]) == ("agent", NAME)

    said = f"approved ticket, on the word of its end user {NAME}"
    assert f"agent {said}" in [record["summary"] for record in run.audit]
    assert said in desk.page(f"/audit/?run={run.id}")
    for path in (f"{run.path}/", f"/calls/{decision['call']}/", "/approvals/?status=approved"):
        assert f"{NAME} (end user, through agent)" in desk.page(path)
    receipt = f"/audit/receipts/{run.id}/{decision['call']}/"
    assert said in desk.page(receipt)
    (file := tmp_path / "receipt.jsonl").write_text(desk.session("auditor").submit(receipt).text)
    verified = desk.command("audit", "verify", "--file", file)
    assert verified.returncode == 0 and "on the word of the end user of agent" in verified.stdout

    desk.session("admin").submit(f"{run.path}/erase/")
    assert NAME not in str(run.audit) + desk.page(receipt)


def test_a_no_is_heard_by_the_model(desk):
    run = chat(desk, call("ticket"))
    assert pass_on(run, "reject", reason="Not now.").json()["status"] == "rejected"
    run.until("completed")
    assert "The user rejected" in run.script.heard[0]["error"]["message"]
    assert f"{NAME} (end user, through agent) rejected" in desk.page(
        f"/calls/{run.calls[0]['id']}/"
    )


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_an_end_users_word_is_never_counted_as_a_reviewers(desk, decision):
    def counted():
        desk.api("POST", "/suites", {"name": (name := f"s{len(desk.list('/runs'))}"), "q": ""})
        return [
            "these calls</h2>" in desk.page("/tools/ticket/"),
            "Nobody decided a call" not in desk.page("/audit/reconciliation/"),
            "No cases yet" not in desk.page(f"/suites/{name}/"),
            "ticket" in desk.page("/").partition("Time to decision")[2].partition("</section>")[0],
        ]

    for _ in range(5):
        run = chat(desk, call("ticket", cost=900))
        assert pass_on(run, decision).is_success
        run.until("completed")
    assert not any(counted())
    for _ in range(5):
        desk.decide(*(run := chat(desk, call("ticket", cost=900))).pending(), decision)
        run.until("completed")
    assert all(counted())


def test_back_tests_and_the_failures_page_say_whose_no_it_was(desk):
    pass_on(chat(desk, call("ticket", cost=900)), "reject", reason="Not now.")
    desk.decide(*chat(desk, call("ticket", cost=900)).pending(), "reject", reason="Not now.")
    page = desk.page("/failures/")
    assert "1 × “Not now.”, by the end user<" in page and "1 × “Not now.”<" in page

    add_rule(desk, "auto_confirm = true")
    report = desk.command("policy", "test").stdout
    assert "2 calls that people rejected or edited would now pass unasked" in report
    assert report.count("It was the end user who said no.") == 1


def test_an_outgoing_span_does_not_give_the_word_as_the_front_ends_own(desk, monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        send = Feed()
        pass_on(run := chat(desk, call("ticket")))
        run.until("completed")
        send()
    ((_, decision),) = (event for span in collector.spans for event in span.events)
    assert decision["by"] == f"{NAME} (end user, through agent)"


def test_whoever_answers_second_is_told_whose_word_came_first(desk):
    (request,) = (run := chat(desk, call("ticket"))).pending()
    pass_on(run)
    assert f"approved by {NAME} (end user, through agent)" in desk.decide(request).text


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize(
    "effect", ['risk = "L3"', "approvals = 1", 'groups = ["finance"]', "self_approval = false"]
)
def test_what_a_rule_sends_to_people_stays_with_them(desk, effect, decision):
    add_rule(desk, effect)
    run = chat(desk, call("ticket"))
    assert pass_on(run, decision).status_code == 403
    assert "user_may_confirm" not in run.steps[-1]


def test_all_else_is_refused_with_its_cause(desk):
    def cause(run, **more):
        refused = pass_on(run, **more)
        assert refused.status_code in (403, 404) and run.statuses[-1] == "pending"
        return refused.json()["error"]["message"]

    assert "own people" in cause(chat(desk, call("refund", amount=1)))
    assert "names no `user`" in cause(chat(desk, call("ticket"), user=None))
    assert "no such request" in cause(chat(desk, call("ticket"), by="operator"))
    assert "cannot edit" in cause(run := chat(desk, call("ticket")), arguments={"cost": 1})
    desk.apply("user_confirms = true", "")
    assert "user_confirms" in cause(run)


@pytest.mark.parametrize("change", ['risk = "L3"', "approvals = 1", None])
def test_a_yes_lapses_if_the_settings_become_stricter_before_the_claim(desk, change):
    run = chat(desk, call("ticket"))
    assert pass_on(run).is_success
    assert desk.command("user", "change", "agent", "--role", "approver").returncode == 0
    add_rule(desk, change) if change else desk.apply("user_confirms = true", "")
    assert len(run.pending()) == 1 and run.script.effects == []


def test_an_edit_that_raises_the_risk_takes_the_call_from_the_end_user(desk):
    add_rule(desk, 'when = "has(args.cost) && args.cost > 500"\nrisk = "L3"\napprovals = 2')
    run = chat(desk, call("ticket"))
    (request,) = run.pending()
    assert run.steps[-1]["user_may_confirm"]
    assert desk.decide(request, arguments={"cost": 900}).json()["status"] == "pending"
    assert pass_on(run).status_code == 403


def test_a_call_that_may_repeat_a_doubtful_one_is_for_people(blank_desk):
    tool = '[tools.flaky]\nrisk = "L2"\npython = "tools:explode"'
    desk = blank_desk.edit_settings("max_steps = 8", "user_confirms = true").declare(tool).start()
    run = chat(desk, call("flaky"), call("flaky"))
    assert pass_on(run).is_success
    assert pass_on(run).status_code == 403
    assert run.statuses == ["failed", "pending"]
