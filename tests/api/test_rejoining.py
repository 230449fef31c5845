"""A wait outlives its process: a caller that comes back takes up the call that it left."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection

from agentdesk.runtime.models import Notice
from approvals import waiters
from tests.harness.elsewhere import SETTINGS, act, submit

REFUND = {"arguments": {"order": "A1", "amount": 500}, "session": "thread-1"}
NOBODY = "Nobody is waiting for the answer."


@pytest.fixture
def blank_desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS)


def within(trace):
    return {"traceparent": f"00-{trace * 32}-{trace * 16}-01"}


def test_a_caller_that_comes_back_gets_its_request_and_the_reviewers_edit(desk):
    made, run = submit(desk, "refund", **REFUND)
    reordered = REFUND | {"arguments": {"amount": 500, "order": "A1"}}
    assert submit(desk.pass_time(5), "refund", **reordered)[0]["id"] == made["id"]

    run.approve(arguments={"order": "A1", "amount": 50})
    again, _ = submit(desk.pass_time(hours=5).work(), "refund", **REFUND)
    assert (again["id"], again["status"]) == (made["id"], "approved")
    claimed = act(desk, again, "claim").json()
    assert claimed["arguments"]["amount"] == 50 and "edited" in claimed["note"]
    assert len(desk.list("/approvals")) == len(run.calls) == 1

    assert submit(desk.pass_time(5), "refund", **REFUND)[0]["id"] != made["id"]


def test_a_restart_has_a_new_trace_and_still_finds_its_call(desk):
    ids = [
        desk.pass_time(5)
        .api("POST", "/calls", {"tool": "refund"} | REFUND, by="agent", headers=within(trace))
        .json()["id"]
        for trace in "ab"
    ]
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    "other",
    [
        {"arguments": {"order": "A1", "amount": 501}},
        {"session": "thread-2"},
        {"session": None},
        {"copy": 1},
        {"cwd": "/srv"},
        {"context": {"customer": 2}},
        {"user": "customer-2"},
        {"by": "operator"},
    ],
    ids=str,
)
def test_a_call_that_differs_in_anything_has_a_request_of_its_own(desk, other):
    first = REFUND | {"context": {"customer": 1}, "user": "customer-1"}
    made, _ = submit(desk, "refund", **first)
    assert submit(desk.pass_time(5), "refund", **first | other)[0]["id"] != made["id"]


def test_a_read_is_made_again(desk):
    assert len({submit(desk.pass_time(5), "look", session="a")[0]["id"] for _ in "ab"}) == 2


def test_a_call_that_has_ended_is_not_taken_up(desk):
    made, run = submit(desk, "refund", **REFUND)
    desk.decide(run.pending()[0], "reject")
    again, _ = submit(desk.pass_time(5), "refund", **REFUND)
    assert again["id"] != made["id"] and again["status"] == "denied"


def test_a_repeat_waits_to_learn_whether_the_first_caller_is_still_there(desk):
    made, _ = submit(desk, "refund", **REFUND)
    assert submit(desk.pass_time(2.7), "refund", **REFUND)[0]["id"] == made["id"]


def test_of_callers_that_come_back_at_once_each_takes_another_call(desk):
    first, _ = submit(desk, "refund", **REFUND)
    waiters.note([], left=[first["id"]])

    def come_back(_):
        with closing(connection):
            return submit(desk, "refund", **REFUND)[0]["id"]

    with ThreadPoolExecutor(2) as pool:
        coming = [pool.submit(come_back, each) for each in "ab"]
        while not all(each.done() for each in coming):  # Whoever has the call now waits for it.
            if any(each.done() for each in coming):
                waiters.note([first["id"]])
    ids = {each.result() for each in coming}
    assert first["id"] in ids and len(ids) == 2


def test_a_submission_that_is_sent_again_gets_its_first_answer(desk):
    def send(key, **more):
        body, headers = {"tool": "refund"} | REFUND | more, {"Idempotency-Key": key}
        return desk.api("POST", "/calls", body, by="agent", headers=headers).json().get("id")

    made = send("first")
    desk.pass_time(5)
    assert send("second") == made
    desk.decide(desk.list("/approvals")[0], "reject")
    assert send("first") == send("second", description="Reworded.") == made
    assert send("first", arguments={"amount": 1}) is None


def test_only_in_a_named_session_does_an_approval_last_as_long_as_its_request(desk):
    (named, first), (_, second) = submit(desk, "refund", **REFUND), submit(desk, "refund")
    first.approve(), second.approve()
    desk.pass_time(hours=23).work()
    assert (first.statuses, second.statuses) == (["approved"], ["expired"])
    assert "the approval lapses" in desk.page(f"/calls/{named['id']}/")
    desk.pass_time(hours=1.1).work()
    assert first.statuses == ["expired"]


@pytest.mark.parametrize(
    ("tool", "session", "meaning"),
    [
        ("refund", "thread-1", "comes back for it before the request expires"),
        ("refund", None, "comes back for it within 10 min"),
        ("pay", "thread-1", "the desk runs the call all the same"),
    ],
)
def test_the_card_says_when_nobody_is_waiting_and_what_that_means(desk, tool, session, meaning):
    made, _ = submit(desk, tool, arguments={"amount": 5}, session=session)
    path = f"/calls/{made['id']}/"
    waiters.note([made["id"]])
    assert NOBODY not in desk.page(path)
    page = " ".join(desk.pass_time(5).page(path).split())
    assert NOBODY in page and meaning in page


def test_a_webhook_hears_of_each_decision_and_people_do_not(blank_desk, monkeypatch):
    monkeypatch.setenv("HOOK", "whsec_c2lnbmluZy1zZWNyZXQtZm9yLXRlc3Rz")
    monkeypatch.setenv("CHAT", "json://127.0.0.1:9/chat")
    desk = blank_desk.declare(
        '[notify.backend]\nwebhook = "http://127.0.0.1:9/"\nsecret_env = "HOOK"\n'
        '[notify.people]\nurl_env = "CHAT"\n'
    ).start()
    made = {name: submit(desk, "refund", session=name) for name in ("yes", "no", "never")}
    made["yes"][1].approve()
    desk.decide(made["no"][1].pending()[0], "reject")
    desk.pass_time(hours=25).work()
    told = Notice.objects.filter(topic="call.decided")
    assert sorted(
        (n.channel, n.facts["session"], n.facts["status"], n.facts["call"]) for n in told
    ) == [
        ("backend", name, status, made[name][0]["id"])
        for name, status in (("never", "expired"), ("no", "rejected"), ("yes", "approved"))
    ]
