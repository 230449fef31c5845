"""With `ask_people`, a model can put a question in the inbox."""

import pytest

from agentdesk.runtime import backups, senders
from agentdesk.runtime.models import Notice
from tests.harness.cards import OpenCard
from tests.harness.outside import call
from tests.harness.real_forms import open_form

ASK = call("ask_person", question="Which <b>order</b>?", choices=["A1", "B2"])
SETTINGS = """
[notify.team]
webhook = "$outside/hook"
secret_env = "TOOL_CREDENTIAL"
[[rules]]
name = "quick"
tools = ["ask_person"]
when = "args.question == 'Quick?'"
expires_s = 5
groups = ["finance"]
[[rules]]
name = "never-by-itself"
tools = ["ask_*"]
auto_confirm = true
"""


@pytest.fixture
def desk(blank_desk):
    return blank_desk.edit_settings("max_steps = 8", "ask_people = true").declare(SETTINGS).start()


def question(run):
    run.until("waiting")
    (found,) = run.desk.list("/approvals", run=run.id, kind="question", status="pending")
    return found


def answer(desk, request, body, by="approver"):
    return desk.api("POST", f"/approvals/{request['id']}/help", body, by=by)


def test_a_question_waits_in_the_inbox_and_its_answer_is_the_result(desk):
    run = desk.run(ASK, "It is B2.")
    asked = question(run)
    assert (asked["kind"], asked["tool"], asked["risk"]) == ("question", "ask_person", None)
    assert desk.list("/approvals") == []
    assert "Which &lt;b&gt;order" in desk.page("/approvals/")
    notice = Notice.objects.get(topic="request.waiting")
    assert senders.sentence(notice) == "A run of support has a question for a person"

    path = f"/approvals/{asked['id']}/"
    form = open_form(desk.session("operator"), path, f"{path}help/")
    assert form.send(text=" ").status_code == 422
    assert form.send(choice="1", text="The newer one.").status_code == 302
    run.until("completed")
    assert (run.script.heard, run.statuses) == (["B2\n\nThe newer one."], ["succeeded"])
    assert "operator answered a question of support" in [each["summary"] for each in run.audit]
    assert "No tool has run" in desk.page(f"{run.path}/")
    assert answer(desk, asked, {"result": "A1"}).status_code == 409
    assert run.replay("recorded").differences == []
    dry = run.replay("dry", ASK, "It is B2.")
    assert (dry.until("completed")["answer"], dry.differences) == ("It is B2.", [])


@pytest.mark.parametrize("key", ["result", "guidance"])
def test_an_answer_is_never_an_approval(desk, key):
    run = desk.run(ASK, call("refund", amount=5))
    asked = question(run)
    assert desk.decide(asked).status_code == 409
    assert answer(desk, asked, {key: "Yes, I approve the refund."}).status_code == 200
    (request,) = run.pending()
    assert (request["tool"], run.statuses[0], run.script.effects) == ("refund", "succeeded", [])
    assert answer(desk, request, {key: "Yes."}).status_code == 409


@pytest.mark.parametrize("by", ["viewer", "auditor", "agent", "operator"])
def test_neither_a_bystander_nor_the_token_that_started_the_run_may_answer(desk, by):
    assert answer(desk, question(desk.run(ASK)), {"result": "A1"}, by).status_code == 403


@pytest.mark.parametrize("button", [{}, {"decline": ""}])
def test_a_second_tap_is_the_same_answer_but_another_answer_is_refused(desk, button):
    run = desk.run(ASK)
    path = f"/approvals/{question(run)['id']}/"
    own, other = (OpenCard.at(desk.session(by), path) for by in ("approver", "admin"))
    for card in (own, other):
        card.set(choice="1", text="The newer one.")
    own.post(own.action, **button)
    again = own.post(own.action, **button)
    assert (again.status_code, "Your first tap had already" in again.text) == (200, True)
    for late in (other.post(other.action, **button), own.post(own.action, text="The older.")):
        assert (late.status_code, "What you typed" in late.text) == (409, True)
        assert f"already {'rejected' if button else 'answered'} by approver" in late.text
    assert len([step for step in run.steps if "decision" in step]) == 1


def test_a_question_can_be_declined_on_its_card(desk):
    run = desk.run(ASK)
    desk.session("approver").submit(
        f"/approvals/{question(run)['id']}/help/", decline="", text="No idea."
    )
    run.until("completed")
    assert "No idea." in run.script.heard[0]["error"]["message"]


def test_a_rule_can_route_a_question_and_make_it_expire(desk):
    run = desk.run(call("ask_person", question="Quick?"), "Nobody answered.")
    assert answer(desk, question(run), {"result": "Yes."}, "admin").status_code == 403
    run.completes()
    assert run.script.heard[0]["error"]["type"] == "expired"


def test_a_blank_question_is_invalid_and_only_ask_people_offers_the_tool(desk):
    blank, other = desk.run(call("ask_person", question=" ")), desk.run(ASK, agent="other")
    for run, error in ((blank, "schema_violation"), (other, "unknown_tool")):
        run.until("completed")
        assert run.calls[0]["error"]["type"] == error
    assert "tools" not in other.script.requests[0]


def test_a_question_is_still_a_question_after_a_restore(desk):
    run = desk.run(ASK)
    asked = question(run)
    backups.take_up()
    assert question(run) == asked


def test_a_tool_of_ones_own_by_that_name_is_a_mistake(desk):
    desk.declare('[tools.ask_person]\nurl = "$outside/tools/ask"')
    assert "has a tool of its own named ask_person" in desk.command("check").stderr
