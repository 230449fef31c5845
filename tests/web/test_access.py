"""Every route against every role, and against nobody."""

import re

import pytest
from django.urls import URLResolver, get_resolver

from tests.harness import spans
from tests.harness.outside import call

ROLES = {"viewer", "operator", "approver", "auditor", "admin", "agent"}
READERS = ROLES - {"agent"}  # an agent reads only its own runs, and the run here is another's
RUNNERS = {"operator", "approver", "admin"}
DECIDERS = {"approver", "admin"}
AUDITORS = {"auditor", "admin"}
PUBLIC = {
    "/login/",
    "/login/sso/",
    "/login/link/",
    "/healthz",
    "/api/v1/",
    "/api/v1/docs",
    "/api/v1/openapi.json",
}
ALLOWED = {
    "GET /": ROLES,
    "GET /approvals/": ROLES,
    "GET /approvals/count/": ROLES,
    "GET /approvals/{request}/": READERS,
    "POST /approvals/{request}/decide/": DECIDERS,
    "POST /approvals/{request}/try/": RUNNERS,
    "POST /approvals/{request}/reveal/": DECIDERS,
    "POST /api/v1/approvals/{request}/reveal": DECIDERS,
    "POST /runs/{run}/reveal/": {"admin"},
    "POST /api/v1/runs/{run}/reveal": {"admin"},
    "GET /calls/{call}/": READERS,
    "POST /calls/{call}/settle/": DECIDERS,
    "POST /calls/{call}/company/": READERS,
    "GET /advisers/": READERS,
    "GET /advisers/{adviser}/": READERS,
    "GET /trials/new/": DECIDERS,
    "POST /trials/new/": DECIDERS,
    "GET /trials/{trial}/": READERS,
    "GET /runs/": ROLES,
    "GET /runs/new/": RUNNERS | {"agent"},
    "POST /runs/new/": RUNNERS | {"agent"},
    "GET /runs/{run}/": READERS,
    "GET /runs/{run}/summary/": READERS,
    "GET /runs/{run}/steps/": READERS,
    "GET /runs/{run}/steps/{step}/": READERS,
    "GET /runs/{run}/steps/{step}/download/": READERS,
    "GET /runs/{run}/steps/{step}/sent/": READERS,
    "GET /runs/{run}/matches/": READERS,
    "GET /runs/breakdown/": ROLES,
    "GET /failures/": ROLES,
    "GET /searches/": READERS,
    "POST /searches/new/": READERS,
    "GET /searches/{search}/": READERS,
    "GET /searches/{search}/edit/": {"admin"},
    "GET /api/v1/breakdown": ROLES,
    "GET /runs/{traced}/spans/": READERS,
    "GET /runs/{traced}/spans/{span}/download/": READERS,
    "GET /runs/{traced}/session/": READERS,
    "GET /runs/{replay}/compare/": READERS,
    "GET /runs/{run}/replay/": RUNNERS,
    "POST /runs/{run}/replay/": RUNNERS,
    "POST /runs/{run}/review/": RUNNERS,
    "GET /runs/import/": RUNNERS | {"agent"},
    "POST /runs/import/": RUNNERS | {"agent"},
    "GET /runs/import/{upload}/": RUNNERS,
    "POST /runs/export/": ROLES,
    "POST /v1/traces": RUNNERS | {"agent"},
    "POST /v1/logs": RUNNERS | {"agent"},
    "POST /api/v1/runs/{run}/replay": RUNNERS,
    "GET /api/v1/runs/{replay}/differences": READERS,
    "POST /api/v1/runs/{run}/review": RUNNERS,
    "POST /runs/{run}/message/": DECIDERS,
    "POST /runs/{run}/cancel/": RUNNERS,
    "POST /runs/{run}/retry/": DECIDERS,
    "POST /runs/retry/": RUNNERS | {"agent"},
    "GET /runs/{done}/erase/": {"admin"},
    "POST /runs/{done}/erase/": {"admin"},
    "GET /audit/": AUDITORS,
    "GET /audit/executions/": AUDITORS,
    "GET /audit/reconciliation/": AUDITORS,
    "POST /audit/download/": AUDITORS,
    "GET /audit/key/": AUDITORS,
    "GET /audit/receipts/{done}/{executed}/": AUDITORS,
    "POST /audit/receipts/{done}/{executed}/": AUDITORS,
    "GET /suites/": READERS,
    "GET /suites/{suite}/": READERS,
    "POST /suites/{suite}/export/": READERS,
    "POST /suites/{suite}/remove/": RUNNERS,
    "GET /suites/{suite}/try/": RUNNERS,
    "POST /suites/{suite}/try/": RUNNERS,
    "POST /cases/from-search/": RUNNERS,
    "POST /cases/from-file/": RUNNERS,
    "POST /cases/from-run/{run}/": RUNNERS,
    "GET /cases/{case}/": READERS,
    "POST /cases/{case}/": RUNNERS,
    "GET /experiments/{experiment}/": READERS,
    "GET /experiments/{experiment}/compare/{experiment}/": READERS,
    "POST /api/v1/suites": RUNNERS,
    "POST /api/v1/suites/{suite}/experiments": RUNNERS,
    "GET /api/v1/experiments/{experiment}": READERS,
    "POST /api/v1/experiments/{experiment}/cancel": RUNNERS,
    "POST /experiments/{experiment}/cancel/": RUNNERS,
    "GET /tools/": READERS,
    "GET /tools/{tool}/": READERS,
    "POST /tools/{tool}/": {"admin"},
    "POST /approvals/{request}/help/": DECIDERS,
    "POST /api/v1/approvals/{request}/help": DECIDERS,
    "GET /approvals/confirm/": RUNNERS,
    "POST /approvals/confirm/": RUNNERS,
    "GET /grants/": READERS,
    "GET /backtest/": DECIDERS,
    "POST /backtest/": DECIDERS,
    "GET /settings/password/": ROLES,
    "GET /settings/passkeys/": ROLES,
    "POST /settings/people/{name}/reset-passkeys/": {"admin"},
    "GET /settings/people/": {"admin"},
    "POST /settings/people/": {"admin"},
    "GET /settings/people/{name}/": {"admin"},
    "POST /settings/people/{name}/": {"admin"},
    "POST /settings/people/{name}/reset/": {"admin"},
    "POST /settings/people/{name}/confirm/": {"admin"},
    "GET /settings/sessions/": ROLES,
    "POST /settings/sessions/": ROLES,
    "GET /settings/notifications/": DECIDERS,
    "POST /settings/notifications/": DECIDERS,
    "POST /api/v1/calls": RUNNERS | {"agent"},
    "POST /api/v1/calls/{submitted}/claim": {"agent"},
    "POST /api/v1/calls/{submitted}/result": {"agent"},
    "POST /api/v1/calls/{submitted}/cancel": {"agent"},
    "GET /metrics": READERS,
    "GET /queue/": READERS,
    "GET /halt/": DECIDERS,
    "POST /halt/": DECIDERS,
    "GET /connect/": ROLES,
    "GET /tokens/": ROLES,
    "POST /tokens/": ROLES,
    "POST /tokens/{token}/revoke/": {"admin"},
    "GET /api/v1/runs": ROLES,
    "POST /api/v1/runs": RUNNERS | {"agent"},
    "GET /api/v1/runs/{run}": READERS,
    "GET /api/v1/runs/{run}/steps": READERS,
    "GET /api/v1/runs/{traced}/spans": READERS,
    "GET /api/v1/runs/{traced}/events": READERS,
    "GET /api/v1/runs/{run}/calls": READERS,
    "POST /api/v1/runs/{written}/messages": DECIDERS,
    "POST /api/v1/runs/{run}/cancel": RUNNERS,
    "POST /api/v1/runs/{run}/retry": DECIDERS,
    "POST /api/v1/runs/retry": RUNNERS | {"agent"},
    "GET /api/v1/approvals": ROLES,
    "POST /api/v1/approvals/{request}/decision": DECIDERS,
    "GET /api/v1/calls/{call}": READERS,
    "POST /api/v1/calls/{call}/resolution": DECIDERS,
    "GET /api/v1/audit": AUDITORS,
    "POST /logout/": ROLES,
}
# Well formed, so that only the role can be the reason for a 403 or a 404.
BODIES = {
    "runs": {"agent": "support", "input": ""},
    "help": {"guidance": "Go on."},
    "retry": {"q": "nothing"},
    "suites": {"name": "refunds", "q": ""},
    "experiments": {"trials": 1},
    "calls": {"tool": "echo"},
    "result": {"result": 1},
    "halt": {"scope": "tool:hidden"},
    "new": {"agent": "support"},
    "replay": {"mode": "recorded"},
    "review": {"verdict": "good"},
    "messages": {"input": "More."},
    "decision": {"decision": "approve", "digest": "stale"},
    "decide": {"decision": "approve", "digest": "stale"},
    "resolution": {"outcome": "failed", "reason": "I checked."},
}


def routes_in(patterns, prefix):
    for each in patterns:
        route = prefix + str(each.pattern)
        yield from routes_in(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def test_the_table_names_every_route():
    routes = routes_in(get_resolver().url_patterns, "/")
    listed = {re.sub(r"{\w+}", "*", key.split()[1]) for key in ALLOWED}
    assert {re.sub(r"<.+?>", "*", route) for route in routes} == listed | PUBLIC


def test_every_route_against_every_role(blank_desk):
    # Under a mask, a route fails if it could store masked content.
    blank_desk.declare('[privacy]\nmask = ["email"]')
    desk = blank_desk.declare('[advisers.policy]\nmodel = "main"').start()
    desk.run(call("refund", amount=1)).approve(decision="reject")
    trial = desk.session("admin").submit("/trials/new/", model="main", most=1).headers["Location"]
    run = desk.run(call("refund", amount=1), by="second-operator")
    (request,) = run.pending()
    ((token,),) = desk.sql(
        "SELECT t.id FROM accounts_token t JOIN accounts_user u ON u.id = t.user_id "
        "WHERE username = 'second-operator'"
    )
    ids = {"run": run.id, "request": request["id"], "call": request["call"], "token": token}
    ids["name"] = "finance-approver"  # It plays no role here, as a reset signs it out.
    ids |= {"adviser": "policy", "trial": trial.split("/")[2]}
    sent = desk.session("second-operator").submit("/runs/import/", files={"files": ("a", "{}")})
    ids["upload"] = sent.headers["Location"].split("/")[3]
    ids["suite"] = desk.api("POST", "/suites", BODIES["suites"]).json()["name"]
    ids["experiment"] = desk.api("POST", "/suites/refunds/experiments", {}).json()["id"]
    ((ids["case"],),) = desk.sql("SELECT id FROM experiments_case")
    ids["written"] = desk.run(by="second-operator").id  # A token that writes may not decide.
    ids["replay"] = run.replay("recorded").id
    ids["submitted"] = desk.api("POST", "/calls", {"tool": "wire"}, by="agent").json()["id"]
    traced = spans.post(desk, spans.span(1, session__id="s"), by="second-operator")
    ids |= {"traced": traced.id, "span": f"{1:016x}"}
    desk.session("admin").submit("/searches/new/", name="All", is_shared="yes")
    ((ids["search"],),) = desk.sql("SELECT id FROM searches_savedsearch")
    done = desk.run(call("lookup"))
    ids["done"], ids["executed"] = done.until("completed")["id"], done.calls[0]["id"]

    def attempt(method, path, role):
        body = BODIES.get(path.rstrip("/").rpartition("/")[2], {})
        if path.startswith(("/api/", "/v1/", "/metrics")):
            return desk.api(method, path.removeprefix("/api/v1"), body or None, by=role)
        visitor = desk.session(role) if role else desk.visitor()
        return visitor.get(path) if method == "GET" else visitor.submit(path, **body)

    for route, allowed in ALLOWED.items():
        method, path = route.format(**ids, step=1, tool="refund").split()
        stranger = attempt(method, path, None)
        assert stranger.status_code == 401 or stranger.headers["Location"].startswith("/login/")
        codes = {role: attempt(method, path, role).status_code for role in sorted(ROLES)}
        assert {role for role, code in codes.items() if code not in (403, 404)} == allowed, route
        assert max(codes.values()) < 500
    assert run.script.effects == []


def test_an_agent_sees_only_its_own_and_starts_only_its_agent(desk):
    theirs, own = (desk.run(call("refund", amount=1), by=name) for name in ("operator", "agent"))
    theirs.pending()
    (request,) = own.pending()

    assert {run["started_by"] for run in desk.list("/runs", by="agent")} == {"agent"}
    assert theirs.id not in [each["run"] for each in desk.list("/approvals", by="agent")]
    assert theirs.id not in desk.page("/runs/", by="agent")
    assert desk.decide(request, by="agent").status_code == 403
    assert (
        desk.api("POST", "/runs", {"agent": "other", "input": "x"}, by="agent").status_code == 403
    )


@pytest.mark.parametrize("action", ["approvals/{id}/decide", "runs/{run}/cancel"])
def test_neither_a_link_nor_another_site_changes_anything(desk, action):
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    path, form = (
        f"/{action.format(**request)}/",
        {"decision": "approve", "digest": request["digest"]},
    )

    expected = 302 if path.endswith("/decide/") else 405  # That link only leads to the card.
    assert desk.session("admin").get(path, params=form).status_code == expected
    assert desk.session("admin").post(path, data=form).status_code == 403
    assert desk.session("admin").post(f"/api/v1{run.path}/cancel").status_code == 401
    assert run.pending() == [request]
