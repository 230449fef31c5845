"""Decisions that arrive at the same moment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.outside import call


def amounts(run):
    return sorted(arguments["amount"] for arguments in run.script.ran("refund"))


@pytest.mark.parametrize("first", ["approve", "reject"])
def test_of_ten_decisions_at_once_one_wins(desk, first):
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    other = "reject" if first == "approve" else "approve"
    attempts = [(first, "approver"), (other, "admin")] * 5

    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda a: desk.decide(request, a[0], by=a[1]), attempts))

    codes = [answer.status_code for answer in answers]
    assert sorted(codes) == [200] + [409] * 9
    decision, winner = attempts[codes.index(200)]
    assert all(f"by {winner}" in answer.text for answer in answers if answer.status_code == 409)
    run.until("completed")
    assert amounts(run) == ([1] if decision == "approve" else [])
