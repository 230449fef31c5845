"""Whether a caller is still waiting is known from its connection, in every server process."""

from tests.harness.basics import eventually
from tests.harness.elsewhere import submit, waiting

REFUND = {"arguments": {"amount": 5}, "session": "thread-1"}


def test_a_call_is_taken_up_only_once_its_caller_has_hung_up(own_desk):
    desk = own_desk.start()

    def is_alone(made):
        return "Nobody is waiting" in desk.page(f"/calls/{made['id']}/")

    first, _ = submit(desk, "refund", **REFUND)
    with waiting(desk, first):
        second, _ = submit(desk, "refund", **REFUND)
        assert second["id"] != first["id"]
        with waiting(desk, second, by="admin"):  # An onlooker is not the caller.
            eventually(lambda: is_alone(second))
        assert not is_alone(first)
    eventually(lambda: is_alone(first))
    assert submit(desk, "refund", **REFUND)[0]["id"] == first["id"]
    assert len(desk.list("/approvals")) == 2
