"""What was approved is what runs, at most once."""

import json
import re

import pytest

from tests.harness.outside import call


def amounts(run):
    return sorted(arguments["amount"] for arguments in run.script.ran("refund"))


def test_the_stored_call_runs_and_the_model_is_not_asked_again(desk):
    run = desk.run(call("refund", amount=1), call("refund", amount=2))
    (request,) = run.pending()
    assert (request["risk"], amounts(run)) == ("L3", [])

    assert desk.decide(request).json()["status"] == "approved"
    assert run.pending()[0]["arguments"]["amount"] == 2
    assert desk.decide(request).status_code == 409  # sent twice: the next call must still wait
    assert (amounts(run), run.statuses) == ([1], ["succeeded", "pending"])


@pytest.mark.parametrize("ids", [["", "", ""], ["same", "same", "same"], ["", "x", "x"]])
def test_each_decision_touches_only_its_call(desk, ids):
    proposed = [call("refund", id=id, amount=n) for id, n in zip(ids, [7, 8, 7], strict=True)]
    run = desk.run(proposed)
    first, second, third = run.pending()

    desk.decide(third)
    desk.decide(first, "reject")
    desk.decide(second, arguments={"amount": 9})

    run.until("completed")
    assert run.statuses == ["rejected", "succeeded", "succeeded"]
    assert amounts(run) == [7, 9]
    assert [next(iter(heard)) for heard in run.script.heard] == ["error", "result", "ok"]


def test_calls_of_one_turn_run_as_each_is_cleared(desk):
    run = desk.run([call("lookup"), call("refund", amount=1), call("refund", amount=2)])
    first, second = run.pending()
    assert run.statuses == ["succeeded", "pending", "pending"]

    desk.decide(second)
    assert run.pending() == [first]
    assert (amounts(run), len(run.script.requests)) == ([2], 1)
    desk.decide(first)
    run.until("completed")
    assert (amounts(run), len(run.script.effects)) == ([1, 2], 3)


def test_an_edit_runs_is_reported_and_flags_a_new_try(desk):
    proposed = call("refund", amount=500)
    run = desk.run(proposed, call("refund", amount=500))
    (request,) = run.pending()

    edited = desk.decide(request, arguments={"amount": 50}).json()
    assert (edited["id"], edited["status"]) == (request["id"], "approved")
    assert edited["digest"] != request["digest"]
    (again,) = run.pending()
    assert amounts(run) == [50]
    assert run.script.heard[0]["edited_arguments"]["amount"] == 50
    assert "person edited" in run.script.heard[0]["note"]
    assert run.script.requests[-1]["messages"][2]["tool_calls"] == [proposed]
    kept = run.calls[0]
    assert (kept["proposed_arguments"]["amount"], kept["arguments"]["amount"]) == (500, 50)
    card = desk.page(f"/approvals/{again['id']}/")
    assert "trying again with arguments that approver edited" in card


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ({"arguments": {"amount": "lots"}}, 422, "amount"),
        ({"arguments": {"amount": 4500}}, 422, "The limit is 4000."),
        ({"arguments": {"amount": 666}}, 422, "Not that amount."),
        ({"tool": "purge"}, 422, "tool"),
        ({"digest": "0" * 64}, 409, "changed"),
        ({"reason": "x" * 2001}, 422, "2,000"),
    ],
)
def test_a_bad_decision_changes_nothing(desk, more, status, words):
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    refusal = desk.decide(request, **more)
    assert (refusal.status_code, words in refusal.text) == (status, True)
    assert run.pending() == [request]


def test_an_edit_is_classified_afresh_and_voids_earlier_approvals(desk):
    run = desk.run(call("refund", amount=1))
    lifted = desk.decide(run.pending()[0], arguments={"amount": 2000}).json()
    assert lifted["status"] == "pending"
    assert desk.decide(lifted).status_code == 409  # the editor already counts, and only once

    changed = desk.decide(lifted, by="admin", arguments={"amount": 3000}).json()
    assert changed["status"] == "pending"
    assert desk.decide(lifted, by="finance-approver").status_code == 409
    assert desk.decide(changed).json()["status"] == "approved"
    run.until("completed")
    assert amounts(run) == [3000]


def test_a_rejected_call_is_not_asked_again_and_the_run_stops_at_a_cap(desk):
    same = [call("refund", amount=1, order="a"), call("refund", order="a", amount="1")]
    run = desk.run(*same * 4)
    desk.decide(run.pending()[0], "reject", reason="Already paid.")

    assert run.until("failed")["stop_reason"] == "rejection_loop"
    assert run.statuses == ["rejected", "denied", "denied", "denied"]
    assert "Already paid." in run.script.heard[0]["error"]["message"]
    assert len(desk.list("/approvals", run=run.id)) == 1


def test_a_reworded_call_shows_the_rejection_and_a_new_message_lifts_the_bar(desk):
    run = desk.run(call("refund", amount=1), call("refund", amount=2), call("refund", amount=1))
    desk.decide(run.pending()[0], "reject", reason="Already paid.")
    assert "Already paid." in desk.page(f"/approvals/{run.pending()[0]['id']}/")

    run.post("messages", {"input": "It was not paid.", "interrupt": True})
    assert run.pending()[0]["arguments"]["amount"] == 1


def test_the_page_shows_what_really_ran_beside_a_false_answer(desk):
    run = desk.run(call("refund", amount=1), "Done, I sent it.")
    desk.decide(run.pending()[0], "reject")
    run.until("completed")

    summary = desk.page(f"{run.path}/summary/")
    assert "Done, I sent it." in summary
    ran, did_not = summary.split("What really ran")[1].split("What did not run")
    assert "No tool has run." in ran
    assert "refund" in did_not
    assert "rejected" in did_not


def test_the_page_lists_the_riskiest_calls_first_and_counts_the_rest(desk):
    reads = [call("lookup", q=f"q{n}") for n in range(13)]
    run = desk.run([*reads, call("nonesuch")], call("refund", amount=1), call("nonesuch", a=1))
    run.approve()
    run.until("completed")

    summary = desk.page(f"{run.path}/summary/")
    ran, did_not = summary.split("What really ran")[1].split("Timeline")[0].split("What did not")
    assert re.findall(r'class="tool"[^>]*>(\w+)', ran) == ["refund", *["lookup"] * 11]
    assert re.findall(r"q(\d+)&", ran) == [str(n) for n in range(11)]
    assert "and 2 more" in ran
    assert re.findall(r'class="tool"[^>]*>(\w+)', did_not) == ["nonesuch"] * 2
    first = next(step for step in run.steps if step.get("error"))
    assert f'#step-{first["id"].rpartition("-")[2]}" data-key="f">2 in planning' in summary


def test_a_request_expires_by_the_system_and_cannot_be_decided(desk):
    run = desk.run(call("refund", amount=1, order="hurry"))
    desk.eventually(lambda: run.statuses == ["expired"])
    run.until("completed")

    (request,) = desk.list("/approvals", run=run.id, status="expired")
    assert desk.decide(request).status_code == 409
    assert [r["actor"] for r in run.audit if r["action"] == "call.expired"] == ["system"]
    assert amounts(run) == []


def test_a_changed_preview_asks_again(desk):
    run = desk.run(call("purge"), answers={"purge_preview": ["3 rows", "303 rows"]})
    (request,) = run.pending()
    desk.decide(request)

    (again,) = run.pending()
    assert (again["id"], again["preview"], run.script.ran()) == (request["id"], "303 rows", [])
    assert desk.decide(request).status_code == 409
    run.approve().until("completed")
    assert run.script.ran() == [{}]


def test_a_tool_that_declares_no_risk_is_l3(desk):
    assert desk.run(call("undeclared")).pending()[0]["risk"] == "L3"


def test_an_operator_confirms_only_l2_calls_of_their_own_runs(desk):
    run = desk.run([call("ticket"), call("refund", amount=1)])
    ticket, refund = run.pending()

    def confirm(request, name):
        form = {"decision": "approve", "digest": request["digest"]}
        return desk.session(name).submit(f"/approvals/{request['id']}/decide/", **form).status_code

    assert confirm(ticket, "second-operator") == 403
    assert confirm(refund, "operator") == 403
    assert confirm(ticket, "operator") == 302
    assert run.pending() == [refund]
    assert run.statuses == ["succeeded", "pending"]


def test_the_token_that_started_a_run_cannot_decide_it(desk):
    run = desk.run(call("refund", amount=1), by="admin")
    assert desk.decide(run.pending()[0], by="admin").status_code == 403


def test_groups_and_the_ban_on_self_approval_bind_everyone(desk):
    run = desk.run("Yes?", call("refund", amount=1, method="voucher"))
    run.until("completed")
    run.post("messages", {"input": "Refund it."}, by="finance-approver")
    (request,) = run.pending()
    for name in ("admin", "approver", "finance-approver"):
        assert desk.decide(request, by=name).status_code == 403

    other = desk.run(call("refund", amount=1, method="voucher"))
    other.approve(by="finance-approver").until("completed")
    assert amounts(other) == [1]


def test_a_rule_confirms_small_calls_but_sees_their_sum(desk):
    run = desk.run(call("ticket", cost=150), call("ticket", cost=150))
    assert len(run.pending()) == 1
    assert run.statuses == ["succeeded", "pending"]
    started = next(r["record"] for r in run.audit if r["action"] == "call.started")
    assert started["rule"] == "small-tickets"


def test_huge_integers_keep_their_digits_through_an_edit_of_another_field(desk):
    run = desk.run(call("refund", amount=-(2**53) - 1, ledger_id=2**64 + 1, note="a"))
    (request,) = run.pending()
    card = desk.page(f"/approvals/{request['id']}/")
    assert "18446744073709551617" in card
    assert "-9007199254740993" in card

    desk.decide(request, arguments=request["arguments"] | {"note": "b"})
    run.until("completed")
    expected = {"amount": -(2**53) - 1, "ledger_id": 2**64 + 1, "note": "b", "method": "card"}
    assert run.script.effects[0].text == json.dumps(expected, separators=(",", ":"))
    assert run.calls[0]["arguments"] == expected


def test_the_business_rule_is_checked_again_after_the_wait(desk):
    run = desk.run(call("purge"), answers={"purge_check": [True, "Spent meanwhile."]}).approve()
    run.until("completed")
    assert (run.statuses, run.script.effects) == (["denied"], [])


def test_an_edit_on_the_page_is_approved_only_with_the_effect_that_was_shown(desk):
    previews = ["1 row", "3 rows", *["303 rows"] * 4]
    run = desk.run(call("purge", days=30), answers={"purge_preview": previews})
    (request,) = run.pending()

    def submit(action, shown=""):
        seen = re.findall(r'name="seen_preview" value="(\w+)"', shown)
        form = {
            "decision": "edit",
            "digest": request["digest"],
            "arg-0": "90",
            "seen_preview": seen,
        }
        return desk.session("admin").submit(f"/approvals/{request['id']}/{action}/", **form)

    refused = submit("decide", submit("try").text)
    assert (refused.status_code, "303 rows" in refused.text) == (409, True)
    assert run.pending() == [request]
    assert submit("decide", refused.text).status_code == 302
    run.until("completed")
    assert run.script.ran() == [{"days": 90}]
