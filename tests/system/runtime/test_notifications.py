"""Mail, chat and webhooks, from an outbox that loses nothing."""

import json
import re
import threading
import uuid
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from tests.harness.basics import eventually, free_port, only_on
from tests.harness.outside import Http, call

SECRET = "whsec_c2lnbmluZy1zZWNyZXQtZm9yLXRlc3Rz"


@pytest.fixture
def receiver(outside):
    def make():
        made = SimpleNamespace(path=f"/{uuid.uuid4().hex}", got=[], reply=Http())

        def receive(path, headers, text):
            made.got += [(dict(headers), text)] * (made.reply.status == 200)
            return made.reply

        outside.handlers[made.path], made.url = receive, outside.url + made.path
        return made

    return make


def notify(desk, tables, **variables):
    desk.secrets = variables | {"HOOK": SECRET, "AGENTDESK_URL": desk.url}
    return (
        desk.edit_settings("[server]", f"{tables}\n[server]")
        .edit_settings("lease_s = 30", "lease_s = 1")
        .start()
    )


@only_on("postgres")
def test_signed_webhooks_outlast_a_dead_receiver_and_a_crash(own_desk, receiver):
    backend, stuck = receiver(), receiver()
    backend.reply, stuck.reply = Http("", 503), Http(after=threading.Event())
    hooks = {"backend": backend, "stuck": stuck}
    desk = notify(
        own_desk,
        "".join(
            f'[notify.{n}]\nwebhook = "{r.url}"\nsecret_env = "HOOK"\n' for n, r in hooks.items()
        ),
    )
    run = desk.run(call("refund", amount=1, note="private")).approve()
    run.until("completed")
    eventually(lambda: "It answered HTTP 503." in desk.page("/settings/notifications/"))
    assert "could not be sent" in desk.page("/")

    desk.kill()
    backend.reply = Http()
    desk.start().session("admin").submit("/settings/notifications/")
    eventually(lambda: len({headers["webhook-id"] for headers, _ in backend.got}) == 3)
    events = {e["type"]: e["data"] for e in (Webhook(SECRET).verify(t, h) for h, t in backend.got)}
    assert set(events) == {"request.waiting", "run.waiting", "run.ended"}
    assert (events["run.ended"]["status"], events["request.waiting"]["tool"]) == (
        "completed",
        "refund",
    )
    assert "private" not in str(events)


@only_on("sqlite")
def test_mail_goes_to_whom_it_concerns_and_its_link_only_opens_the_request(own_desk, receiver):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    server, chat = Controller(mails := Mailbox(), "127.0.0.1", free_port()), receiver()
    server.start()
    own_desk.callback(server.stop)
    desk = notify(
        own_desk,
        '[notify.mail]\nurl_env = "MAIL"\ngroups = ["finance"]\n'
        '[notify.chat]\nurl_env = "CHAT"\nrisks = ["L2"]',
        MAIL=f"mailto://127.0.0.1:{server.port}?from=desk@example.com&to=finance@example.com",
        CHAT=chat.url.replace("http", "json"),
    )
    run = desk.run(
        [
            call("refund", amount=1),
            call("ticket", cost=900),
            call("refund", amount=2, method="voucher"),
        ]
    )
    waiting = run.pending()
    eventually(lambda: mails and chat.got)
    assert ["ticket" in text for _, text in chat.got] == [True]
    (mail,) = mails
    assert "L3 call to refund" in mail["Subject"]
    (link,) = re.findall(r"http\S+", mail.get_body(["plain"]).get_content())

    visitor = desk.visitor()
    asked = visitor.get(link, follow_redirects=True)
    back = visitor.sign_in("finance-approver", next=asked.url.params["next"])
    assert back.headers["Location"] == f"/approvals/{waiting[2]['id']}/"
    assert (visitor.get(link).status_code, run.pending()) == (200, waiting)


@only_on("sqlite")
def test_a_flood_becomes_a_digest(own_desk, receiver):
    chat = receiver()
    desk = notify(
        own_desk, '[notify.chat]\nurl_env = "CHAT"', CHAT=chat.url.replace("http", "json")
    )
    desk.run([call("refund", amount=n) for n in range(40)]).pending()
    ((_, text),) = eventually(lambda: chat.got)
    assert "40 things need attention" in json.loads(text)["title"]
    eventually(lambda: desk.sql("SELECT count(sent_at) FROM runtime_notice") == [(40,)])
