"""`audit verify` says no more and no less than it knows."""

import json
from pathlib import Path

import pytest

from tests.harness.auditor import Auditor
from tests.harness.outside import call
from traces.actors import SHELL
from traces.audit import exports
from traces.audit.filters import Filters

RELEASE_1 = Path(__file__).parent / "signed_by_release_1"


@pytest.fixture
def checkpoint(desk):
    """Takes one, and gives the options that name all that were taken."""
    (folder := desk.home / "checkpoints").mkdir()

    def take():
        line = desk.command("audit", "checkpoint").stdout
        (folder / f"{json.loads(line)['seq']}.json").write_text(line)
        return "--checkpoint", folder

    return take


@pytest.mark.parametrize("file", ["audit.jsonl", "evidence.jsonl"])
def test_an_export_is_intact_though_a_later_checkpoint_exists(desk, checkpoint, file):
    auditor = Auditor(desk)
    checkpoint()
    export = auditor.download(file)
    desk.run().until("completed")

    verified = auditor.verify(export, *checkpoint())
    assert verified.returncode == 0
    for words in (
        "intact up to its last record",
        "A later checkpoint exists",
        "with 1 checkpoint.",
    ):
        assert words in verified.stdout
    assert "later" not in auditor.verify(auditor.download(file), *checkpoint()).stdout


def test_an_export_of_a_log_that_was_cut_after_a_checkpoint_fails(desk, checkpoint):
    ((seq, hash),) = desk.sql("SELECT seq, hash FROM traces_audithead")
    for _ in range(2):
        desk.command("token", "create", "admin")
    options = checkpoint()
    desk.unguard_audit()
    desk.sql(f"DELETE FROM traces_auditrecord WHERE seq > {seq}")
    desk.sql(f"UPDATE traces_audithead SET seq = {seq}, hash = '{hash}'")

    verified = Auditor(desk).verify(desk.command("audit", "export").stdout, *options)
    assert (verified.returncode, f"Record {seq + 2} is missing" in verified.stdout) == (1, True)


def test_a_part_of_the_log_is_not_said_to_agree_with_a_checkpoint(desk, checkpoint):
    desk.run(call("lookup")).until("completed")
    auditor, options = Auditor(desk), checkpoint()

    verified = auditor.verify(auditor.download("executions.jsonl"), *options)
    assert (verified.returncode, "agrees" in verified.stdout) == (0, False)
    assert "not compared with 1 checkpoint" in verified.stdout


@pytest.mark.parametrize(
    ("file", "who"),
    [
        ("evidence.jsonl", "Asked for by operator and admin\n"),
        ("receipt.jsonl", "Started by operator. The file does not say who else asked.\n"),
    ],
)
def test_what_release_1_signed_still_verifies(desk, file, who):
    options = "--key", RELEASE_1 / "key.pem", "--checkpoint", RELEASE_1 / "checkpoint.json"
    verified = desk.command("audit", "verify", "--file", RELEASE_1 / file, *options)
    assert verified.returncode == 0
    for words in (who, "A later checkpoint exists", "approver settled it as succeeded"):
        assert words in verified.stdout


def test_a_wiped_log_is_a_fault_and_not_a_missing_desk(desk):
    desk.run().until("completed")
    desk.unguard_audit()
    desk.sql("DELETE FROM traces_auditrecord")
    desk.sql(f"UPDATE traces_audithead SET seq = 0, hash = '{'0' * 64}'")
    assert desk.command("audit", "verify").returncode == 1


def test_evidence_verifies_though_a_run_is_erased_during_the_download(desk):
    run = desk.run(call("lookup"))
    run.until("completed")
    download = exports.evidence(Filters(), actor=SHELL)
    desk.command("erase", run.id)
    assert Auditor(desk).verify("".join(download)).returncode == 0
