"""A receipt says of rules, edits, masks and outcomes only what happened."""

from agentdesk.runtime import backups
from tests.harness.outside import Http, call


def receipt(desk, run):
    run.until("completed")
    return desk.page(f"/audit/receipts/{run.id}/{run.calls[0]['id']}/")


def test_a_rule_that_could_not_be_evaluated_is_not_said_to_have_applied(desk):
    unsure, sure = desk.run(call("ticket")).approve(), desk.run(call("ticket", cost=1))
    assert "small-tickets</b> could not be evaluated" in receipt(desk, unsure)
    assert "small-tickets</b> applied" in receipt(desk, sure)


def test_only_an_edit_that_did_not_run_is_said_to_be_superseded(desk):
    run = desk.run(call("refund", amount=3000)).approve(arguments={"amount": 2000})
    page = receipt(desk, run.approve(arguments={"amount": 5}, by="admin"))
    assert (page.count("edited again later"), page.count("an earlier version")) == (1, 1)


def test_a_masked_receipt_says_that_its_signed_file_is_not(blank_desk):
    desk = blank_desk.declare('[privacy]\nmask = ["email"]').start()
    private, plain = (desk.run(call("lookup", q=q)) for q in ("buyer@example.com", "A1"))
    assert "The signed file has the true ones" in receipt(desk, private)
    assert "The signed file has the true ones" not in receipt(desk, plain)


def test_an_unknown_outcome_is_said_to_be_open_until_it_is_settled(desk):
    run = desk.run(call("refund", amount=1), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    (made,) = run.calls
    assert "nobody has settled that" in desk.page(f"/audit/receipts/{run.id}/{made['id']}/")
    desk.settle(made, "failed")
    assert "nobody has settled that" not in receipt(desk, run)


def test_a_receipt_says_what_the_reconciliation_holds_against_its_call(desk):
    run = desk.run(call("refund", amount=1)).approve()
    assert "an exception" not in receipt(desk, run)
    desk.unguard_audit()
    desk.sql("DELETE FROM traces_auditrecord WHERE action = 'call.approved'")
    page = receipt(desk, run)
    assert "It had 0 of the 1 approval demanded." in page and "None is on record." in page


def test_a_request_that_a_restore_closed_is_not_said_to_be_withdrawn(desk):
    (request,) = desk.run(call("refund", amount=1)).pending()
    backups.take_up()
    page = desk.page(f"/approvals/{request['id']}/")
    assert "was open in a backup" in page and "was withdrawn" not in page
