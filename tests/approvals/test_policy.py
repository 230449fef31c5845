"""Rules only ever make a call harder to run than its tool declares."""

from hypothesis import given
from hypothesis import strategies as st

from approvals.policy import Rule, judge
from traces.vocabulary import Risk

BROKEN = "args.missing > 1"
EFFECTS = [
    *({"risk": risk} for risk in Risk),
    {"auto_confirm": True},
    {"approvals": 2},
    {"groups": ["finance"]},
    {"deny": "No."},
]
rules = st.builds(
    lambda effect, when: Rule(name="r", when=when, **effect),
    st.sampled_from(EFFECTS),
    st.sampled_from([None, "args.n > 500.0", "args.n < 0", BROKEN, "args.n"]),
)
risks = st.sampled_from([None, *Risk])


def ruling(declared, *rules):
    return judge("tool", declared, rules, lambda: {"args": {"n": 600}})


@given(risks, st.lists(rules, max_size=4))
def test_the_declared_risk_is_a_floor_and_l3_always_asks(declared, rules):
    result = ruling(declared, *rules)
    assert result.risk >= (declared or Risk.L1)
    assert result.quorums or result.risk != Risk.L3


@given(risks, st.lists(rules, max_size=3), st.sampled_from(EFFECTS))
def test_a_rule_that_cannot_be_evaluated_makes_nothing_easier(declared, rules, effect):
    before = ruling(declared, *rules)
    after = ruling(declared, *rules, Rule(name="broken", when=BROKEN, **effect))
    assert after.risk >= before.risk
    assert bool(after.quorums) >= bool(before.quorums)
    assert bool(after.denial) >= bool(before.denial or "deny" in effect)


def test_only_a_matching_rule_gives_an_undeclared_tool_a_lower_level():
    assert ruling(None, Rule(name="r", when="args.n > 500.0", risk="L1")).risk == Risk.L1
    assert ruling(None, Rule(name="r", when="args.n < 0", risk="L1")).risk == Risk.L3
