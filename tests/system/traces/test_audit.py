"""The chain under many writers, and the checkpoints that a worker writes."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from tests.harness.basics import eventually, only_on
from tests.harness.desk import command
from tests.harness.outside import call

TABLE = "traces_auditrecord"
CHECKPOINTS = '[audit]\ncheckpoint_to = "witness"\ncheckpoint_every_s = 1\n[server]'


def test_twenty_writers_leave_one_gapless_chain_as_the_manual_describes_it(desk):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: desk.run(call("lookup")).until("completed"), range(20)))

    previous = "0" * 64
    rows = desk.sql("SELECT seq, line, hash FROM traces_auditrecord ORDER BY seq")
    for expected, (seq, line, stored) in enumerate(rows, 1):
        previous = hashlib.sha256(f"{previous}\n{line}".encode()).hexdigest()
        assert (seq, stored) == (expected, previous)
    assert len(rows) > 100


def test_a_checkpoint_exposes_a_cut_tail_and_a_rewritten_chain(own_desk):
    desk = own_desk.edit_settings("[server]", CHECKPOINTS).start()
    run = desk.run(call("refund", amount=1, order="hurry"))
    eventually(lambda: desk.get(run.path)["status"] == "completed")
    expired = desk.list("/audit", action="call.expired")
    assert [record["actor"] for record in expired] == ["system"]
    ((head,),) = desk.sql("SELECT seq FROM traces_audithead")
    folder = desk.home / "witness"
    eventually(lambda: list(folder.glob(f"*-{head}.json")))
    assert "agrees with the checkpoint" in desk.page("/audit/")
    desk.kill()
    assert desk.command("audit", "verify", "--checkpoint", folder).returncode == 0

    desk.unguard_audit()
    desk.sql(f"DELETE FROM {TABLE} WHERE seq = {head}")
    last = f"(SELECT hash FROM {TABLE} WHERE seq = {head - 1})"
    desk.sql(f"UPDATE traces_audithead SET seq = {head - 1}, hash = {last}")
    verified = desk.command("audit", "verify", "--checkpoint", folder)
    assert (verified.returncode, f"Record {head} is missing" in verified.stdout) == (1, True)
    desk.command("token", "create", "admin")
    assert "rewritten" in desk.command("audit", "verify", "--checkpoint", folder).stdout
    desk.start()
    eventually(lambda: "No checkpoint is written" in desk.output)
    assert "The chain is broken." in desk.page("/audit/")


@only_on("sqlite")
def test_an_export_verifies_where_there_is_no_desk(desk, tmp_path):
    desk.run(call("refund", amount=1)).approve().until("completed")
    (file := tmp_path / "log.jsonl").write_text(desk.command("audit", "export").stdout)
    (key := tmp_path / "key.pem").write_text(desk.command("audit", "key").stdout)
    verified = command(tmp_path, "audit", "verify", "--file", file, "--key", key)
    assert (verified.returncode, "The file is intact." in verified.stdout) == (0, True)
    assert not (tmp_path / ".agentdesk").exists()
