"""The chain: what it holds, what it leaves out, and what it notices."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

from tests.harness.outside import call


def test_an_approved_call_is_on_record_with_true_actors_and_no_content(desk):
    run = desk.run(call("refund", amount=1, note="private note"), input="private input")
    (request,) = run.pending()
    run.approve(reason="private reason").until("completed")

    assert [(record["actor"], record["action"]) for record in run.audit] == [
        ("operator", "run.started"),
        ("system", "call.proposed"),
        ("system", "call.held"),
        ("approver", "call.approved"),
        ("system", "call.started"),
        ("system", "call.ended"),
        ("system", "run.completed"),
    ]
    approved, started = (record["record"] for record in run.audit[3:5])
    assert (approved["actor"]["role"], approved["actor"]["channel"]) == ("approver", "api")
    assert approved["digest"] == started["digest"] == request["digest"]
    assert started["approvers"] == ["approver"]
    assert "private" not in json.dumps(run.audit)


def test_a_made_up_tool_name_stays_out_of_the_chain(desk):
    run = desk.run(call("private name"))
    run.until("completed")
    assert "system refused an unknown tool: unknown_tool" in [r["summary"] for r in run.audit]
    assert "private" not in json.dumps(run.audit)


def test_twenty_writers_leave_one_gapless_chain_as_the_manual_describes_it(desk):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: desk.run(call("lookup")).until("completed"), range(20)))

    previous = "0" * 64
    rows = desk.sql("SELECT seq, line, hash FROM traces_auditrecord ORDER BY seq")
    for expected, (seq, line, stored) in enumerate(rows, 1):
        previous = hashlib.sha256(f"{previous}\n{line}".encode()).hexdigest()
        assert (seq, stored) == (expected, previous)
    assert len(rows) > 100


def test_verify_names_the_first_bad_record(own_desk):
    desk, table = own_desk, "traces_auditrecord"
    assert desk.command("audit", "verify").returncode == 0
    desk.may_be_broken = True
    for statement, finding in [
        (f"DELETE FROM {table} WHERE seq >= 12", "Record 12 is missing"),
        (f"DELETE FROM {table} WHERE seq = 9", "Record 9 is missing"),
        (f"UPDATE {table} SET actor = 'admin' WHERE seq = 7", "Record 7 was changed"),
        (f"UPDATE {table} SET line = 'x' WHERE seq = 3", "Record 3 was changed"),
    ]:
        desk.sql(statement)
        verified = desk.command("audit", "verify")
        assert (verified.returncode, finding in verified.stdout) == (1, True)
    assert "The chain is broken." in desk.start().page("/audit/")
