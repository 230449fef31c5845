"""A condition means what it says, whatever a model puts in its arguments."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.conditions import evaluation
from approvals.policy import Rule, judge
from tests.harness.outside import call
from traces.vocabulary import Risk

MANUAL = "args.amount + sum(calls.filter(c, c.tool == 'refund').map(c, c.args.amount)) > 500"
UNREADABLE = ["ls\0; rm -rf /", "half \ud83d", 2**64, -(2**63) - 1, 10**400]


def holds(condition, calls=(), /, **arguments):
    return evaluation.holds(condition, evaluation.Facts({"args": arguments, "calls": list(calls)}))


def refunds(*amounts):
    return [{"tool": "refund", "args": {"amount": amount}} for amount in amounts]


@pytest.mark.parametrize(
    ("amount", "earlier", "expected"),
    [(19.99, [], False), (19.99, [480, 0.01], False), (19.99, [481], True), (1, [499.5], True)],
)
def test_the_manuals_example_takes_decimals(amount, earlier, expected):
    assert holds(MANUAL, refunds(*earlier), amount=amount) is expected


@pytest.mark.parametrize(
    "condition",
    [
        "0.1 + 0.2 <= 0.3 && 0.1 + 0.2 == 0.3 && sum([0.1, 0.2]) == 0.3",
        "100.1 - 100 == 0.1 && 1.1 * 3 == 3.3 && 0.3 / 0.1 == 3 && 19.99 % 0.01 == 0",
        "1 + 0.5 == 1.5 && 1 - 0.5 == 0.5 && 3 * 0.5 == 1.5 && 7 / 2.0 == 3.5 && 7 % 2.5 == 2",
        "size('abc') * 0.5 > 1 && 1 < 1.5 && 2 == 2.0 && 2.0 in [1, 2] && -7.5 % 2 == -1.5",
        "7 / 2 == 3 && int(args.seven) / 2 == 3 && size('abc') / 2 == 1",
        "args.seven / 2 == 3.5 && 14 / args.seven == 2 && (args.seven + 2) / 2 == 4.5",
        "min(1, 2.5) == 1 && max([1, 2.5]) == 2.5 && [3, 1].min() == 1 && max(1, 2, 3) == 3",
        "[1, 2].sum() == 3 && sum([]) == 0 && sum([1], 5) == 6 && sum([true, false]) == 1",
        "lowerAscii('DROP') == 'drop' && 'ÉCOLE'.lowerAscii() == 'École'",
        "'a' + 'b' == 'ab' && [1] + [2] == [1, 2]",
        "duration('1h') + duration('1h') > duration('1h')",
        "max(timestamp(0), timestamp(5)) == timestamp(5) && min(['b', 'a']) == 'a'",
        "size('héllo 🙂') == 7",
        r"!'٤٢'.matches('^\\d+$') && '42'.matches('^\\d+$') && !'ls\n'.matches('^ls$')",
        "timestamp('2026-07-01T23:30:00Z').getHours('Asia/Tokyo') == 8",
        "timestamp('2026-07-01T12:00:00Z').getHours('America/New_York') == 8",
        "timestamp('2026-01-01T12:00:00Z').getHours('America/New_York') == 7",
        "timestamp('2026-01-01T12:00:00Z').getMinutes('America/St_Johns') == 30",
        "timestamp('2026-01-01T09:00:00+09:00').getHours() == 0",
    ],
)
@pytest.mark.parametrize("seven", [7, 7.0])
def test_these_are_true_however_a_number_is_written(condition, seven):
    assert holds(condition, seven=seven) is True


@given(st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=8))
def test_sums_of_money_are_exact(cents):
    first, *rest = (each // 100 if each % 100 == 0 else each / 100 for each in cents)
    total = Decimal(sum(cents)) / 100
    assert holds(f"args.first + sum(args.rest) == {total:f}", first=first, rest=rest) is True


@pytest.mark.parametrize(
    "condition",
    [
        "args.n / 0 > 1",
        "args.n",
        "args.n + 'a' == 1",
        "args.n * 9223372036854775807 > 0",
        "sum(['a']) > 0",
        "max([]) > 0",
        "timestamp(0).getHours('Mars/Olympus') == 1",
        "args.many.all(a, args.many.all(b, true))",
        "args.n >",
        "",
    ],
)
def test_these_cannot_be_evaluated(condition):
    assert holds(condition, n=2, many=list(range(200))) is None


@pytest.mark.parametrize("odd", UNREADABLE, ids=range(len(UNREADABLE)))
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("args.odd == 'ls'", None),
        ("args.odd != 'ls'", None),
        ("args.odd > 'a'", None),
        ("args.odd > 5", None),
        ("size(args.odd) < 100", None),
        ("args.odd + 'x' != ''", None),
        ("args.odd.contains('rm')", None),
        ("args.odd in ['ls']", None),
        ("type(args.odd) == string", None),
        ("'ls' in args.list", None),
        ("args.list == [1, 'ls']", None),
        ("args.list.exists(item, item == 'ls')", None),
        ("sum(args.list) > 0", None),
        ("min([args.odd, 'a']) == 'a'", None),
        ("calls.exists(c, c.args == {'n': 1})", None),
        ("args.n > 1 && args.n * 1.5 == 3", True),
        ("has(args.odd) && 'odd' in args && !('other' in args)", True),
        ("args.list[0] == 1 && size(args.list) == 2", True),
        ("['n', 'other'].exists(key, key in args && args[key] == 3)", False),
        ("args.n == 3 && args.odd == 'ls'", False),
        ("size(calls) == 1 && size(calls.filter(c, c.tool == 'write')) == 1", True),
        ("sum(calls.filter(c, c.tool == 'refund').map(c, c.args.n)) == 0", True),
    ],
)
def test_an_unreadable_value_affects_only_what_reads_it(odd, condition, expected):
    calls = [{"tool": "write", "args": {"n": odd}}]
    assert holds(condition, calls, odd=odd, n=2, list=[1, odd]) is expected


@pytest.mark.parametrize("key", ["to\0", "\ud83d"], ids=["NUL", "surrogate"])
def test_an_unreadable_key_is_never_taken_for_another(key):
    arguments = {key: "a", "n": 1}
    assert holds("!has(args.to) && args.n == 1 && size(args) == 2", **arguments) is True
    assert holds("args.all(key, key.matches('^[a-z-]+'))", **arguments) is None


def test_a_condition_too_deep_to_guard_cannot_be_evaluated():
    long_sum = " + ".join(["args.n"] * 28) + " == 28"
    assert (holds(long_sum, n=1), holds(long_sum, n=1, odd="\0")) == (True, None)


def test_the_largest_integers_are_compared_exactly():
    assert holds("args.a > args.b && args.b > 500", a=2**64 - 1, b=2**63 - 1) is True


def test_zones_come_from_python_where_the_library_finds_none(tmp_path):
    condition = "timestamp('2026-01-01T00:00:00Z').getHours('Asia/Tokyo') == 9"
    source = (
        f"from approvals.conditions.evaluation import *; print(holds({condition!r}, Facts({{}})))"
    )
    bare = os.environ | {"TZDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", source], env=bare) == b"True\n"


def test_threads_each_get_their_own_answer():
    def right(n):
        return holds(f"args.n * 0.5 + sum([{n % 50}]) == args.m", n=n, m=n / 2 + n % 50)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(right, range(2000))) == {True}


@pytest.mark.parametrize("stored", ["args.n >", "'a'.matches('(?x) a')", "nonesuch(1)"])
def test_a_stored_condition_that_no_longer_works_makes_nothing_easier(stored):
    def ruling(**effect):
        return judge("tool", Risk.L2, [Rule(name="old", when=stored, **effect)], dict)

    assert ruling(auto_confirm=True).quorums
    assert "could not be evaluated" in ruling(deny="No.").denial


def test_leaving_out_an_argument_does_not_dodge_a_rule_about_its_default(blank_desk):
    tables = """
        [tools.wipe]
        risk = "L1"
        python = "wiping:wipe"
        [[rules]]
        name = "forced"
        when = "has(args.force) && args.force"
        deny = "Never by force."
    """
    source = "def wipe(force: bool = True):\n    return force"
    run = (
        blank_desk.declare(tables, wiping=source)
        .start()
        .run([call("wipe"), call("wipe", force=False)])
    )
    run.until("completed")
    assert run.statuses == ["denied", "succeeded"]
