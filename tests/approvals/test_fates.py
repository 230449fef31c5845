"""What a ruling means for a call, given what else is known of it."""

import pytest

from approvals.fates import Fate, fate_of
from approvals.policy import Quorum, Ruling
from traces.vocabulary import Risk

READ = Ruling(Risk.L1, ())
WRITE = Ruling(Risk.L2, (), quorums=(Quorum(),))
BY_RULE = Ruling(Risk.L2, (), quorums=(Quorum(rule="finance"),))
RISKY = Ruling(Risk.L3, (), quorums=(Quorum(),))
EVERYTHING = {"was_rejected": True, "has_grant": True, "full_inbox": 3}


@pytest.mark.parametrize(
    ("ruling", "facts", "expected"),
    [
        (Ruling(Risk.L1, (), denial="No."), {"has_grant": True}, "denied"),
        (READ, EVERYTHING, Fate.CLEARED),
        (WRITE, {}, Fate.HELD),
        (WRITE, EVERYTHING, "already_rejected"),
        (WRITE, {"has_grant": True, "full_inbox": 3}, Fate.GRANTED),
        (WRITE, {"full_inbox": 3}, "inbox_full"),
        (WRITE.doubted("It may have run."), {"has_grant": True}, Fate.HELD),
        (BY_RULE, {"has_grant": True}, Fate.HELD),
        (RISKY, {"has_grant": True}, Fate.HELD),
    ],
)
def test_the_fate_of_a_call(ruling, facts, expected):
    fate = fate_of(ruling, **facts)
    assert getattr(fate, "type", fate) == expected
