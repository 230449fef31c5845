"""Rules are judged for everyone who asked, and the strictest ruling wins."""

from hypothesis import given
from hypothesis import strategies as st

from approvals.policy import Rule, judge
from tests.harness.outside import call
from traces.vocabulary import Risk

USERS = ["operator", "approver", "admin"]
EFFECTS = [
    *({"risk": risk} for risk in Risk),
    {"auto_confirm": True},
    {"approvals": 2},
    {"groups": ["finance"]},
    {"expires_s": 60},
    {"deny": "No."},
]
CONDITIONS = [None, "args.missing", *(f"user {op} '{u}'" for u in USERS for op in ("==", "!="))]
drafts = st.lists(st.tuples(st.sampled_from(EFFECTS), st.sampled_from(CONDITIONS)), max_size=5)


def ruling(declared, rules, *users):
    return judge("tool", declared, rules, lambda: {"args": {}}, users)


@given(st.sampled_from([None, *Risk]), drafts, st.permutations(USERS))
def test_together_they_need_all_that_each_needs_alone_and_no_more(declared, drafts, users):
    rules = [Rule(name=f"r{n}", when=when, **effect) for n, (effect, when) in enumerate(drafts)]
    together, alone = ruling(declared, rules, *users), [ruling(declared, rules, u) for u in users]
    assert together.risk == max(each.risk for each in alone)
    assert bool(together.denial) == any(each.denial for each in alone)
    assert bool(together.quorums) == any(each.quorums for each in alone)
    named = {quorum for each in alone for quorum in each.quorums if quorum.rule}
    assert {quorum for quorum in together.quorums if quorum.rule} == named
    assert all(together.expires_s <= each.expires_s for each in alone if each.quorums)
    assert not (together.confirmed_by and together.quorums)
    assert set(together.rules) == {name for each in alone for name in each.rules}


def test_the_card_says_for_whom_a_rule_applies():
    rules = [Rule(name="watched", when="user == 'admin'", approvals=2)]
    why = ruling(Risk.L2, rules, "operator", "admin").why
    assert why[1:] == ("Rule watched applies for admin: user == 'admin'",)


def test_a_follow_up_does_not_borrow_the_starters_rights(blank_desk):
    rule = "[[rules]]\nname = 'no'\nwhen = \"user == 'approver'\"\ndeny = 'Not for you.'"
    desk = blank_desk.declare(rule).start()
    run = desk.run(call("lookup"), "Found.", call("lookup"), "Refused.")
    run.until("completed")
    assert run.post("messages", {"input": "Again."}, by="approver").is_success
    run.until("completed")
    assert run.statuses == ["succeeded", "denied"]
