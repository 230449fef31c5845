"""Erasure and backups, beside a server that has the database open."""

import json
import shutil

from tests.harness.basics import eventually
from tests.harness.desk import Desk
from tests.harness.driver import Run
from tests.harness.outside import call

WORD = "quokkaflute"


def everything_stored(desk):
    if desk.embedded:
        return b"".join(path.read_bytes() for path in desk.home.glob(".agentdesk/desk.*")).decode(
            "latin-1"
        )
    tables = desk.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return str([desk.sql(f"SELECT t::text FROM {table} t") for (table,) in tables])


def test_erasure_leaves_no_content_and_a_chain_that_says_so(own_desk):
    desk = own_desk.start()
    answers = {"purge_preview": [WORD], "purge": [f"{WORD} " * 10_000]}
    run = desk.run(
        call("purge", table=WORD), WORD, answers=answers, input=WORD, context={"c": WORD}
    )
    run.approve(reason=WORD).until("completed")
    run.post("messages", {"input": WORD}, headers={"Idempotency-Key": "k"})
    run.until("completed")
    run.post("review", {"verdict": "bad", "note": WORD})
    replay, other, made = run.replay("recorded"), desk.run(input="bystander"), run.calls[0]["id"]
    eventually(
        lambda: desk.sql("SELECT count(*) FROM traces_run WHERE indexed < step_count") == [(0,)]
    )
    assert WORD in everything_stored(desk)

    assert replay.id in desk.page(f"{run.path}/erase/")
    assert replay.id in desk.command("erase", run.id).stdout
    assert desk.search(WORD) == [replay.id]
    assert desk.session("admin").submit(f"{replay.path}/erase/").status_code == 302

    assert WORD not in everything_stored(desk)
    assert (desk.search(WORD), desk.search("bystander")) == ([], [other.id])
    assert desk.sql(f"SELECT salt FROM traces_run WHERE id = '{run.id}'") == [("",)]
    assert replay.audit[-1]["summary"] == "admin erased the content of a run, by hand"
    for path in (f"{run.path}/", "/audit/executions/", f"/audit/receipts/{run.id}/{made}/"):
        assert "erased" in desk.page(path)
    assert run.post("replay", {"mode": "recorded"}).status_code == 409
    evidence = desk.session("auditor").submit("/audit/download/", file="evidence.jsonl")
    (file := desk.home / "evidence.jsonl").write_bytes(evidence.content)
    assert "1 L3 execution, 0 exceptions" in desk.command("audit", "verify", "--file", file).stdout


def test_a_restored_desk_starts_nothing_and_doubts_what_was_open(open_desk, tmp_path):
    with open_desk("sqlite") as desk, Desk(tmp_path) as copy:
        run = desk.start().run(call("refund", amount=1))
        (request,) = run.pending()
        assert desk.command("backup", tmp_path / "backup").returncode == 0
        assert "not an empty folder" in desk.command("backup", tmp_path / "backup").stderr
        run.approve().until("completed")

        shutil.copytree(tmp_path / "backup", tmp_path, dirs_exist_ok=True)
        copy.tokens, copy.cookies, copy.outside = desk.tokens, desk.cookies, desk.outside
        again, new = Run(copy.start(), run.id), copy.run("Hello.")
        assert (again.statuses, copy.decide(request).status_code) == (["unknown"], 409)
        assert copy.get(new.path, wait=1, status="queued")["status"] == "queued"
        assert "restored from a backup" in copy.page("/")
        assert copy.session("approver").submit("/halt/", lift="").status_code == 403
        assert copy.session("admin").submit("/halt/", lift="").status_code == 302
        new.until("completed")
        assert (len(run.script.effects), copy.command("audit", "verify").returncode) == (1, 0)
        copy.settle(again.calls[0], "succeeded")
        assert "lost to a restored backup" in copy.command("audit", "reconcile").stdout
        keys = [json.loads(d.command("audit", "checkpoint").stdout)["key_id"] for d in (desk, copy)]
        assert keys[0] == keys[1]
