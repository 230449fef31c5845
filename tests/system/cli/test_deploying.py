"""What docs/deploying.md says, with nginx in front."""

import json
import ssl
import subprocess
import sys
import threading

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.basics import ROOT, eventually, free_port, listening, program
from tests.harness.desk import environment
from tests.harness.driver import Visitor
from tests.harness.outside import Http, call, completion

CLAIM = {"X-Forwarded-For": "203.0.113.9"}
NGINX = "daemon off; pid pid; events {{}} http {{ access_log off; {paths} {server} }}"


def test_behind_a_proxy_with_tls(open_desk):
    with open_desk("postgres") as desk:
        port, home = free_port(), desk.home
        assert "not an https address" in desk.command("check", "--deploy").stderr
        for arguments in (
            "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem "
            "-subj /CN=localhost -addext subjectAltName=DNS:localhost",
            "genpkey -algorithm ed25519 -out signing_key.pem",
        ):
            subprocess.run(
                [program("openssl"), *arguments.split()], cwd=home, check=True, capture_output=True
            )
        desk.variables |= {
            "AGENTDESK_URL": f"https://localhost:{port}",
            "AGENTDESK_SECRET_KEY": "0123456789abcdef" * 5,
            "AGENTDESK_SIGNING_KEY_FILE": str(home / "signing_key.pem"),
            "AGENTDESK_LOG": "json",
        }
        assert "is fit for production" in desk.command("check", "--deploy").stdout

        server = (ROOT / "examples/deploy/nginx.conf").read_text()
        for old, new in {
            "443": f"127.0.0.1:{port}",
            "/etc/tls": str(home),
            "web:8000": f"127.0.0.1:{desk.port}",
        }.items():
            server = server.replace(old, new)
        paths = "".join(
            f"{kind}_temp_path temp;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (home / "nginx.conf").write_text(NGINX.format(paths=paths, server=server))
        nginx = [
            program("nginx", folders=["/usr/sbin"]),
            "-p",
            home,
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ]
        desk.callback(desk.enter_context(subprocess.Popen(nginx)).terminate)
        eventually(lambda: listening(port))
        assert desk.start().http.get("/login/").status_code == 301

        trust = ssl.create_default_context(cafile=home / "cert.pem")
        url = desk.variables["AGENTDESK_URL"]
        desk.http = desk.enter_context(Visitor(base_url=url, verify=trust, headers={"Origin": url}))
        signed_in = desk.http.sign_in("approver")
        assert (
            "Secure" in signed_in.headers["Set-Cookie"]
            and signed_in.headers["Strict-Transport-Security"]
        )
        elsewhere = httpx2.HTTPTransport(verify=trust, local_address="127.0.0.2")
        with Visitor(base_url=url, transport=elsewhere, headers={"Origin": url} | CLAIM) as visitor:
            visitor.sign_in("viewer")
        assert last_sign_in(desk) == "viewer signed in from 127.0.0.2"
        run = desk.run(call("refund", amount=1))
        (request,) = run.pending()
        assert (
            figures(desk)["agentdesk_open_calls", "pending"]
            == figures(desk)["agentdesk_workers",]
            == 1
        )
        desk.http.submit(
            f"/approvals/{request['id']}/decide/", decision="approve", digest=request["digest"]
        )
        run.until("completed")
        logged = [json.loads(line) for line in desk.output.splitlines() if line.startswith("{")]
        assert "call.started" in [line["message"] for line in logged if line.get("run") == run.id]

        desk.worker.terminate()
        assert desk.worker.wait() == 0
        unready = desk.http.get("/healthz")
        assert (unready.status_code, unready.json()["workers"], unready.json()["broker"]) == (
            503,
            False,
            True,
        )
        assert desk.http.get("/healthz?web").status_code == 200


def test_without_a_proxy_a_client_cannot_choose_its_address(shared_desks):
    visitor = (desk := shared_desks("sqlite")).visitor()
    visitor.headers.update(CLAIM)
    visitor.sign_in("viewer")

    assert last_sign_in(desk) == "viewer signed in from 127.0.0.1"


def last_sign_in(desk):
    return desk.list("/audit", action="user.signed_in")[0]["summary"]


def figures(desk):
    families = text_string_to_metric_families(desk.api("GET", "/metrics", by="viewer").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_an_option_in_the_database_address_changes_that_option_alone(open_desk):
    program = (
        "from agentdesk.cli import startup; startup.load_django();"
        "from django.db import connection;"
        "print(*connection.cursor().execute('SHOW random_page_cost').fetchone(),"
        "*connection.cursor().execute('SHOW idle_in_transaction_session_timeout').fetchone())"
    )
    with open_desk("postgres") as desk:
        desk.variables["DATABASE_URL"] += "?options=-c%20random_page_cost%3D3"
        variables = environment(desk.home, **desk.variables)
        assert subprocess.check_output([sys.executable, "-c", program], env=variables) == b"3 15s\n"


def test_a_backlog_of_slow_models_holds_up_no_call_and_no_expiry(own_desk):
    desk, release = own_desk.start(), threading.Event()
    approved, expiring = (desk.run(call("refund", amount=1)) for _ in "ab")
    (request,), _ = approved.pending(), expiring.pending()
    slow = [desk.run(Http(completion("Slow."), after=release)) for _ in range(110)]
    eventually(lambda: sum(bool(run.script.requests) for run in slow) == 32)

    desk.decide(request)
    desk.sql("UPDATE approvals_request SET expires_at = created_at WHERE status = 'pending'")
    eventually(lambda: (approved.statuses, expiring.statuses) == (["succeeded"], ["expired"]))
    release.set()
    eventually(lambda: len(desk.search("status:completed")) == 112)
