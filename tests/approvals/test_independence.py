"""One person is never two approvers, nor the approver of a run that they could have asked for."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import independence
from tests.harness import spans
from tests.harness.auditor import Auditor
from tests.harness.invitations import accept, confirm, invite, join, reset
from tests.harness.outside import call
from traces.actors import Actor
from traces.audit import selection
from traces.audit.filters import Filters
from traces.audit.reconciliation import Reconciliation
from traces.models import AuditRecord, Run

LARGE = call("refund", amount=2000)  # It takes two approvers.
VOUCHER = {"amount": 5, "method": "voucher"}  # It takes someone in finance who did not ask for it.


def approved(desk, *people):
    run = desk.run(LARGE)
    (request,) = run.pending()
    for person in people:
        assert desk.decide(request, by=person).status_code == 200
    desk.work()
    return run, request


def mine(desk, person):
    return [each["id"] for each in desk.list("/approvals", by=person, mine="true")]


def add_second_admin(desk):
    desk.command("user", "change", "auditor", "--role", "admin")
    return "auditor"


def reconciled(change):
    """The exceptions that an auditor would find if the records of starts had these facts."""
    check = Reconciliation(Filters())
    for record in AuditRecord.objects.order_by("seq"):
        check.add(record.fields | (change if record.action == "call.started" else {}))
    return [each.why for each in check.exceptions]


def test_an_account_and_its_maker_are_one_person_until_another_admin_confirms_it(desk):
    join(desk, "new", "approver")
    run, request = approved(desk, "admin")
    assert (mine(desk, "new"), mine(desk, "approver")) == ([], [request["id"]])
    assert "you and admin count as one" in desk.page("/approvals/?status=pending", "new")
    desk.decide(request, by="new")
    card = desk.work().page(f"/approvals/{request['id']}/", "viewer")
    assert "1 of 2 approvals" in card and "admin made, reset or promoted new" in card
    assert "unconfirmed" in desk.page("/settings/people/")
    assert [confirm(desk, "new", "admin").status_code, run.statuses] == [409, ["pending"]]

    assert confirm(desk, "new", add_second_admin(desk)).status_code == 302
    assert "Approve again to let it run" in desk.page(f"/approvals/{request['id']}/", "new")
    desk.decide(request, by="new")
    run.until("completed")
    assert (run.statuses, reconciled({})) == (["succeeded"], [])
    assert reconciled({"sponsors": {"new": ["admin"]}}) == [
        "It had 1 of the 2 approvals demanded by the rule large."
    ]
    page, summary, _ = Auditor(desk).receipt(run)
    assert (page.count("approved it"), page.count("new repeated their approval")) == (2, 1)
    assert summary["approved_by"] == ["admin", "new"]
    assert selection.reconcile(Filters()).reviewers["new"].approved == 1


def test_puppets_neither_pair_up_nor_confirm_each_other(desk):
    join(desk, "puppet", "admin")
    join(desk, "sibling", "admin")
    join(desk, "grandchild", "approver", by="puppet")
    for name, by in [("sibling", "puppet"), ("grandchild", "admin"), ("puppet", "puppet")]:
        confirm(desk, name, by)
    run, request = approved(desk, "puppet", "sibling", "grandchild", "admin")
    assert run.statuses == ["pending"]

    desk.decide(request, by="approver")
    run.until("completed")
    assert (run.statuses, selection.reconcile(Filters()).exceptions) == (["succeeded"], [])
    page, _, printed = Auditor(desk).receipt(run)
    tie = "sibling was unconfirmed, and counted as one person with admin."
    assert tie in page and tie in printed


def test_the_card_says_when_no_two_people_are_left_and_the_shell_mends_that(desk):
    for name in ("approver", "finance-approver"):
        accept(desk, name, reset(desk.session("admin"), name))
    _, request = approved(desk)
    assert "count as different people" in desk.page(f"/approvals/{request['id']}/")

    assert "is confirmed" in desk.command("user", "confirm", "approver").stdout
    assert approved(desk, "admin", "approver")[0].statuses == ["succeeded"]


def test_promoting_or_enabling_an_account_ties_it_to_that_admin(desk):
    admin = desk.session("admin")
    admin.submit("/settings/people/second-operator/", role="approver", active="on")
    desk.command("user", "change", "approver", "--disable")
    admin.submit("/settings/people/approver/", role="approver", active="on", seen=1)
    desk.tokens["approver"] = desk.command("token", "create", "approver").stdout.strip()

    assert approved(desk, "admin", "second-operator", "approver")[0].statuses == ["pending"]


def test_a_confirmation_covers_only_what_its_admin_saw(desk):
    admin, other = desk.session("admin"), add_second_admin(desk)
    link = invite(admin, "new", "approver")
    assert "must use the one-time link" in confirm(desk, "new", other).text
    accept(desk, "new", link)
    run, request = approved(desk, "new")
    accept(desk, "new", reset(admin, "new"))
    assert desk.session(other).submit("/settings/people/new/confirm/", seen=1).status_code == 409

    assert confirm(desk, "new", other).status_code == 302
    desk.decide(request, by="admin")
    desk.work()
    assert run.statuses == ["pending"]  # The reset took away the earlier holder's approval.


def test_a_receipt_marks_an_approval_that_was_taken_back(desk):
    run, request = approved(desk, "finance-approver")
    desk.command("user", "change", "finance-approver", "--disable")
    for person in ("admin", "approver"):
        desk.decide(request, by=person)
    run.completes()

    assert Auditor(desk).receipt(run)[0].count("it no longer counted") == 1


def test_the_claim_counts_again(desk):
    run = desk.run(LARGE)
    (request,) = run.pending()
    for person in ("admin", "approver"):
        desk.decide(request, by=person)
    for role in ("viewer", "approver"):
        desk.session("admin").submit("/settings/people/approver/", role=role, active="on")

    assert run.pending()[0]["digest"] != request["digest"]


@pytest.mark.parametrize(("asker", "approver"), [("admin", "new"), ("new", "admin")])
def test_neither_approves_the_others_run_without_self_approval(desk, asker, approver):
    desk.command("user", "change", "admin", "--group", "finance")
    join(desk, "new", "approver", groups="finance")
    (request,) = desk.run(call("refund", **VOUCHER), by=asker).pending()

    refused = desk.decide(request, by=approver)
    assert (refused.status_code, mine(desk, approver)) == (403, [])
    assert "Another admin can confirm" in refused.text
    desk.command("user", "confirm", "new")
    assert mine(desk, approver) == [request["id"]]
    assert desk.decide(request, by=approver).status_code == 200


def test_an_admin_does_not_approve_what_a_token_of_their_making_asked_for(desk):
    desk.command("user", "change", "admin", "--group", "finance")
    join(desk, "new", "approver", groups="finance")
    admin = desk.session("admin")
    admin.submit("/settings/people/", name="program", role="agent")
    desk.tokens["seen"] = admin.make_token(user="program")
    desk.tokens["unseen"] = desk.command("token", "create", "program").stdout.strip()
    run, other = (desk.run(call("refund", **VOUCHER), by=each) for each in ("seen", "unseen"))
    (request,), (free,) = run.pending(), other.pending()

    assert "You made a token" in desk.decide(request, by="admin").text
    assert "as admin may have asked" in desk.decide(request, by="new").text
    assert mine(desk, "admin") == mine(desk, "new") == [free["id"]]
    assert desk.decide(free, by="admin").status_code == 200
    assert desk.decide(request, by="finance-approver").status_code == 200
    run.completes()
    assert AuditRecord.objects.get(run=run.id, action="call.started").fields["barred"] == [
        "admin",
        "program",
    ]


def test_nor_what_a_program_asked_for_whose_password_they_could_set(desk):
    desk.command("user", "change", "admin", "--group", "finance")
    accept(desk, "agent", reset(desk.session("admin"), "agent"))
    (request,) = desk.run(call("refund", **VOUCHER), by="agent").pending()

    assert (desk.decide(request, by="admin").status_code, mine(desk, "admin")) == (403, [])
    assert "Not yet confirmed" in desk.page("/settings/people/agent/")


def submit(desk, headers=None, **names):
    body = {"tool": "refund", "arguments": VOUCHER} | names
    made = desk.api("POST", "/calls", body, by="agent", headers=headers).json()
    return made, desk.list("/approvals", run=made["run"])[0]


def test_the_account_that_an_end_user_names_is_a_requester(desk):
    desk.command("user", "change", "approver", "--group", "finance")
    made, request = submit(desk, user="Finance-APPROVER")
    refused = desk.decide(request, by="finance-approver")
    assert refused.status_code == 403 and "names you as its end user" in refused.text
    assert (mine(desk, "finance-approver"), mine(desk, "approver")) == ([], [request["id"]])

    desk.decide(request, by="approver")
    desk.work()
    receipt = desk.page(f"/audit/receipts/{made['run']}/{made['id']}/")
    assert "<b>finance-approver</b> has the name" in receipt
    listed = [Auditor(desk).listed(f"actor={name}") for name in ("finance-approver", "operator")]
    assert listed == [[made["id"]], []]
    assert (reconciled({}), len(reconciled({"barred": ["approver"]}))) == ([], 1)


def test_a_live_replay_keeps_the_end_user_who_asked(desk):
    run = desk.run(call("refund", **VOUCHER))
    Run.objects.filter(pk=run.id).update(user="finance-approver")
    run.pending()
    (request,) = run.replay("live", call("refund", **VOUCHER)).pending()

    assert "names you as its end user" in desk.decide(request, by="finance-approver").text


def test_the_card_knows_the_account_although_its_name_is_masked(blank_desk):
    desk = blank_desk.declare('[privacy]\nmask = ["email"]').start()
    join(desk, "finance@example.com", "approver", groups="finance")
    _, request = submit(desk, user="finance@example.com")

    card = desk.page(f"/approvals/{request['id']}/", "finance@example.com")
    assert "names you as its end user" in card
    assert desk.decide(request, by="finance@example.com").status_code == 403


@pytest.mark.parametrize("through", ["call", "span"])
def test_a_name_that_arrives_after_the_approval_voids_it(desk, through):
    trace = spans.span(1)["traceId"]
    headers = {"traceparent": f"00-{trace}-{1:016x}-01"}
    made, request = submit(desk, headers)
    desk.session("admin").submit("/halt/", scope="tool:refund")
    desk.decide(request, by="finance-approver")
    if through == "call":
        body = {"tool": "lookup", "user": "finance-approver"}
        desk.api("POST", "/calls", body, by="agent", headers=headers)
    else:
        spans.post(desk, spans.span(1, user__id="finance-approver"), by="agent")
    desk.command("resume", "--tool", "refund")
    desk.work()

    again = desk.list("/approvals", run=made["run"])[0]
    assert (again["status"], again["digest"] == request["digest"]) == ("pending", False)


def test_being_named_gives_an_account_no_rights(desk):
    body = {"tool": "ticket", "arguments": {"cost": 900}, "user": "operator"}
    made = desk.api("POST", "/calls", body, by="agent").json()
    (request,) = desk.list("/approvals", run=made["run"])

    assert desk.decide(request, by="operator").status_code == 403


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from("abcdef"), st.frozensets(st.sampled_from("abcxy"))))
def test_the_headcount_is_the_largest_set_without_a_common_hand(sponsors):
    people = [Actor(name, sponsors=theirs - {name}) for name, theirs in sponsors.items()]
    largest = max(
        size
        for size in range(len(people) + 1)
        for chosen in combinations(people, size)
        if not any(first.hands & second.hands for first, second in combinations(chosen, 2))
    )
    assert independence.headcount(people, 10) == largest
