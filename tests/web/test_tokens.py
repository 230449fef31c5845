"""Who gets to see a token's secret, and what becomes of a token that an admin has seen."""

import re
from importlib import import_module
from itertools import product

import pytest
from django.apps import apps

from agentdesk.accounts.models import Token, User
from tests.harness.real_forms import open_form


def status(desk, secret):
    return desk.api("GET", "/runs", by=secret).status_code


def test_a_reload_neither_shows_the_secret_again_nor_makes_another(desk):
    viewer = desk.session("viewer")
    landing = open_form(viewer, "/tokens/").send().headers["Location"]
    (secret,) = re.findall(r"adk_[\w-]+", viewer.get(landing).text)

    reloaded = viewer.get(landing).text

    assert ("adk_" in reloaded, "cannot be shown again" in reloaded) == (False, True)
    assert Token.objects.filter(user__username="viewer").count() == 2  # with the harness's own
    assert secret not in str(list(viewer.cookies.values()))


def test_the_next_person_at_that_browser_is_not_shown_the_secret(desk):
    browser = desk.visitor()
    browser.sign_in("viewer")
    landing = browser.submit("/tokens/").headers["Location"]
    browser.sign_in("admin")

    assert "adk_" not in browser.get(landing).text


@pytest.mark.parametrize("role", ["operator", "approver", "admin"])
@pytest.mark.parametrize("way", ["page", "command"])
def test_a_token_that_an_admin_made_ends_when_its_owner_may_approve(desk, way, role):
    theirs, own = (
        desk.session("admin").make_token(user="viewer"),
        desk.session("viewer").make_token(),
    )
    desk.command("user", "change", "viewer", "--role", "auditor")
    assert status(desk, theirs) == 200

    if way == "page":
        open_form(desk.session("admin"), "/settings/people/viewer/").send(role=role)
    else:
        desk.command("user", "change", "viewer", "--role", role)

    assert "an admin made it for viewer" in desk.api("GET", "/runs", by=theirs).text
    assert [status(desk, secret) for secret in (theirs, own, "viewer")] == [401, 200, 200]
    assert len(desk.list("/audit", action="token.revoked")) == 1
    assert "must make their own tokens" in desk.page("/tokens/", by="viewer")
    desk.command("user", "change", "viewer", "--role", "viewer")
    assert status(desk, theirs) == 401


def test_the_audit_log_tells_who_made_a_token_from_before_the_upgrade(desk):
    admin = desk.session("admin")
    theirs, own = admin.make_token(user="viewer"), desk.session("viewer").make_token()
    of_program, of_admin = admin.make_token(user="agent"), admin.make_token()
    Token.objects.update(made_by=None)
    User.objects.filter(username="viewer").update(role="approver")

    migration = import_module("agentdesk.accounts.migrations.0003_makers_of_earlier_tokens")
    migration.read_makers_from_the_log(apps, None)

    secrets = (theirs, own, "viewer", of_program, of_admin)
    assert [status(desk, secret) for secret in secrets] == [401, 200, 200, 200, 200]
    desk.command("user", "change", "viewer", "--role", "viewer")
    desk.command("user", "change", "agent", "--role", "approver")
    assert (status(desk, theirs), status(desk, of_program)) == (401, 401)


def test_the_audit_log_tells_which_earlier_tokens_were_made_by_command(desk):
    on_the_page = desk.session("approver").make_token()
    Token.objects.update(made_without_passkey=False)

    migration = import_module("agentdesk.accounts.migrations.0006_tokens_made_without_a_passkey")
    migration.spare_tokens_made_by_command(apps, None)

    desk.apply("[server]", "[server]\nrequire_passkeys = true")
    assert (status(desk, on_the_page), status(desk, "approver")) == (401, 200)


def test_a_token_expires_and_is_listed_and_revoked_by_command(desk):
    brief = desk.session("operator").make_token(days=1, label="brief")
    lasting = desk.command("token", "create", "operator", "--label", "lasting").stdout.strip()
    assert desk.api("GET", "/runs", by=brief).status_code == 200

    refused = desk.pass_time(days=1).api("GET", "/runs", by=brief)
    assert refused.status_code == 401 and "expired on" in refused.text
    *_, first, second = desk.command("token", "list", "operator").stdout.splitlines()
    assert "expired" in first and "never" not in first
    assert second.split()[1:] == ["operator", "active", "full", "never", "never", "lasting"]
    desk.command("token", "revoke", second.split()[0])
    assert desk.api("GET", "/runs", by=lasting).status_code == 401
    assert desk.command("token", "revoke", "tok_none").returncode != 0
    for days in ("0", "9" * 30, "soon"):
        assert desk.session("operator").submit("/tokens/", days=days).status_code == 422


def test_a_token_for_reading_is_refused_on_every_route_that_writes(desk):
    reading = desk.session("admin").make_token(read_only="on")
    agents = desk.command("token", "create", "agent", "--read-only").stdout.strip()
    routes = desk.get("/openapi.json")["paths"]
    writing = [(method, path) for path in routes for method in routes[path] if method != "get"]
    writing += [("post", path) for path in ("/v1/traces", "/v1/logs", "/mcp")]

    for secret, (method, path) in product((reading, agents), writing):
        headers = {"Authorization": f"Bearer {secret}"}
        answer = desk.http.request(method, re.sub("{.*?}", "x", path), headers=headers, json={})
        assert answer.status_code == 403 and "limited to reading" in answer.text, path
    assert len(writing) > 15
    for path in ("/runs", "/audit", "/metrics"):
        assert desk.api("GET", path, by=reading).status_code == 200
