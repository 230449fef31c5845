"""A halt's scope is what was named. One that cannot be read is refused, and never widened."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals import halts
from approvals.models import Halt
from tests.harness.real_forms import form_in, open_form
from traces.refusals import Invalid

MALFORMED = ["refund", "tool", "tool:", "agent: ", "tools:refund", ":", " ", ["tool:refund", ""]]
OPTIONS = [
    ["--tool", ""],
    ["--agent", " "],
    ["--tool", "refund", "--agent", ""],
    ["--tool", "refund", "--tool", "ticket"],
]


def halted():
    return [halt.scope for halt in Halt.objects.all()]


@given(st.tuples(st.sampled_from(["", "tool", "tool:", "agent:"]), st.text()).map("".join))
def test_only_the_empty_scope_is_everything(scope):
    try:
        agent, tool = halts.read_scope([scope])
    except Invalid:
        return
    assert bool((agent + tool).strip()) == bool(scope)


def test_the_page_neither_halts_nor_lifts_everything_for_a_malformed_scope(desk):
    approver = desk.session("approver")
    for scope in [*MALFORMED, []]:
        assert approver.submit("/halt/", scope=scope).status_code == 422, scope
    assert halted() == []

    approver.submit("/halt/", scope="")
    for scope in MALFORMED:
        assert approver.submit("/halt/", scope=scope, lift="").status_code == 422, scope
    assert halted() == ["everything"]


@pytest.mark.parametrize("options", OPTIONS, ids=" ".join)
def test_nor_do_the_commands(desk, options):
    assert (desk.command("halt", *options).returncode, halted()) == (1, [])
    desk.command("halt")
    assert (desk.command("resume", *options).returncode, halted()) == (1, ["everything"])


def test_a_restore_cannot_be_narrowed_to_one_tool(desk):
    refused = desk.command("halt", "--restored", "--tool", "refund")
    assert ("takes neither --agent nor --tool" in refused.stderr, halted()) == (True, [])


def test_after_a_refusal_the_form_does_not_fall_back_on_everything(desk):
    approver = desk.session("approver")
    refused = approver.submit("/halt/", scope="tool:gone", reason="It pays twice.")
    again, linked = form_in(approver, refused), open_form(approver, "/halt/?tool=gone")

    assert again.fields["reason"] == "It pays twice."
    assert (again.send().status_code, linked.send().status_code, halted()) == (422, 422, [])
    open_form(approver, "/halt/?tool=refund").send()
    assert halted() == ["the tool refund"]
