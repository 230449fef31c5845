"""Reads of a team's runs and refusals go on record, and nobody can fill the log with them."""

import pytest

from agentdesk.runtime import access_log
from tests.harness.outside import call
from traces.audit.events import sentence
from traces.models import AuditRecord


@pytest.fixture
def desk(desk):
    """Its clock stands at the start of a period."""
    now = access_log.timezone.now().timestamp()
    return desk.pass_time(600 - now % 600)


def said():
    records = AuditRecord.objects.filter(action__startswith="access.").order_by("seq")
    return [f"{each.actor} {sentence(each.fields)}" for each in records]


def test_a_read_is_recorded_once_in_a_period_and_only_of_a_teams_run(desk):
    own, run = desk.run(), desk.run(call("refund", amount=1), agent="payroll", by="wages-bot")
    ((request,),) = desk.work().sql("SELECT id FROM approvals_request")
    for path in (f"{own.path}/", f"{run.path}/", f"{run.path}/steps/", f"/approvals/{request}/"):
        desk.page(path, "member")
    desk.get(run.path, by="wages-bot")
    desk.search("", by="auditor")
    desk.search("", by="viewer")
    read = f"member read the run {run.id}"
    assert said() == [read, "auditor listed or searched runs of payroll"]

    desk.pass_time(600).upkeep().get(f"{run.path}/calls", by="member")
    assert said()[2:] == [read]
    assert len(desk.list("/audit", run=run.id, action="access.read")) == 2


def test_refusals_of_known_accounts_are_recorded(desk):
    run = desk.run(agent="payroll", by="member")
    for _ in range(2):
        assert desk.api("GET", run.path, by="viewer").status_code == 404
        assert desk.api("GET", "/runs/run_none", by="viewer").status_code == 404
        assert desk.session("viewer").get("/audit/").status_code == 403
        assert desk.api("GET", "/runs", by="no-such-token").status_code == 401
    desk.sql("UPDATE accounts_token SET revoked_at = created_at")
    assert desk.api("GET", "/runs/my-own-words", by="operator").status_code == 401
    assert desk.mcp("tools/list").status_code == 401
    assert said() == [
        f"viewer was refused the run {run.id}",
        "viewer was refused GET /audit/ (403)",
        "operator was refused GET /api/v1/runs/… (401)",
        "agent was refused POST /mcp (401)",
    ]


def test_what_is_past_the_limit_shares_one_record(desk, monkeypatch):
    monkeypatch.setattr(access_log, "RECORDED_SINGLY", 2)
    runs = [desk.run(agent="payroll", by="wages-bot") for _ in range(5)]
    for run in runs * 2:
        desk.api("GET", run.path, by="member")
        desk.api("GET", run.path, by="viewer")
    assert len(desk.upkeep() and said()) == 4

    desk.pass_time(600).upkeep().upkeep()
    assert sorted(said()[4:]) == [
        "member made 3 further reads of teams' runs",
        "viewer was refused 3 further things",
    ]
    rest = AuditRecord.objects.get(action="access.read_more").fields["which"]
    assert rest == [f"the run {run.id}" for run in runs[2:]]
    assert desk.sql("SELECT count(*) FROM runtime_access") == [(0,)]
