"""A receipt says of rules and edits only what happened."""

from tests.harness.outside import call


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
