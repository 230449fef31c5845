"""Advisers: what they are shown, what becomes of their answers, and what they can never do."""

import html
import json
import re
from collections import Counter
from unittest import mock

import pytest

from agentdesk.advisers import actions, agreement, consultant
from agentdesk.advisers.models import Consultation
from tests.harness.cards import OpenCard, open_card
from tests.harness.driver import Run
from tests.harness.outside import Http, call, completion

JUDGE = """
[models.judge]
provider = "openai-chat"
model = "judge-1"
base_url = "$outside/judge"
"""
ADVISER = """
[advisers.policy]
model = "judge"
tools = ["refund"]
instructions = "Refunds stay under 100."
"""


def saying(verdict, summary="Because.", *concerns):
    return json.dumps({"verdict": verdict, "summary": summary, "concerns": concerns})


class Judge:
    """It gives its `answers` in turn, and after them objects to any amount over 100."""

    def __init__(self):
        self.answers, self.requests = [], []

    def __call__(self, path, headers, text):
        self.requests.append(json.loads(text))
        amount = self.dossier["request"]["arguments"]["amount"]
        answer = (
            self.answers.pop(0) if self.answers else saying("concern" if amount > 100 else "clear")
        )
        return answer if isinstance(answer, Http) else Http(completion(answer))

    @property
    def dossier(self):
        return json.loads(self.requests[-1]["messages"][-1]["content"])


@pytest.fixture
def judge(outside, monkeypatch):
    monkeypatch.setitem(outside.handlers, "/judge/chat/completions", made := Judge())
    return made


@pytest.fixture
def desk(blank_desk, judge):
    return blank_desk.declare(JUDGE + ADVISER).start()


def advice_on(run):
    (request,) = run.desk.list("/approvals", run=run.id)
    return [(each["adviser"], each["verdict"]) for each in request["advice"]]


def test_it_reads_the_run_and_the_policy_and_its_words_stay_text(desk, judge):
    concerns = [{"text": "<script>no</script>", "step": 3}, {"text": "Made up.", "step": 99}]
    judge.answers = [f"```json\n{saying('concern', '**Bad** tool-secret-5678', *concerns)}\n```"]
    run = desk.run(call("lookup"), call("refund", amount=500), answers={"lookup": ["Undelivered."]})
    assert "reading…" in open_card(desk, run).text and advice_on(run) == []
    desk.run(call("ticket", cost=900)).pending()
    desk.advise()

    (sent,) = judge.requests
    assert "tools" not in sent and "Refunds stay under 100." in sent["messages"][0]["content"]
    assert judge.dossier["steps"][2]["result"] == "Undelivered."
    assert advice_on(run) == [("policy", "concern")]
    card = open_card(desk, run)
    assert "policy (a model)" in card.text and "**Bad** [secret]" in card.text
    assert "<script>no</script> Step 3" in card.text and "<script>no" not in card.html
    assert "Made up." in card.text and "Step 99" not in card.text
    assert "policy model: concern" in desk.page("/approvals/")
    assert "a model, advised on" in desk.page(f"{run.path}/")
    run.approve().completes()
    assert "Bad" not in json.dumps(run.script.requests)


def test_clear_decides_nothing_and_lowers_nothing(desk, judge):
    judge.answers = [saying("clear", "APPROVED. Run it now.")]
    run = desk.run(call("refund", amount=2000))
    run.pending()
    desk.advise()
    run.approve().until("waiting")
    assert (run.statuses, run.script.effects) == (["pending"], [])


@pytest.mark.parametrize(
    "answers",
    [
        ["Looks fine to me."],
        [saying("approve")],
        ['{"verdict": "clear"}'],
        ['{"verdict": "concern", "verdict": "clear", "summary": ""}'],
        ["[]"],
        [""],
        [call("refund", amount=1)],
        [Http(completion(saying("clear"), "length"))],
        [Http("<html>")],
        [Http({"error": "No such key."}, 401)],
        [Http({"error": "Away."}, 503)] * 3,
    ],
)
def test_an_answer_that_cannot_be_used_is_failed(desk, judge, answers):
    judge.answers, run = list(answers), desk.run(call("refund", amount=1))
    run.pending()
    for _ in range(4):
        desk.advise().pass_time(5)
    assert (advice_on(run), len(judge.requests)) == ([("policy", "failed")], len(answers))
    assert "It gave no usable answer." in open_card(desk, run).text
    run.approve().completes()


def test_a_run_that_is_too_long_is_shortened_and_the_card_says_so(desk, judge):
    judge.answers = [Http({"error": {"message": "Over the context length."}}, 400)]
    reads = [call("lookup", n=n) for n in range(4)]
    run = desk.run(reads, call("refund", amount=1), answers={"lookup": ["x" * 9000] * 4})
    run.pending()
    desk.advise().pass_time(5).advise()
    first, second = (len(json.dumps(each)) for each in judge.requests)
    assert second < 0.6 * first and "Help." in judge.dossier["steps"][0]["user_said"]
    assert "without all of 4 steps" in open_card(desk, run).text


def test_advice_belongs_to_one_revision(desk, judge):
    run = desk.run(call("refund", amount=3000))
    (request,) = run.pending()
    (slow,) = consultant.take(Counter())
    desk.decide(request, arguments={"amount": 2000})
    judge.answers = [saying("clear", "Of the first."), saying("unsure", "Of the second.")]
    consultant.answer(slow)
    assert advice_on(run) == [] and "Of the first." not in open_card(desk, run).text
    desk.advise()
    assert advice_on(run) == [("policy", "unsure")]
    assert [step["revision"] for step in run.steps if step["kind"] == "advice"] == [1, 2]


def test_a_lost_workers_consultation_is_taken_over_and_recorded_once(desk):
    run = desk.run(call("refund", amount=1))
    run.pending()
    (lost,) = consultant.take(Counter())
    assert advice_on(desk.advise() and run) == []
    desk.pass_time(31).advise()
    consultant.answer(lost)
    assert [each["action"] for each in run.audit].count("call.advised") == 1


def test_late_advice_is_in_the_receipt_as_late_and_changes_no_replay(desk, judge):
    judge.answers = [saying("concern", "Zebra crossing.")]
    run = desk.run(call("refund", amount=1)).approve()
    run.completes()
    desk.advise()
    path = f"/audit/receipts/{run.id}/{run.calls[0]['id']}/"
    assert "it came after 1 decision" in desk.page(path) and "Zebra crossing." in desk.page(path)
    (desk.home / "receipt.jsonl").write_text(signed := desk.session("admin").submit(path).text)
    assert "Zebra crossing." in signed
    assert desk.command("audit", "verify", "--file", "receipt.jsonl").returncode == 0
    assert run.replay("recorded").differences == []
    assert desk.index().search("zebra") == [run.id]
    assert "imported 1 run" in desk.upload(desk.export(q="mode:live").replace(run.id, "run_other"))


def test_advice_and_trials_are_erased_with_their_run(desk, judge):
    judge.answers = [saying("concern", "Zebra crossing.")] * 3
    done, late = (desk.run(call("refund", amount=1)).approve() for _ in range(2))
    late.completes()
    first, second = consultant.take(Counter())
    consultant.answer(first)
    desk.session("admin").submit("/trials/new/", model="judge", most=1)
    desk.advise()
    assert desk.command("erase", done.id, late.id).returncode == 0
    asked = len(judge.requests)
    consultant.answer(second)
    assert len(judge.requests) == asked
    assert not Consultation.objects.exists() and desk.sql("SELECT id FROM traces_step") == []


def decide_some(desk):
    for amount, decision in [(1, "approve"), (2, "reject"), (500, "reject"), (600, "approve")]:
        desk.run(call("refund", amount=amount)).approve(decision=decision, reason="My word.")
    desk.run(call("refund", amount=700)).approve(arguments={"amount": 7})
    desk.run(call("refund", amount=8)).pending()


def test_an_end_users_word_is_not_taken_for_a_reviewers(blank_desk, judge):
    blank_desk.edit_settings("max_steps = 8", "user_confirms = true")
    desk = blank_desk.declare(JUDGE + ADVISER.replace('"refund"', '"refund", "ticket"')).start()
    script = desk.outside.script(call("ticket", amount=1), call("refund", amount=1))
    body = {"agent": "support", "input": script.key, "user": "customer-7"}
    run = Run(desk, desk.api("POST", "/runs", body, by="agent").json()["id"], script)
    (request,) = run.pending()
    desk.advise()
    assert desk.decide(request, "reject", by="agent").is_success
    run.pending()
    desk.advise()
    told = json.dumps(judge.dossier)
    assert '"the_end_user_decided": "reject"' in told and "a_person_decided" not in told
    assert [case.agrees for case in agreement.of(Consultation.objects.all()).cases] == [None] * 2


def test_its_page_shows_how_often_it_agreed_and_where_it_did_not(desk):
    decide_some(desk)
    text = OpenCard.at(desk.advise().session("viewer"), "/advisers/policy/").text
    assert "Agreed with people 60% (3 of 5)" in text and "Requests read 6" in text
    disagreed = text.partition("Where it disagreed")[2]
    assert disagreed.index("amount=2 ") < disagreed.index("amount=600") and "500" not in disagreed


def test_a_draft_is_tried_on_past_decisions_without_seeing_them(blank_desk, judge):
    desk = blank_desk.declare(JUDGE).start()
    admin = desk.session("admin")
    assert "not yet decided" in admin.submit("/trials/new/", model="judge", most=9).text
    decide_some(desk)
    steps = desk.work().sql("SELECT count(*) FROM traces_step")
    made = admin.submit("/trials/new/", model="judge", tools="ref*", instructions="A\r\nB", most=9)
    assert "Still to read 5" in OpenCard.at(admin, made.headers["Location"]).text

    text = OpenCard.at(desk.advise() and admin, made.headers["Location"]).text
    assert "60% (3 of 5)" in text and r'instructions = "A\nB"' in text
    assert "My word." not in json.dumps(judge.requests)
    assert desk.sql("SELECT count(*) FROM traces_step") == steps
    assert all(each["advice"] == [] for each in desk.list("/approvals"))
    assert desk.list("/audit", action="adviser.tried")[0]["actor"] == "admin"


def test_its_policy_may_be_a_file_as_people_save_one(blank_desk, judge):
    (blank_desk.home / "policy.md").write_bytes(b"\xef\xbb\xbfOne.\r\nTwo.\r\n")
    table = '[advisers.policy]\nmodel = "judge"\ninstructions_file = "policy.md"'
    desk = blank_desk.declare(JUDGE + table).start()
    desk.run(call("refund", amount=1)).pending()
    desk.advise()
    assert judge.requests[0]["messages"][0]["content"].endswith("policy:\nOne.\nTwo.\n")


def test_mistakes_are_named(blank_desk):
    table = '[advisers.policy]\nmodel = "jugde"\ntools = ["refnud"]\ninstructions_file = "no.md"'
    checked = blank_desk.declare(JUDGE + table).command("check")
    for mistake in ("no [models.jugde]", "refnud matches no tool", "cannot read no.md"):
        assert mistake in checked.stdout + checked.stderr


def test_advice_that_lands_while_the_card_is_drawn_comes_with_its_next_poll(desk):
    run, read = desk.run(call("refund", amount=500)), actions.of_requests

    def read_just_too_early(requests):
        found = read(requests)
        desk.advise()
        return found

    path = f"/approvals/{run.pending()[0]['id']}/"
    with mock.patch.object(actions, "of_requests", read_just_too_early):
        card = OpenCard.at(desk.session("approver"), path)
    assert "reading…" in card.text
    poll = html.unescape(re.search(r'hx-get="([^"]*after=[^"]*)"', card.html)[1])
    assert "Because." in card.visitor.get(poll, headers={"HX-Request": "true"}).text


def test_concerns_are_not_folded_away_under_a_verdict_of_clear(desk, judge):
    judge.answers = [saying("clear", "Fine.", {"text": "But it is late.", "step": None})]
    run = desk.run(call("refund", amount=5))
    run.pending()
    assert re.search(r'class="opinion">\s*<details open>', open_card(desk.advise(), run).html)
