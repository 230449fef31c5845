"""What an auditor takes away, and checks with nothing but the file and a public key."""

import copy
import csv
import hashlib
import io
import json
import re
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.harness.outside import Http, call
from traces.audit import offline, signing
from traces.audit.filters import Filters
from traces.audit.reconciliation import Reconciliation


@pytest.fixture
def audited(desk):
    """A desk with one edited call that took two approvers, one read and one unknown outcome."""
    run = desk.run(call("lookup"), call("refund", amount="1500", note="=1+1 退款"))
    run.approve(arguments={"amount": 1200, "note": "=1+1 退款"}, reason="Too much.")
    run.approve(by="admin").until("completed")
    lost = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]})
    lost.approve().until("waiting")
    key = desk.home / "key.pem"
    key.write_text(desk.page("/audit/key/", by="auditor"))

    def download(file, query=""):
        return desk.session("auditor").submit(f"/audit/download/?{query}", file=file).text

    evidence = download("evidence.jsonl", "risk=L3&since=2020-01-01")
    records = [record["record"] for record in run.audit]
    return SimpleNamespace(**locals())


@pytest.fixture
def verify_elsewhere(desk, tmp_path, django_db_blocker):
    def verify(text, key):
        (file := tmp_path / "file.jsonl").write_text(text)
        with django_db_blocker.block():
            return desk.command("audit", "verify", "--file", file, "--key", key)

    return verify


def test_one_download_and_one_command_answer_the_auditor(audited, verify_elsewhere):
    as_saved = "\ufeff" + audited.evidence.replace("\n", "\r\n") + "\r\n"
    verified = verify_elsewhere(as_saved, audited.key)
    assert verified.returncode == 0, verified.stdout
    assert "2 L3 executions, 0 exceptions, 1 unsettled outcome" in verified.stdout
    assert "approver: 2 decisions, 100% approved" in verified.stdout
    assert re.search(
        r'refund {"amount":1200.*\n.*on the word of approver and admin', verified.stdout
    )
    assert "Too much." in audited.evidence
    assert verified.stdout.endswith(audited.desk.command("audit", "reconcile").stdout)
    assert "Its outcome is unknown." in audited.desk.page("/audit/reconciliation/")


def test_a_verifier_written_from_the_manual_agrees(audited):
    *lines, last = audited.desk.command("audit", "export").stdout.splitlines()
    previous = "0" * 64
    for line in lines:
        record = line.rpartition(',"hash":"')[0] + "}"
        previous = hashlib.sha256(f"{previous}\n{record}".encode()).hexdigest()
        assert json.loads(line)["hash"] == previous
    statement, body = json.loads(last), "".join(f"{line}\n" for line in lines)
    assert (statement["hash"], statement["seq"]) == (previous, len(lines))
    assert statement["sha256"] == hashlib.sha256(body.encode()).hexdigest()
    signed = (last.rpartition(',"signature":"')[0] + "}").encode()
    key = load_pem_public_key(audited.key.read_bytes())
    key.verify(bytes.fromhex(statement["signature"]), signed)


def test_another_desks_key_does_not_pass(audited, verify_elsewhere, tmp_path):
    key = load_pem_private_key(signing.new_private_key(), None)
    (other := tmp_path / "other.pem").write_text(signing.public_pem(key))
    verified = verify_elsewhere(audited.evidence, other)
    assert (verified.returncode, "made with the key" in verified.stdout) == (1, True)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_single_change_to_an_export_is_caught(audited, data):
    lines = audited.evidence.split("\n")[:-1]
    changed, place = list(lines), st.integers(0, len(lines) - 1)
    at, kind = data.draw(place), data.draw(st.sampled_from(["character", "drop", "copy", "move"]))
    if kind == "character":
        column = data.draw(st.integers(0, len(lines[at])))
        put, cut = (
            data.draw(st.sampled_from(['"', "0", "A", "é", "}", " ", ""])),
            data.draw(st.integers(0, 1)),
        )
        changed[at] = (lines[at][:column] + put + lines[at][column + cut :]).strip()
    else:
        line = lines[at] if kind == "copy" else changed.pop(at)
        if kind != "drop":
            changed.insert(data.draw(place), line)
    assume(changed != lines)
    (file := audited.desk.home / "changed.jsonl").write_text("\n".join(changed))
    with pytest.raises(offline.Broken):
        offline.verify_file(file, signing.read_public_key(audited.key))


def test_a_receipt_tells_the_whole_story_and_verifies_alone(audited, verify_elsewhere):
    path = f"/audit/receipts/{audited.run.id}/{audited.run.calls[1]['id']}/"
    page = audited.desk.page(path, by="auditor")
    for words in ("operator", "Rule large", "Repaired: amount", "Too much.", "as admin, by api"):
        assert words in page
    text = audited.desk.session("auditor").submit(path).text
    receipt = json.loads(text.split("\n")[0])["receipt"]
    assert (receipt["arguments"]["amount"], receipt["before_edits"]["amount"]) == (1200, 1500)
    assert receipt["approved_by"] == ["approver", "admin"]
    assert verify_elsewhere(text, audited.key).returncode == 0
    assert verify_elsewhere(text.replace("1200", "12"), audited.key).returncode == 1


def test_tables_have_a_row_for_each_execution_and_cells_stay_text(audited, verify_elsewhere):
    text = audited.download("executions.csv", "actor=admin")
    (row,) = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    expected = {"started_by": "operator", "approved_by": "approver, admin", "outcome": "succeeded"}
    assert expected.items() <= row.items()
    assert "=1+1 退款" in row["arguments"]
    assert "退款" in audited.desk.page("/audit/executions/?tool=refund")

    audited.desk.command("user", "add", "1e5", "--role", "operator")
    audited.desk.tokens["1e5"] = audited.desk.command("token", "create", "1e5").stdout.strip()
    audited.desk.run(by="1e5").until("completed")
    assert ",'1e5,operator,api,run.started," in audited.download("audit.csv")
    for file in ("executions.jsonl", "audit.jsonl"):
        verified = verify_elsewhere(audited.download(file, "tool=refund"), audited.key)
        assert "does not prove that nothing is left out" in verified.stdout


def last(records, action):
    return next(record for record in reversed(records) if record["action"] == f"call.{action}")


def drop(records, action):
    return records.pop(records.index(last(records, action)))


@pytest.mark.parametrize(
    ("plant", "why"),
    [
        (lambda r: drop(r, "approved"), "1 of the 2 approvals"),
        (lambda r: r.append(drop(r, "approved")), "1 of the 2 approvals"),
        (lambda r: last(r, "approved").update(digest="another"), "1 of the 2 approvals"),
        (lambda r: last(r, "approved").update(actor=last(r, "edited")["actor"]), "1 of the 2"),
        (lambda r: last(r, "approved")["actor"].update(role="operator"), "1 of the 2"),
        (lambda r: last(r, "held")["quorums"][0].update(groups=["finance"]), "0 of the 2"),
        (lambda r: last(r, "approved").update(action="call.rejected"), "rejected"),
        (lambda r: last(r, "started").update(digest="another"), "digest that ran"),
        (lambda r: last(r, "started").update(arguments="others"), "arguments that ran"),
        (lambda r: r.append(last(r, "started")), "without an open request"),
        (lambda r: r.insert(r.index(last(r, "ended")), last(r, "started")), "started again"),
    ],
)
def test_reconciliation_finds_what_was_planted(audited, plant, why):
    records, found = copy.deepcopy(audited.records), Reconciliation(Filters())
    plant(records)
    for record in records:
        found.add(record)
    (exception,) = found.exceptions
    assert why in exception.why
