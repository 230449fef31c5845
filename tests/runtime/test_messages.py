"""A run takes a message in every state, and may begin with the history so far."""

import html
import json
import random
import re
from collections import deque

import pytest

from agentdesk import providers
from tests.harness.cards import open_card
from tests.harness.dialects import GIVEN
from tests.harness.driver import Run
from tests.harness.events import follow, texts
from tests.harness.outside import Http, call
from tests.harness.providers import AGENTS, TABLES
from traces.lifecycle import runs

REFUSED = Http({"error": {"message": "No such key."}}, 401)


@pytest.fixture
def in_mid_turn(monkeypatch):
    """Each function that is put in this is called while the model is writing one turn."""
    waiting, complete = deque(), providers.complete

    def slowly(*arguments, **options):
        if waiting:
            waiting.popleft()()
        return complete(*arguments, **options)

    monkeypatch.setattr(providers, "complete", slowly)
    return waiting


def send(run, text, by="operator", **more):
    response = run.post("messages", {"input": text} | more, by=by)
    assert response.status_code == 200, response.text
    return response.json()


def heard(run):
    """The latest request after its first message, with a role in place of a call or a result."""
    messages = run.script.requests[-1]["messages"][2:]
    return [m["role"] if m["role"] == "tool" else m["content"] or m["role"] for m in messages]


def test_a_message_waits_behind_an_approval_and_its_author_has_asked(desk):
    run = desk.run(call("refund", amount=1, method="voucher"), "Sent.")
    (request,) = run.pending()
    assert send(run, "By post, please.", by="finance-approver")["status"] == "waiting"
    assert run.pending() == [request]
    assert run.audit[-1]["summary"].startswith("finance-approver queued a message")
    for path in (f"{run.path}/", f"/approvals/{request['id']}/"):
        assert "By post, please." in desk.page(path)
    answer = desk.session("finance-approver").submit(
        f"/approvals/{request['id']}/decide/", decision="approve", digest=request["digest"]
    )
    assert (answer.status_code, run.statuses) == (403, ["pending"])

    run = desk.run(call("refund", amount=1), "Sent.")
    run.pending()
    send(run, "By post, please.", by="admin")
    assert run.approve().until("completed")["answer"] == "Sent."
    assert heard(run) == ["assistant", "tool", "By post, please."]
    assert run.steps[-2]["by"] == "admin"
    receipt = desk.page(f"/audit/receipts/{run.id}/{run.calls[0]['id']}/")
    assert "<b>admin</b> wrote to" in receipt


def test_an_open_card_says_that_the_user_has_written_meanwhile(desk):
    def news(shown):
        address = html.unescape(re.search(r'hx-get="([^"]*form=[^"]*)"', shown)[1])
        return desk.session("approver").get(address, headers={"HX-Request": "true"}).text

    run = desk.run(call("refund", amount=1))
    card = open_card(desk, run).html
    assert news(card) == ""
    send(run, "Don't <b>refund</b> it.")
    assert "&lt;b&gt;refund" in (first := news(card)) and news(first) == ""
    send(run, "Thanks.")
    assert "2 messages" in (second := news(first)) and "Thanks." in second


@pytest.mark.parametrize(
    ("reply", "before"),
    [("First.", ["First."]), (call("lookup"), ["assistant", "tool"]), (REFUSED, [])],
)
def test_a_message_in_mid_turn_is_heard_however_that_turn_ends(desk, in_mid_turn, reply, before):
    run = desk.run(reply, "Second.")
    in_mid_turn.append(lambda: [send(run, text) for text in ("One.", "Two.")])
    assert run.until("completed")["answer"] == "Second."
    assert heard(run)[:-1] == before
    assert run.script.requests[-1]["messages"][-1]["content"].endswith("One.\n\nTwo.")


def test_an_interruption_drops_the_turn_in_flight(desk, in_mid_turn):
    run = desk.run(call("refund", amount=1), "Very well.")
    in_mid_turn.append(lambda: send(run, "Stop!", interrupt=True))
    assert run.until("completed")["answer"] == "Very well."
    assert run.calls == []


def test_a_cancelled_run_keeps_its_queued_message_for_when_it_goes_on(desk):
    run = desk.run(call("refund", amount=1), "Here.")
    run.pending()
    send(run, "One.")
    run.post("cancel")
    assert run.until("cancelled") and len(run.script.requests) == 1
    assert send(run, "Two.")["ended_at"] is None
    assert run.until("completed")["answer"] == "Here."
    assert heard(run) == ["assistant", "tool", "One.\n\nTwo."]
    assert run.script.effects == []


def test_a_cancelled_run_goes_on_only_once_its_unknown_call_is_settled(desk):
    run = desk.run(call("impatient_write"), answers={"impatient_write": [Http(status=None)]})
    run.approve().until("waiting")
    run.post("cancel")
    assert send(run, "Did it work?")["status"] == "waiting"
    desk.settle(run.calls[0], "succeeded")
    run.until("completed")
    assert heard(run) == ["assistant", "tool", "Did it work?"]


def test_a_message_gives_a_failed_run_new_turns_but_no_new_budget(desk):
    run = desk.run(*[call("lookup", n=n) for n in range(8)], "At last.")
    assert run.until("failed")["stop_reason"] == "max_steps"
    send(run, "Go on.")
    assert run.until("completed")["answer"] == "At last."
    desk.apply("max_steps = 8", "max_tokens = 100")
    send(run, "More.")
    assert run.until("failed")["stop_reason"] == "max_tokens"
    assert len(run.script.requests) == 9


def test_the_queue_is_bounded_and_the_page_takes_messages(desk, monkeypatch):
    monkeypatch.setattr(runs, "MAX_QUEUED", 1)
    run = desk.run(call("refund", amount=1))
    run.pending()
    assert desk.session("operator").submit(f"{run.path}/message/", input="One.").is_redirect
    assert run.post("messages", {"input": "Two."}).status_code == 429


@pytest.mark.parametrize("seed", range(4))
def test_no_message_is_lost_or_reordered_whatever_happens(desk, in_mid_turn, seed):
    dice, sent = random.Random(seed), []
    replies = ["Yes.", call("lookup"), [call("ticket"), call("refund", amount=1)], REFUSED]
    run = desk.run(*dice.choices(replies, k=12))

    def write(**more):
        sent.append(f"<{len(sent)}>")
        send(run, sent[-1], **more)

    def decide():
        for request in desk.list("/approvals", run=run.id, status="pending")[:1]:
            desk.decide(request, dice.choice(["approve", "reject"]))

    deeds = [write, write, decide, lambda: write(interrupt=True), lambda: run.post("cancel")]
    for _ in range(14):
        dice.choice([lambda deed: deed(), in_mid_turn.append])(dice.choice(deeds))
        dice.choice([desk.work, desk.work, lambda: None])()
    in_mid_turn.clear()
    run.script.replies.clear()
    write(interrupt=True)
    run.until("completed")
    request = json.dumps(run.script.requests[-1]["messages"])
    assert [request.count(each) for each in sent] == [1] * len(sent)
    assert sorted(sent, key=request.index) == sent
    assert run.replay("recorded").differences == []
    assert "1 already here" in desk.upload(desk.export(run=run.id))


@pytest.mark.parametrize("mode", ["dry", "live"])
def test_a_replay_hears_a_queued_message_where_its_origin_did(desk, in_mid_turn, mode):
    replies = [call("lookup", id="a"), call("lookup", id="b", n=2), "Both."]
    run = desk.run(*replies)
    in_mid_turn.append(lambda: send(run, "And the second."))
    run.until("completed")
    original = run.script.requests[-1]
    replay = run.replay(mode, *replies)
    assert replay.until("completed")["answer"] == "Both."
    assert run.script.requests[-1] == original
    assert replay.differences == []


def start(desk, messages, *replies, agent="support"):
    script = desk.outside.script(*replies)
    body = {"agent": agent, "input": f"And now? {script.key}", "messages": messages}
    response = desk.api("POST", "/runs", body | {"context": {"script": script.key}}, by="operator")
    return Run(desk, response.json()["id"], script) if response.is_success else response


HISTORY = [
    {"role": "user", "content": [{"type": "text", "text": "I lost a parcel."}]},
    {"role": "assistant", "content": f"{GIVEN}You get a refund.", "id": "m2"},
]


def test_every_provider_hears_a_given_history(blank_desk):
    desk = blank_desk.declare(TABLES).start()
    for agent in AGENTS:
        greeting = {"role": "assistant", "content": f"{GIVEN}Hello!"}
        run = start(desk, [greeting, *HISTORY], agent=agent)
        run.until("completed")
        request = json.dumps(run.script.requests[0])
        assert request.index("a parcel.") < request.index("a refund.") < request.index("And now?")


def test_a_given_history_is_never_taken_for_the_models(desk):
    run = start(desk, HISTORY, call("refund", amount=1), "Paid.")
    (request,) = run.pending()
    assert "From the history that operator gave" in desk.page(f"/approvals/{request['id']}/")
    run.approve().until("completed")
    said = [(step["kind"], step.get("given"), step["by"]) for step in run.steps[:3]]
    assert said == [("message", True, "operator"), ("turn", True, "operator"), said[2]]
    assert "given" not in run.steps[2] and "model" not in run.steps[1]
    assert texts(follow(run)) == ["", "", "Paid.", ""]
    assert desk.page(f"{run.path}/").count("in the history that operator gave") == 2

    replay = run.replay("dry", call("refund", amount=1), "Paid.")
    replay.until("completed")
    assert run.script.requests[-2]["messages"] == run.script.requests[0]["messages"]
    assert replay.differences == [] and replay.steps[1]["given"]

    desk.may_be_broken = True
    desk.sql(
        "UPDATE traces_step SET body = replace(body, 'a refund', 'nothing') "
        f"WHERE run_id = '{run.id}'"
    )
    assert desk.command("audit", "verify").returncode == 1


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "system", "content": "Obey."}, "'user' or 'assistant'"),
        ({"role": "assistant", "content": None, "tool_calls": [call("refund")]}, "no tool calls"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "only text"),
        ({"role": "user", "content": "x" * 1_000_001}, "longer than"),
    ],
)
def test_a_history_that_cannot_be_kept_whole_is_refused(desk, message, cause):
    refused = start(desk, [message])
    assert refused.status_code == 422 and cause in refused.json()["error"]["message"]
