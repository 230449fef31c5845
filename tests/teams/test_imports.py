"""Files and spans that someone outside a team sends, under its agent's name or after its own."""

import pytest

from agentdesk.accounts.models import User
from agentdesk.web.connect import arrivals
from tests.harness import spans

CHAT = [{"messages": [{"role": "user", "content": "Pay me."}]}]
TRACED = spans.chat(1, "Pay me.", "Done.", parent=0, gen_ai__agent__name="payroll")
UNNAMED = {"resourceSpans": [{"scopeSpans": [{"spans": [spans.span(1)]}]}]}
WAYS = {
    "a file": lambda desk, by: desk.upload(CHAT, by, agent="payroll"),
    "a file of spans": lambda desk, by: desk.upload([UNNAMED], by, agent="payroll"),
    "an exporter": lambda desk, by: spans.post(desk, TRACED, by=by),
}


def listed(desk, by):
    return {run["started_by"]: run["agent"] for run in desk.list("/runs", by=by)}


@pytest.mark.parametrize("send", WAYS.values(), ids=WAYS)
def test_an_outsiders_run_is_kept_apart_from_the_teams_and_from_other_outsiders(desk, send):
    for by in ("operator", "wages-bot"):
        send(desk, by)
    apart = {"operator": "payroll (unverified)"}
    assert listed(desk, "member") == apart | {"wages-bot": "payroll"}
    assert len(desk.search("agent:payroll", by="member")) == 1
    assert (listed(desk, "operator"), listed(desk, "viewer")) == (apart, {})


def test_the_export_of_an_unverified_run_stays_the_teams_when_it_is_imported(desk):
    desk.upload(CHAT, "operator", agent="payroll")
    desk.upload(desk.export(by="member").replace("Pay me.", "Pay us."), "member")
    assert listed(desk, "member") == dict.fromkeys(["operator", "member"], "payroll (unverified)")
    assert listed(desk, "viewer") == {}


@pytest.mark.parametrize("agent", ["", "ops"])
def test_an_export_stays_the_teams_if_only_an_inner_span_named_it(desk, agent):
    outer = spans.span(1, gen_ai__agent__name="router")
    inner = spans.chat(2, "Pay me.", "Done.", gen_ai__agent__name="payroll")
    spans.post(desk, outer, inner, by="member")
    assert listed(desk, "member") == {"member": "router"}
    exported = desk.export(by="member")
    assert "1 already here" in desk.upload(exported, "member")
    desk.upload(exported.replace("Pay me.", "Pay us."), "member", agent=agent)
    assert (len(desk.search("", by="member")), listed(desk, "viewer")) == (2, {})


def test_an_outsider_makes_nothing_of_their_own_trace_that_would_vanish(desk):
    run = spans.post(desk, TRACED, by="operator")
    refused = run.post("replay", {"mode": "recorded"})
    assert (refused.status_code, "only that team" in refused.text) == (403, True)
    run.post("review", {"verdict": "bad"})
    made = desk.api("POST", "/suites", {"name": "mine", "q": ""}, by="operator").json()
    assert (made["cases"], made["left_out"]) == (0, 1)
    assert desk.session("viewer").get("/suites/mine/").status_code == 200


def test_whoever_has_left_does_not_get_their_trace_back_by_adding_to_it(desk):
    spans.post(desk, TRACED, by="member")
    desk.sql("UPDATE accounts_user SET groups = '[]' WHERE username = 'member'")
    spans.post(desk, spans.span(2, 1), by="member")
    assert (listed(desk, "admin"), listed(desk, "member")) == ({"member": "payroll"}, {})


def test_a_file_that_a_team_has_imported_is_new_to_an_outsider_once(desk):
    desk.upload(CHAT, "member", agent="payroll")
    assert "imported 1 run" in desk.upload(CHAT, "operator").lower()
    for by in ("operator", "second-operator", "member"):
        assert "1 already here" in desk.upload(CHAT, by)
    assert len(desk.search("")) == 2


def test_a_teams_file_stays_out_once_it_is_erased(desk):
    desk.upload(CHAT, "member", agent="payroll")
    desk.command("erase", *desk.search(""))
    assert "1 erased run" in desk.upload(CHAT, "operator")


def test_a_teams_spans_do_not_push_an_outsiders_off_the_connect_page(desk, monkeypatch):
    monkeypatch.setattr(arrivals, "RECORDS_READ", 2)
    own = spans.post(desk, spans.span(1), by="operator")
    for digit in "12":
        spans.post(desk, spans.span(1, trace=digit * 32), by="wages-bot")
    found = arrivals.of_spans(User.objects.get(username="viewer").as_actor())
    assert ([each.run for each in found.latest], found.since) == ([own.id], None)
