"""A newcomer's first commands, in an empty folder."""

import stat

import pytest

from tests.harness.basics import free_port
from tests.harness.desk import Desk, command
from tests.harness.driver import Run


def test_from_init_to_an_approved_refund(tmp_path):
    with Desk(tmp_path) as desk:
        assert "agentdesk init" in desk.command("serve", "--port", 0).stderr
        assert "agentdesk serve" in desk.command("init").stdout
        assert "already exists" in desk.command("init").stderr
        assert "refund        L3" in desk.command("check").stdout

        desk.start()
        assert "agentdesk user add" in desk.output
        assert "agentdesk user add" in desk.http.get("/login/").text
        for name in ("admin", "approver"):
            desk.command("user", "add", name, "--role", name)
            desk.tokens[name] = desk.command("token", "create", name).stdout.removesuffix("\n")
        body = {"agent": "support", "input": "Refund 25 dollars for order A123."}
        run = Run(desk, desk.api("POST", "/runs", body).json()["id"])

        answer = run.approve().until("completed")["answer"]
        assert answer == "I refunded 25.00 dollars for order A123."
        assert (tmp_path / "refunds.log").read_text() == "A123 25.00\n"
        assert stat.S_IMODE((tmp_path / ".agentdesk").stat().st_mode) == 0o700
        assert desk.visitor().sign_in("admin", "").status_code == 200  # it has no password
        assert "REDIS_URL" in desk.command("worker").stderr
        assert "already being served" in desk.command("serve", "--port", 0).stderr


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://x", "postgresql://"),
        ("postgresql://u:hush@127.0.0.1:{}/d", "Cannot open the database: connection failed"),
    ],
)
def test_a_bad_database_address_is_named_without_its_password(tmp_path, url, words):
    refused = command(tmp_path, "audit", "verify", DATABASE_URL=url.format(free_port()))
    assert words in refused.stderr
    assert "hush" not in refused.stderr
    assert "Traceback" not in refused.stderr
