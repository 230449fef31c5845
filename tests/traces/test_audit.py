"""The chain: what it holds, what it leaves out, and what it notices."""

import json

import pytest

from tests.harness.outside import call
from traces.audit import events
from traces.vocabulary import ErrorType, Pause, StopReason

TABLE = "traces_auditrecord"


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
    said = [record["summary"] for record in run.audit]
    assert "system refused an unknown tool: the agent has no such tool" in said
    assert "private" not in json.dumps(run.audit)


def test_a_sentence_has_no_machine_word_but_keeps_the_tools_name():
    for code in (*ErrorType, *StopReason, *Pause):
        said = events.sentence({"action": "call.refused", "tool": "bad_json", "error": code})
        assert said.startswith("refused bad_json: ") and said.count("_") == 1


@pytest.mark.parametrize("change", ["UPDATE {} SET actor = 'x'", "DELETE FROM {} WHERE seq = 1"])
def test_the_database_refuses_to_change_a_record(desk, change):
    with pytest.raises(Exception, match="cannot be changed or removed"):
        desk.sql(change.format(TABLE))


def test_verify_names_the_first_bad_record(blank_desk):
    desk = blank_desk
    assert desk.command("audit", "verify").returncode == 0
    desk.unguard_audit()
    desk.sql("UPDATE traces_audithead SET seq = seq - 10")
    ((wound_back,),) = desk.sql("SELECT seq FROM traces_audithead")
    assert f"Record {wound_back + 1} lies past" in desk.command("audit", "verify").stdout
    desk.sql("UPDATE traces_audithead SET seq = seq + 10")
    for statement, finding in [
        ("UPDATE traces_audithead SET hash = 'x'", "not the record that the head of the log names"),
        (f"UPDATE {TABLE} SET seq = 99 WHERE seq = 16", "Record 16 is missing"),
        (f"DELETE FROM {TABLE} WHERE seq >= 12", "Record 12 is missing"),
        (f"DELETE FROM {TABLE} WHERE seq = 9", "Record 9 is missing"),
        (f"UPDATE {TABLE} SET hash = 'x' WHERE seq = 8", "Record 8 was changed"),
        (f"UPDATE {TABLE} SET actor = 'admin' WHERE seq = 7", "Record 7 was changed"),
        (f"UPDATE {TABLE} SET line = 'x' WHERE seq = 3", "Record 3 was changed"),
    ]:
        desk.sql(statement)
        verified = desk.command("audit", "verify")
        assert (verified.returncode, finding in verified.stdout) == (1, True)
    assert "The chain is broken." in desk.start().page("/audit/")


def test_a_check_that_cannot_finish_is_not_taken_for_tampering(blank_desk):
    blank_desk.sql(f"ALTER TABLE {TABLE} RENAME COLUMN line TO gone")
    verified = blank_desk.command("audit", "verify")
    blank_desk.sql(f"ALTER TABLE {TABLE} RENAME COLUMN gone TO line")
    assert (verified.returncode, verified.stdout, verified.stderr.count("\n")) == (2, "", 1)
    assert "could not finish" in verified.stderr


def test_verify_notices_stored_content_that_left_its_record(desk):
    run = desk.run(call("refund", amount=51), answers={"refund": ["paid out"]}, input="Kindly")
    run.approve(reason="looks fine").until("completed")
    seq = {record["action"]: record["seq"] for record in run.audit}
    for table, column, old, new, action in [
        ("step", "body", "paid out", "bounced", "call.ended"),
        ("step", "body", "looks fine", "forced", "call.approved"),
        ("call", "arguments", "51", "15", "call.proposed"),
        ("call", "status", "succeeded", "failed", "call.ended"),
        ("call", "repairs", "default", "forged", "call.proposed"),
        ("step", "kind", "request", "review", "call.held"),
        ("run", "context", "script", "scrypt", "run.started"),
    ]:
        change = f"UPDATE traces_{table} SET {column} = replace({column}, '%s', '%s')"
        desk.sql(change % (old, new))
        assert f"Record {seq[action]} no longer matches" in desk.command("audit", "verify").stdout
        desk.sql(change % (new, old))
    for table, column, old, new in [
        ("approvals_request", "closed_by", "approver", "admin"),
        ("runtime_settingsversion", "document", "L3", "L0"),
    ]:
        change = f"UPDATE {table} SET {column} = replace({column}, '%s', '%s')"
        desk.sql(change % (old, new))
        assert desk.command("audit", "verify").returncode == 1
        desk.sql(change % (new, old))

    desk.may_be_broken, receipt = True, f"/audit/receipts/{run.id}/%s/"
    ((made,),) = desk.sql("UPDATE traces_call SET arguments = '{}' RETURNING id")
    assert "not those on record" in desk.start().page("/audit/executions/")
    assert desk.session("auditor").submit(receipt % made).status_code == 409


def test_changes_to_settings_and_accounts_say_what_changed(desk):
    desk.apply("approvals = 2", "approvals = 3")
    desk.command("user", "change", "viewer", "--role", "approver", "--disable")
    account, settings = (record["summary"] for record in desk.list("/audit")[:2])
    assert "rules.large.approvals 2 → 3" in settings
    assert "role viewer → approver, active true → false" in account
    assert desk.api("GET", "/runs", by="viewer").status_code == 401
    assert desk.session("viewer").get("/").status_code == 302


def test_the_log_is_filtered(desk):
    run = desk.run([call("lookup"), call("refund", amount=1)]).approve()
    run.until("completed")

    def found(**filters):
        return [(r["action"], r["tool"]) for r in desk.list("/audit", run=run.id, **filters)]

    assert found(actor="approver") == [("call.approved", "refund")]
    assert found(risk="L1", action="call.started", agent="support") == [("call.started", "lookup")]
    assert found(since="2020-01-01") == found() != found(until="2020-01-01") == []
    assert desk.api("GET", "/audit", since="last week").status_code == 422
