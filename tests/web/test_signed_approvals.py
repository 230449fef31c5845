"""Under a rule with `passkey = true`: every way to an approval, and the evidence that is left."""

import json
from types import SimpleNamespace

import pytest

from agentdesk.accounts.models import Passkey
from tests.harness.auditor import Auditor
from tests.harness.cards import open_card
from tests.harness.outside import call
from tests.harness.passkeys import PAGE, Authenticator, Person, Prompt
from traces.audit import chain, exports, signing
from traces.audit.assertions import Assertion

RULE = '[[rules]]\nname = "signed"\ntools = ["refund", "ticket"]\npasskey = true\n'


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(RULE + 'when = "args.amount > 100"').start()


@pytest.fixture
def approver(desk):
    return Person(desk, "approver").enrolled()


def test_only_a_fresh_signature_over_this_request_approves_it(desk, approver):
    run = desk.run(call("refund", amount=500))
    (request,), (other,) = run.pending(), desk.run(call("refund", amount=500)).pending()
    assert "signed with a passkey" in open_card(desk, run).text
    assert "To approve, you sign with your passkey." in open_card(desk, run).text
    assert "you have none yet. Add a passkey" in open_card(desk, run, "admin").text
    assert "passkey signs" in desk.decide(request).text
    path, fields = f"/approvals/{request['id']}/decide/", {"digest": request["digest"]}
    keyless = Person(desk, "admin").with_password().visitor
    assert "you have none" in keyless.submit(path, decision="approve", **fields).text

    prompt = approver.asked_to_approve(request)
    for wrong in (approver.asked_to_approve(other), approver.prompt("/login/", with_passkey="")):
        answer = wrong.signed_by(approver.key).fields
        assert prompt.send(credential=answer["credential"]).status_code == 403
        assert (
            prompt.send(credential=answer["credential"], nonce=answer["nonce"]).status_code == 409
        )
    assert prompt.signed_by(Person(desk, "admin").enrolled().key).send().status_code == 403
    assert run.pending() == [request]

    assert prompt.signed_by(approver.key).send().status_code == 302
    run.completes()
    assert run.statuses == ["succeeded"]
    assert desk.decide(other, "reject").status_code == 200


@pytest.mark.parametrize(("proposed", "edited"), [(500, 600), (500, 50), (50, 500)])
def test_an_edit_is_signed_as_edited(desk, approver, proposed, edited):
    run = desk.run(call("refund", amount=proposed))
    (request,) = run.pending()
    assert desk.decide(request, arguments={"amount": edited}).status_code == 403
    card = open_card(desk, run).type(amount=str(edited))
    posted = approver.visitor.submit(card.action, **card.values, decision="edit")
    prompt = Prompt(approver.visitor, posted).signed_by(approver.key)
    assert prompt.send(**{card.input_of("amount"): "700"}).status_code == 409
    assert run.pending() == [request]

    assert prompt.send().status_code == 302
    run.completes()
    assert run.calls[0]["arguments"]["amount"] == edited
    assert "Signed by approver" in Auditor(desk).receipt(run)[2]


def test_nothing_else_confirms_an_l2_call(desk, approver):
    desk.declare('[[rules]]\nname = "easy"\ntools = ["ticket"]\nauto_confirm = true')
    desk.apply("max_steps = 8", "max_steps = 8\nuser_confirms = true")
    body = {"agent": "support", "user": "customer", "tool": "ticket", "arguments": {"amount": 500}}
    assert desk.api("POST", "/calls", body, by="agent").json()["status"] == "pending"
    (request,) = desk.list("/approvals", status="pending")

    assert desk.decide(request, by="agent").status_code == 403
    assert request["id"] not in approver.visitor.get("/approvals/confirm/").text
    chosen = f"{request['id']}:{request['digest']}"
    assert "passkey signs" in approver.visitor.submit("/approvals/confirm/", chosen=chosen).text
    grant = {"decision": "grant", "digest": request["digest"], "uses": 1, "minutes": 1}
    assert (
        approver.visitor.submit(f"/approvals/{request['id']}/decide/", **grant).status_code == 409
    )
    assert desk.list("/approvals", status="pending") == [request]


def test_a_rule_added_after_the_approval_asks_again(desk, approver):
    run = desk.run(call("refund", amount=50)).approve()
    desk.apply(RULE + "when", RULE + "# when")
    desk.work()
    assert run.script.effects == []
    approver.approve(*run.pending())
    run.completes()
    assert "Signed by approver" in Auditor(desk).receipt(run)[2]


def test_the_demand_for_a_passkey_is_no_second_quorum_on_the_card(desk, approver):
    (request,) = desk.run(call("refund", amount=2000)).pending()
    approver.approve(request)
    assert "It has 1 of 2 approvals," in desk.page(f"/approvals/{request['id']}/")


def test_removing_a_passkey_voids_its_open_approvals(desk, approver):
    desk.apply("passkey = true", "passkey = true\napprovals = 2")
    run = desk.run(call("refund", amount=500))
    approver.approve(*run.pending())
    approver.do(PAGE, remove=Passkey.objects.get().id)
    Person(desk, "admin").enrolled().approve(*run.pending())
    Person(desk, "approver").enrolled().approve(*run.pending())
    run.completes()
    printed = Auditor(desk).receipt(run)[2]
    assert printed.count("Signed by") == 2 and "Passkeys signed 2 approvals" in printed
    assert "Exceptions" not in Auditor(desk).read("/audit/reconciliation/")


def test_an_approval_that_the_desk_made_up_fails_its_own_verification(desk, approver, monkeypatch):
    run, desk.may_be_broken = desk.run(call("refund", amount=500)), True
    with monkeypatch.context() as patch:
        patch.setattr(Assertion, "check", lambda *_: 0)
        prompt = approver.asked_to_approve(*run.pending())
        approver.key.key = Authenticator().key
        prompt.signed_by(approver.key).send()
    run.completes()
    assert "does not hold" in desk.command("audit", "verify").stdout
    receipt = desk.session("auditor").get(f"/audit/receipts/{run.id}/{run.calls[0]['id']}/")
    assert "No receipt can be given" in receipt.text
    page = Auditor(desk).read("/audit/reconciliation/")
    assert "Exceptions" in page and "does not hold" in page


def signed_again(lines):
    """The file as someone who holds the desk's signing key can rewrite it."""
    last = lines[-1]
    head = SimpleNamespace(seq=last["seq"], hash=last["hash"])
    chunks = [json.dumps(line, separators=(",", ":")) + "\n" for line in lines[:-1]]
    return "".join(signing.signed(chunks, exports.own_key(), last["signed"], head))


def record(lines, action):
    return next(line for line in lines if line.get("action") == action)


def test_the_database_and_the_signing_key_forge_no_approval(desk, approver):
    runs, auditor = [desk.run(call("refund", amount=n)) for n in (500, 600)], Auditor(desk)
    for run in runs:
        approver.approve(*run.pending())
        run.completes()
    page, summary, printed = auditor.receipt(runs[0])
    passkey = Passkey.objects.get().id
    assert summary["decisions"][0]["passkey"]["id"] == passkey
    assert f"Signed with the passkey {passkey}" in page
    assert f"Signed by approver with {passkey}" in printed
    for file in (auditor.download("evidence.jsonl"), desk.command("audit", "export").stdout):
        assert "Passkeys signed 2 approvals" in auditor.verify(file).stdout

    def receipt_of(run):
        signed = auditor.session.submit(f"/audit/receipts/{run.id}/{run.calls[0]['id']}/").text
        return [json.loads(line) for line in signed.splitlines()]

    def refusal(change):
        change(lines := receipt_of(runs[0]))
        verified = auditor.verify(signed_again(lines))
        return verified.stdout if verified.returncode else ""

    def strip(lines, demands=False):
        del (
            record(lines, "call.approved")["passkey"],
            lines[0]["receipt"]["decisions"][0]["passkey"],
        )
        for action in ("call.held", "call.started") if demands else ():
            del record(lines, action)["quorums"][0]["passkey"]

    def reseal(lines, action, field, old, new):
        sealing = record(lines, action)
        for line in lines:
            if (line.get("opens"), line.get("field")) == (sealing["seq"], field):
                line["text"] = line["text"].replace(old, new)
                sealing[field] = chain.seal_with(bytes.fromhex(line["key"]), line["text"])

    def change_digest(lines):
        reseal(lines, "call.held", "digest", ":500", ":5000")
        for action in ("call.approved", "call.started"):
            record(lines, action)["digest"] = record(lines, "call.held")["digest"]

    def hide_digest(lines):
        lines.remove(next(line for line in lines if line.get("field") == "digest"))

    def changing(action, **fields):
        return lambda lines: record(lines, action).update(fields)

    def add_approver(lines):
        del record(lines, "call.started")["quorums"][0]["passkey"]
        record(lines, "call.started")["approvers"].append("admin")
        lines[0]["receipt"]["approved_by"].append("admin")

    def add_decision(lines):
        (signed,) = decisions = lines[0]["receipt"]["decisions"]
        decisions.append({key: signed[key] for key in ("action", "digest")})
        decisions[1]["actor"] = {"name": "admin"}

    moved = record(receipt_of(runs[1]), "call.approved")["passkey"]
    assert refusal(lambda lines: None) == ""
    for change, said in [
        (changing("call.approved", passkey=moved), "does not hold"),
        (change_digest, "does not hold"),
        (strip, "lacks its signature"),
        (lambda lines: strip(lines, demands=True), "says that a passkey was needed"),
        (lambda lines: reseal(lines, "call.started", "arguments", "500", "5000"), "not what"),
        (lambda lines: lines[0]["receipt"].update(arguments={"amount": 5000}), "not what"),
        (lambda lines: lines[0]["receipt"].update(tool="wire"), "tool or digest"),
        (hide_digest, "leaves out what was signed"),
        (changing("call.started", tool="wire"), "without the signatures"),
        (changing("call.started", approvers=["approver", "admin"]), "without the signatures"),
        (add_approver, "without the signatures"),
        (add_decision, "names a signature"),
        (lambda lines: lines[0]["receipt"]["approved_by"].append("admin"), "other approvers"),
        (lambda lines: lines[0]["receipt"]["shown"].update(target="elsewhere"), "not what"),
        (changing("passkey.added", user="admin"), "did not have then"),
        (changing("passkey.added", seq=10**6), "did not have then"),
        (changing("call.approved", passkey=[]), "cannot be read"),
    ]:
        assert said in refusal(change)

    # Without the demand, the file can claim an unsigned approval beside a true signature.
    add_approver(lines := receipt_of(runs[0]))
    del record(lines, "call.held")["quorums"][0]["passkey"]
    assert "No passkey signed this for admin." in auditor.verify(signed_again(lines)).stdout
    assert "No passkey signed" not in printed

    path = f"/audit/receipts/{runs[0].id}/{summary['call']}/"
    assert desk.command("erase", runs[0].id).returncode == 0
    assert "Passkeys signed 1 approval" in auditor.verify(auditor.session.submit(path).text).stdout
