"""Adding and removing passkeys, signing in with one, and a desk that requires that."""

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from agentdesk.accounts.models import Passkey, User
from agentdesk.runtime import senders
from agentdesk.runtime.models import Notice
from tests.harness.accounts import PASSWORD
from tests.harness.auditor import Auditor
from tests.harness.manual import Guide
from tests.harness.outside import call
from tests.harness.passkeys import PAGE, Authenticator, Person, Prompt
from traces.models import AuditRecord


def logged(action):
    return [each.fields for each in AuditRecord.objects.filter(action=action).order_by("-seq")]


def require_passkeys(desk):
    desk.apply("[server]", "[server]\nrequire_passkeys = true")


def test_a_passkey_signs_its_owner_in_once_for_each_answer(desk):
    key = Person(desk, "viewer").enrolled().key
    later = Person(desk, "viewer", key)
    prompt = later.prompt("/login/", with_passkey="", next="/runs/", password="typed by mistake")
    assert "password" not in prompt.fields

    assert prompt.signed_by(key).send().headers["Location"] == "/runs/"
    assert later.visitor.get("/runs/").status_code == 200
    assert logged("user.signed_in")[0]["through"] == "passkey"

    other = Person(desk, "viewer").visitor
    assert "already been used" in other.submit("/login/", **prompt.fields).text
    assert other.get("/runs/").status_code == 302
    assert logged("user.sign_in_failed")


def test_a_session_outlasts_a_check_that_strengthens_the_passwords_hash(desk, monkeypatch):
    person = Person(desk, "viewer").with_password()
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 2)
    mistyped = {"current": PASSWORD, "new": "one long password", "again": "another"}
    assert person.visitor.submit("/settings/password/", **mistyped).status_code == 422
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 3)
    assert person.do(PAGE, password=PASSWORD).headers["Location"] == PAGE
    assert "The passkey is added" in person.visitor.get(PAGE).text
    assert "$3$" in User.objects.get(username="viewer").password


def test_bad_answers_sign_nobody_in(desk):
    person = Person(desk, "viewer")
    person.key.count = 5
    key = person.enrolled().key

    def attempt(authenticator=key, wait_s=0, **changes):
        stranger = Person(desk, "viewer")
        prompt = stranger.prompt("/login/", with_passkey="").signed_by(authenticator)
        desk.pass_time(wait_s)
        response = prompt.send(**changes)
        assert response.status_code in (403, 409, 422)
        assert stranger.visitor.get("/").status_code == 302
        return response.text

    assert "sign count" in attempt()
    key.count = 6
    assert "does not belong" in attempt(Authenticator())
    assert "5 minutes ago" in attempt(wait_s=301)
    assert "something else" in attempt(nonce="\0")
    for junk in ("", "[]", "{}", '{"id": 1, "response": {}}', '"\\ud800"', "x" * 20_000):
        assert "The browser" in attempt(credential=junk)
    key.verifies = False
    assert "not verified" in attempt()
    key.verifies, key.origin = True, "http://localhost:9000"
    assert "origin" in attempt()
    key.origin = "http://localhost:8000"
    desk.command("user", "change", "viewer", "--disable")
    assert "enabled account" in attempt()


def test_adding_takes_the_password_and_later_a_passkey(desk):
    person = Person(desk, "approver").with_password()
    assert "not your current password" in person.visitor.submit(PAGE, password="wrong").text
    kept = person.prompt(PAGE, password=PASSWORD)
    assert person.do(PAGE, password=PASSWORD, label="<b>Laptop").status_code == 302
    assert "&lt;b&gt;Laptop" in person.visitor.get(PAGE).text

    second = Authenticator()
    assert kept.signed_by(second).send().status_code == 409  # The password no longer suffices.
    proof = person.prompt(PAGE, password=PASSWORD)
    assert "user" not in proof.options
    assert proof.signed_by(second).send().status_code == 403
    as_new = second.answer(proof.options | {"user": {}})
    assert proof.send(is_new="", credential=as_new).status_code == 409

    creation = Prompt(person.visitor, proof.signed_by(person.key).send())
    assert creation.signed_by(second).send().status_code == 302
    assert len(logged("passkey.added")) == Passkey.objects.count() == 2


def test_removing_takes_a_passkey_and_ends_other_sessions(desk):
    person, elsewhere = Person(desk, "approver").enrolled(), Person(desk, "approver")
    removed = Passkey.objects.get().id
    assert elsewhere.with_password().do(PAGE, remove=removed).status_code == 403

    assert person.do(PAGE, remove=removed).status_code == 302
    assert [each.visitor.get("/").status_code for each in (person, elsewhere)] == [200, 302]
    assert person.do("/login/", with_passkey="").status_code == 403
    assert logged("passkey.removed")[0]["passkeys"] == [removed]


@pytest.mark.parametrize("privacy", ["", '[privacy]\nmask = ["card"]'], ids=["plain", "masked"])
def test_changes_notify_and_an_admins_reset_counts_as_a_reset(blank_desk, privacy):
    tables = f'[notify.security]\nurl_env = "MODEL_CREDENTIAL"\n{privacy}'
    desk = blank_desk.declare(tables).start()
    person, admin = Person(desk, "approver").enrolled(), Person(desk, "admin").enrolled()
    first = Passkey.objects.get(user__username="approver").id

    assert "Reset passkeys" in admin.visitor.get("/settings/people/approver/").text
    assert admin.visitor.submit("/settings/people/admin/reset-passkeys/").status_code == 403
    assert admin.visitor.submit("/settings/people/approver/reset-passkeys/").status_code == 302
    assert person.visitor.get("/").status_code == 302
    assert User.objects.get(username="approver").sponsors == ["admin"]
    told = [senders.sentence(each) for each in Notice.objects.order_by("created_at")]
    assert told[0] == f"The passkey {first} was added to the account approver"
    assert told[2] == "The passkeys of the account approver were reset by admin"
    assert told[2] in admin.visitor.get("/settings/notifications/").text


def test_a_desk_that_requires_passkeys(desk):
    newcomer, key = Person(desk, "approver").with_password(), Person(desk, "admin").enrolled().key
    by_password = Person(desk, "admin", key).with_password()
    (request,) = desk.run(call("refund", amount=1)).pending()
    require_passkeys(desk)

    decision = {"decision": "approve", "digest": request["digest"]}
    for visitor in (newcomer.visitor, by_password.visitor):
        assert visitor.get("/runs/").headers["Location"] == f"{PAGE}?next=/runs/"
        for path in ("/tokens/", f"/approvals/{request['id']}/decide/"):
            assert visitor.submit(path, **decision).headers["Location"].startswith(PAGE)
    assert desk.session("operator").get("/runs/").status_code == 200
    assert "tokens cannot approve" in desk.decide(request).text
    assert desk.decide(request, "reject").status_code == 200

    assert newcomer.do(f"{PAGE}?next=/runs/", password=PASSWORD).headers["Location"] == "/runs/"
    assert by_password.prompt(PAGE, confirm="").signed_by(newcomer.key).send().status_code == 403
    assert by_password.do(f"{PAGE}?next=//elsewhere", confirm="").headers["Location"] == PAGE
    assert [each.visitor.get("/").status_code for each in (newcomer, by_password)] == [200, 200]

    assert "now has no passkey" in desk.command("user", "reset-passkeys", "admin").stdout
    assert by_password.visitor.get("/").headers["Location"].startswith("/login/")
    assert Person(desk, "admin").enrolled().visitor.get("/").status_code == 200


def test_such_a_desk_suspends_the_tokens_that_an_approvers_password_made(desk):
    tokens = {
        name: Person(desk, name).with_password().visitor.make_token()
        for name in ("approver", "operator")
    }
    tokens["by passkey"] = (person := Person(desk, "approver").enrolled()).visitor.make_token()
    tokens["by command"] = desk.tokens["approver"]

    def refused():
        return [k for k, v in tokens.items() if desk.api("GET", "/runs", by=v).status_code == 401]

    assert refused() == []
    require_passkeys(desk)
    assert refused() == ["approver"]
    assert "made without a passkey" in desk.api("POST", "/runs", {}, by=tokens["approver"]).text
    assert person.visitor.get("/tokens/").text.count("made without a passkey") == 1
    assert desk.command("token", "list", "approver").stdout.count("suspended") == 1
    desk.command("user", "change", "operator", "--role", "approver")
    assert refused() == ["approver", "operator"]


def test_single_sign_on_is_never_replaced_by_a_passkey(desk):
    person = Person(desk, "approver").with_password()
    User.objects.filter(username="approver").update(subject="0" * 64)
    desk.pass_time(301)
    assert "sign in again" in person.visitor.submit(PAGE).text

    assert person.with_password().do(PAGE).status_code == 302
    response = Person(desk, "approver", person.key).do("/login/", with_passkey="")
    assert (response.status_code, "uses single sign-on" in response.text) == (403, True)


@pytest.mark.parametrize(
    ("public", "said"),
    [
        ("", "127.0.0.1 is an IP address. Open the desk at http://localhost:8000."),
        ("http://desk.example.com", "Passkeys need HTTPS"),
        ("https://desk.example.com", "work only at https://desk.example.com"),
    ],
)
def test_an_address_at_which_passkeys_cannot_work_is_explained(desk, settings, public, said):
    settings.PUBLIC_URL = public
    visitor = desk.session("viewer")
    visitor.headers["Origin"] = desk.url
    assert said in visitor.get(PAGE).text
    assert said in visitor.submit("/login/", with_passkey="").text


def test_the_guide(desk):
    person, guide = Person(desk, "approver").enrolled(), Guide(desk, "passkeys.md")
    guide.follow(until="Verifying a signed approval")
    run = desk.run(call("refund", amount=500))
    person.approve(*run.pending())
    run.completes()
    path = f"/audit/receipts/{run.id}/{run.calls[0]['id']}/"
    (desk.home / "receipt.jsonl").write_text(Auditor(desk).session.submit(path).text)
    guide.follow()
