"""Signing in, and tokens."""

import re
from datetime import timedelta

from agentdesk.runtime import access_log
from traces.models import AuditRecord


def test_sign_in_is_throttled_and_on_record(desk):
    visitor = desk.visitor()
    codes = [visitor.sign_in("viewer", "a wrong guess").status_code for _ in range(5)]
    assert codes == [200] * 4 + [429]
    assert visitor.sign_in("viewer").status_code == 429
    assert visitor.sign_in("my password\0").status_code == 200
    assert visitor.sign_in("approver").status_code == 302

    said = [record["summary"] for record in desk.list("/audit")]
    assert said[:2] == [
        "approver signed in from 127.0.0.1",
        "anonymous failed to sign in as an unknown account from 127.0.0.1",
    ]
    assert said.count("anonymous failed to sign in as viewer from 127.0.0.1") == 6


def test_strangers_cannot_flood_the_log_by_failing_to_sign_in(desk, monkeypatch):
    monkeypatch.setattr(access_log, "RECORDED_SINGLY", 2)
    monkeypatch.setattr(access_log, "PERIOD", timedelta(days=100_000))  # No period ends midway.
    visitor = desk.visitor()
    for _ in range(3):
        visitor.sign_in("viewer", "a wrong guess")
        visitor.submit("/login/", with_passkey="", credential="{}")
    assert len(desk.list("/audit", action="user.sign_in_failed")) == 2

    monkeypatch.setattr(access_log, "PERIOD", timedelta(minutes=10))
    access_log.close_periods()
    rest = AuditRecord.objects.get(action="access.refused_more").fields
    assert (rest["actor"]["name"], rest["number"]) == ("anonymous", 4)
    assert rest["which"][0].endswith("from 127.0.0.1 as viewer")
    assert desk.list("/audit")[0]["summary"] == "anonymous made further sign-ins that failed: 4"


def test_signing_in_leads_back_to_the_link_but_never_off_the_desk(desk):
    for target, landing in [("/runs/?q=refund", None), ("https://elsewhere.test/", "/")]:
        visitor = desk.visitor()
        answer = visitor.sign_in("viewer", next=target)
        assert answer.headers["Location"] == (landing or target)


def test_a_poll_from_an_ended_session_goes_to_the_sign_in_page(desk):
    headers = {"HX-Request": "true", "HX-Current-URL": f"{desk.url}/runs/"}
    answer = desk.visitor().get("/approvals/count/", headers=headers)
    assert (answer.headers["HX-Redirect"], answer.text) == ("/login/?next=/runs/", "")


def test_pages_allow_no_inline_or_foreign_code(desk):
    headers = desk.session("viewer").get("/").headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert "no-store" in headers["Cache-Control"]
    assert desk.http.get("/login/", headers={"Host": "elsewhere.test"}).status_code == 400


def test_a_token_is_shown_once_stored_as_a_hash_and_revoked(desk):
    viewer = desk.session("viewer")
    page = viewer.get(viewer.submit("/tokens/", label="reports").headers["Location"]).text
    secret, token = re.search(r"adk_[\w-]+", page)[0], re.search(r"tok_\w+", page)[0]

    assert desk.api("GET", "/runs", by=secret).status_code == 200
    assert secret not in desk.page("/tokens/", by="viewer")
    assert secret not in str(desk.sql("SELECT * FROM accounts_token") + desk.list("/audit"))
    assert viewer.submit("/tokens/", user="admin").status_code == 403
    assert desk.session("admin").submit("/tokens/", user="approver").status_code == 403
    viewer.submit(f"/tokens/{token}/revoke/")
    assert desk.api("GET", "/runs", by=secret).status_code == 401
