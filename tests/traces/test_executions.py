"""The executions list and receipts say who asked, which rules applied, and how a call ended."""

import html
import json
import re
from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from agentdesk.runtime import backups
from tests.harness import elsewhere
from tests.harness.auditor import Auditor
from tests.harness.outside import Http, call
from traces.audit import exports, log, signing
from traces.audit.ledger import Ledger
from traces.audit.verification import Link

WHY = "The bank's <b>ledger</b> says so."


@pytest.fixture
def auditor(desk):
    return Auditor(desk)


def ids(*runs):
    return [each["id"] for run in runs for each in run.calls]


def write(run, by):
    run.until("completed")
    assert run.post("messages", {"input": "And this."}, by=by).is_success
    return run


def unknown(desk):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    return run


def grant(desk, run, by):
    (request,) = run.pending()
    form = {"digest": request["digest"], "uses": 5, "minutes": 30}
    assert (
        desk.session(by)
        .submit(f"/approvals/{request['id']}/decide/", decision="grant", **form)
        .status_code
        == 302
    )


# Rules


def test_a_receipt_names_only_the_rules_that_applied(desk, auditor):
    large = desk.run(call("refund", amount=1500)).approve().approve(by="admin")
    small = desk.run(call("refund", amount=5)).approve()
    desk.work().apply("approvals = 2", "approvals = 3")

    page, summary, _ = auditor.receipt(large)
    assert summary["policy"]["rules"] == {"large": "approvals = 2 when args.amount > 1000"}
    assert re.findall(r"Rule (\S+) applied", page) == ["large"]
    page, summary, _ = auditor.receipt(small)
    assert (summary["policy"]["rules"], "No rule applied" in page) == ({}, True)


def test_a_receipt_whose_record_names_no_rules_says_that_it_does_not_know(desk, auditor):
    describe = log.describe
    with mock.patch.object(log, "describe", lambda *a, rules=None, **facts: describe(*a, **facts)):
        run = desk.run(call("refund", amount=5)).approve()
        run.until("completed")

    page, summary, _ = auditor.receipt(run)
    assert summary["policy"]["rules"] is None
    assert "Which rules applied to this call is not known" in page
    assert "No rule applied" not in page and "large" not in page


def test_a_receipt_tells_the_rules_of_the_asking_from_those_of_the_start(desk, auditor):
    run = desk.run(call("refund", amount=1500)).approve()
    desk.apply("args.amount > 1000", "args.amount > 2000")
    run.approve(by="admin").until("completed")

    page, summary, _ = auditor.receipt(run)
    assert summary["policy"]["rules"] == {}
    assert "under which it needed: 2 approvers (rule large)" in page


# Who asked


def test_whoever_wrote_before_a_call_asked_for_it_and_nobody_else(desk, auditor):
    run = desk.run(call("lookup"), "Found.", call("refund", amount=1))
    write(write(run, by="finance-approver").approve(), by="admin").until("completed")
    read, refund = ids(run)

    assert [row["requesters"] for row in auditor.table()] == [
        "operator",
        "operator, finance-approver",
    ]
    assert "operator, finance-approver" in auditor.read("/audit/executions/")
    assert auditor.listed("actor=operator") == [read, refund]
    assert auditor.listed("actor=finance-approver") == [refund]
    assert auditor.listed("actor=admin") == []
    page, summary, offline = auditor.receipt(run, 1)
    assert summary["requesters"] == ["operator", "finance-approver"]
    assert "finance-approver wrote to the run" in page and "admin" not in page
    assert "Asked for by operator and finance-approver\n" in offline


def test_a_replay_is_also_asked_for_by_those_whose_messages_it_repeats(desk, auditor):
    run = write(desk.run("Hello.", "Again."), by="finance-approver")
    run.until("completed")
    first = run.post("replay", {"mode": "live"}, by="approver").json()["id"]
    desk.work()
    write(run, by="admin").until("completed")
    second = type(run)(desk, first, run.script).replay("live", call("lookup"), by="approver")
    second.until("completed")

    for person in ("operator", "finance-approver", "approver"):
        assert auditor.listed(f"actor={person}") == ids(second)
    assert auditor.listed("actor=admin") == auditor.listed("actor=system") == []
    page, summary, offline = auditor.receipt(second)
    assert summary["requesters"] == ["operator", "finance-approver", "approver"]
    assert "finance-approver wrote to a run that this one replays" in page
    assert "Asked for by operator and finance-approver and approver\n" in offline


def test_a_person_is_found_by_what_they_approved_granted_or_settled(desk, auditor):
    grant(desk, first := desk.run(call("ticket", cost=900)), by="finance-approver")
    granted, settled = desk.run(call("ticket", cost=901)), unknown(desk)
    desk.settle(settled.calls[0], "failed", by="admin")

    assert auditor.listed("actor=finance-approver") == ids(first, granted)
    assert auditor.listed("actor=approver") == auditor.listed("actor=admin") == ids(settled)
    assert auditor.listed("actor=admin&risk=L2") == []
    page, summary, offline = auditor.receipt(granted)
    assert (summary["granted_by"], "which finance-approver made" in page) == (
        "finance-approver",
        True,
    )
    assert re.search(r"on the word of grant \w+ from finance-approver", offline)


def test_a_read_is_said_to_have_needed_no_approval(desk, auditor):
    (run := desk.run(call("lookup"))).completes()
    assert f"{run.calls[0]['id']}, a read that needed no approval" in auditor.receipt(run)[2]


def test_evidence_for_a_person_may_not_leave_out_what_they_settled(desk, auditor):
    desk.settle(unknown(desk).calls[0], "failed", by="admin")
    *lines, last = auditor.download("evidence.jsonl", "actor=admin").splitlines(keepends=True)
    statement, records = json.loads(last), [line for line in lines if '"opens"' not in line]
    head = Link(statement["seq"], statement["hash"])

    def signed_for(person):
        signed = signing.signed(records, exports.own_key(), "evidence", head, {"actor": person})
        return auditor.verify("".join(signed))

    assert "content is left out" in signed_for("admin").stdout
    assert signed_for("viewer").returncode == 0


# Outcomes


@pytest.mark.parametrize(
    ("resolution", "outcome", "words"),
    [
        ("succeeded", "succeeded", "admin settled it as succeeded"),
        ("failed", "failed", "admin settled it as failed"),
        ("retry", "unknown", "admin asked for another attempt"),
    ],
)
def test_a_settled_call_says_how_by_whom_and_why(desk, auditor, resolution, outcome, words):
    run = unknown(desk)
    assert desk.pass_time(hours=1).settle(run.calls[0], resolution, WHY, by="admin").is_success

    page, summary, offline = auditor.receipt(run)
    said = {"outcome": outcome, "settled_as": resolution, "settled_by": "admin"}
    for row in (summary, *auditor.rows(), *auditor.table()):
        assert (said | {"settled_reason": WHY}).items() <= row.items()
    evidence = auditor.verify(auditor.download("evidence.jsonl")).stdout
    for text in (page, auditor.read("/audit/executions/"), offline, evidence):
        assert words in text and WHY in text

    run.post("cancel")
    assert desk.work().command("erase", run.id).returncode == 0
    (row,) = auditor.rows()
    assert (said | {"settled_reason": "", "erased": True, "altered": False}).items() <= row.items()
    assert words in auditor.read(f"/audit/receipts/{run.id}/{row['call']}/")


def test_a_reason_that_was_changed_afterwards_is_withheld(desk, auditor):
    desk.settle(unknown(desk).calls[0], "failed", "The bank says so.")
    desk.may_be_broken = True
    desk.sql("UPDATE traces_step SET body = replace(body, 'The bank', 'A forger')")
    assert [(row["altered"], row["settled_reason"]) for row in auditor.rows()] == [(True, "")]


@pytest.mark.parametrize(("resolution", "outcome"), [("retry", "succeeded"), ("failed", "failed")])
def test_a_late_answer_is_shown_and_overrules_no_person(blank_desk, resolution, outcome):
    desk = blank_desk.replace_settings(elsewhere.SETTINGS).start()
    auditor, (made, run) = Auditor(desk), elsewhere.submit(desk, "hasty", arguments={})
    run.approve()
    elsewhere.act(desk, made, "claim")
    assert desk.pass_time(5).work().settle(made, resolution).is_success
    assert elsewhere.act(desk, made, "result", {"result": "Paid."}).is_success

    (row,) = auditor.rows()
    assert (row["outcome"], row["answered_late"]) == (outcome, "succeeded")
    assert run.statuses[0] == outcome
    assert "answered late, and said that it succeeded" in auditor.receipt(run)[0]


def test_a_call_that_a_restored_backup_left_in_doubt_is_listed(desk, auditor):
    run = desk.run(call("refund", amount=7))
    run.pending()
    backups.take_up()
    desk.settle(run.calls[0], "succeeded", WHY, by="admin")

    assert auditor.listed("risk=L3") == auditor.listed("actor=admin") == ids(run)
    page, summary, offline = auditor.receipt(run)
    assert (summary["outcome"], summary["arguments"]["amount"]) == ("succeeded", 7)
    assert "any record of that is lost" in page and "needed no approval" not in page
    assert 'refund {"amount":7' in offline


def test_an_edit_between_two_attempts_is_no_tampering(desk, auditor):
    busy = Http("", 503, {"Retry-After": "1"})
    answers = {"purge_preview": ["3 rows", "3 rows", *["9 rows"] * 9], "purge": [busy]}
    run = desk.run(call("purge", days=30), answers=answers).approve()
    run.approve(arguments={"days": 90}, by="admin").until("completed")
    assert run.script.ran("purge") == [{"days": 30}, {"days": 90}]

    _, summary, offline = auditor.receipt(run)
    assert (summary["arguments"], summary["altered"]) == ({"days": 90}, False)
    assert summary["approved_by"] == ["approver", "admin"]
    assert re.findall(r"purge (.*)\n.* on the word of (\w+)", offline) == [
        ('{"days":30}', "approver"),
        ('{"days":90}', "admin"),
    ]


# Times and links


def test_times_state_the_zone_in_which_the_filters_count_days(desk, auditor):
    evening = (timezone.now() + timedelta(days=1)).replace(hour=20, minute=0)
    desk.pass_time((evening - timezone.now()).total_seconds())
    run = desk.run(call("lookup"))
    run.until("completed")
    day, next_day = evening.date(), evening.date() + timedelta(days=1)

    assert auditor.listed(f"since={day}&until={day}") == ids(run)
    assert re.search(rf"{day} 20:0\d:\d\d UTC ", auditor.read("/audit/executions/"))
    auditor.session.cookies["zone"] = "Asia/Kolkata"
    assert auditor.listed(f"until={day}") == []
    assert auditor.listed(f"since={next_day}&until={next_day}") == ids(run)
    assert "are in Asia/Kolkata" in auditor.read("/audit/executions/")
    for text in (auditor.read("/audit/executions/"), auditor.receipt(run)[0]):
        assert re.search(rf"{next_day} 01:3\d:\d\d UTC\+05:30", text)
    assert auditor.table()[0]["at"].endswith("+00:00")


def test_every_link_on_the_audit_pages_leads_somewhere(desk, auditor):
    settled, erased = unknown(desk), desk.run(call("lookup"))
    desk.settle(settled.calls[0], "succeeded")
    erased.until("completed")
    erased.replay("recorded")
    desk.command("erase", erased.id)
    unknown(desk)
    never_ran = desk.run(call("ticket", cost=900))
    never_ran.pending()
    desk.command("halt")
    grant(desk, never_ran, by="approver")

    pages = ["/audit/", "/audit/executions/", "/audit/reconciliation/"]
    pages += [f"/audit/receipts/{row['run']}/{row['call']}/" for row in auditor.rows()]
    links = {
        html.unescape(link if link.startswith("/") else path + link).partition("#")[0]
        for path in pages
        for link in re.findall('<a [^>]*href="([/?][^"]*)"', desk.page(path, by="auditor"))
    }
    assert any(never_ran.id in link for link in links)
    assert [link for link in links if auditor.session.get(link).status_code >= 400] == []


def test_a_start_can_name_someone_who_wrote_to_the_origin_after_the_replay_began():
    def by(name, id):
        return {"actor": {"kind": "user", "name": name, "id": id}}

    ledger, start = Ledger(), {"action": "call.started", "run": "replay"} | by("system", None)
    for seq, record in enumerate(
        [
            {"action": "run.started", "run": "origin"} | by("operator", 1),
            {"action": "run.replayed", "run": "replay", "origin": "origin"} | by("approver", 2),
            {"action": "run.continued", "run": "origin"} | by("admin", 3),
            start | {"call": "early", "requesters": [1, 2]},
            start | {"call": "late", "requesters": [1, 2, 3]},
        ]
    ):
        ledger.add(record | {"seq": seq})
    assert [entry.execution.requesters for entry in ledger.entries.values()] == [
        ["operator", "approver"],
        ["operator", "approver", "admin"],
    ]


def test_filters_find_a_name_in_any_case(desk):
    run = desk.run(call("lookup"), call("refund", amount=5))
    run.approve().completes()
    for query in ("actor=Approver", "risk=l3", "tool=Refund&agent=SUPPORT"):
        assert Auditor(desk).listed(query) == [run.calls[1]["id"]]
    assert "<option selected>L3" in desk.page("/audit/executions/?risk=l3", by="auditor")
    assert Auditor(desk).listed("actor=Nobody") == []
