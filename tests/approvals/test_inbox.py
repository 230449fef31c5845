"""The inbox: what is mine, in what order, and where a decision leads."""

import random
import re

import pytest
from django.contrib.auth import get_user_model

from approvals import inbox, quorum
from approvals.evidence.card import Card
from approvals.models import Request
from tests.harness.accounts import ACCOUNTS
from tests.harness.cards import OpenCard, open_card
from tests.harness.outside import Http, call
from traces.models import Call

SOON = """
[[rules]]
name = "soon"
tools = ["refund"]
when = "args.amount == 7"
expires_s = 600
"""


def listed(desk, query="", by="approver"):
    return re.findall(r'class="row" href="/\w+/(\w+)/', desk.page(f"/approvals/{query}", by))


def ask(desk, tool="refund", by="operator", **arguments):
    return desk.run(call(tool, **arguments), by=by).pending()[0]


def lose_the_answer(desk, amount=1):
    run = desk.run(call("refund", amount=amount), answers={"refund": [Http(status=None)]}).approve()
    run.until("waiting")
    return run.calls[0]


def card(desk, request, by="approver", query=""):
    return OpenCard.at(desk.session(by), f"/approvals/{request['id']}/{query}")


def test_mine_is_what_the_gate_would_take_from_me_and_still_needs(blank_desk):
    desk = blank_desk.declare(
        """
        [[rules]]
        name = "outsider"
        tools = ["refund", "ticket"]
        when = "has(args.note)"
        self_approval = false
        """
    )
    desk.edit_settings("max_steps = 8", "ask_people = true").start()
    dice, people = random.Random(0), ["operator", "approver", "admin", "finance-approver"]
    for _ in range(40):
        note = {"note": "n"} if dice.random() < 0.3 else {}
        refund = {"amount": dice.choice([1, 2000]), "method": dice.choice(["card", "voucher"])}
        made = [call("refund", refund | note), call("ticket", cost=900, **note)]
        desk.run(
            dice.choice([*made, made[0], call("ask_person", question="?")]), by=dice.choice(people)
        )
    desk.work()
    for request in dice.sample(desk.list("/approvals"), 15):
        desk.decide(request, by=dice.choice(people))

    sizes = set()
    for user in get_user_model().objects.all():
        for token in ("", user.tokens.get().id):
            actor, expected = user.as_actor(token=token), set()
            for request in Request.objects.pending():
                seen = Card(request.call, request, actor)
                barred = seen.cannot_reject if request.call.is_the_desks else seen.cannot_approve
                if not barred and quorum.is_needed(actor, request, seen.approvers):
                    expected.add(request.id)
            assert {each.id for each in inbox.mine(actor)} == expected, (user, token)
            sizes.add(len(expected))
    assert len(sizes) > len(ACCOUNTS) // 2


def test_it_opens_on_mine_with_unknown_outcomes_and_then_the_most_urgent(blank_desk):
    desk = blank_desk.declare(SOON).start()
    usual = [ask(desk, amount=100 + number) for number in range(55)]
    theirs, twice = ask(desk, amount=1, method="voucher"), ask(desk, amount=2000)
    urgent, unknown = ask(desk, amount=7), lose_the_answer(desk)
    desk.decide(twice)

    assert listed(desk)[:3] == [unknown["id"], urgent["id"], usual[0]["id"]]
    assert 'aria-label="57 waiting"' in desk.page("/runs/", "approver")
    assert 'aria-label="59 waiting"' in desk.page("/runs/", "finance-approver")
    assert 'class="count"' not in desk.page("/runs/", "viewer")
    others = OpenCard.at(desk.session("approver"), "/approvals/?status=pending&q=voucher").text
    assert "not yours" in others
    half = OpenCard.at(desk.session("approver"), "/approvals/?status=pending&q=2000").text
    assert "you approved" in half and "1 of 2 approvals" in half

    mine = desk.list("/approvals", by="approver", mine="true", order="expires")
    assert [each["id"] for each in mine] == [each["id"] for each in (urgent, *usual)]
    assert theirs["id"] in [r["id"] for r in desk.list("/approvals", by="finance-approver", mine=1)]


def test_filters_narrow_the_list_and_each_count_is_what_its_link_lists(desk):
    voucher = ask(desk, amount=1, method="voucher", note='Zoë said "now" 100%')
    ticket, plain = ask(desk, "ticket", cost=900), ask(desk, amount=2)
    unknown = lose_the_answer(desk, 313.37)

    def found(query):
        return listed(desk, f"?{query}", "finance-approver")

    assert found("tool=ticket") == found("risk=L2") == [ticket["id"]]
    assert found("group=finance") == found("q=ZOË+%22now%22+100%25") == [voucher["id"]]
    assert found("q=313.37") == [unknown["id"]]
    assert found("agent=other") == found("q=%00+(") == found("tool=%00") == []
    assert found("agent=support&risk=L3") == [unknown["id"], voucher["id"], plain["id"]]
    page = desk.page("/approvals/?risk=L3", "finance-approver")
    links = re.findall(r'href="/approvals/\?([^"]+)"[^>]*>\s*<span>.*?<small>(\d+)', page)
    assert len(links) == 5
    for query, number in links:
        assert len(found(query.replace("&amp;", "&"))) == int(number)
    assert [r["id"] for r in desk.list("/approvals", tool="ticket", risk="L2")] == [ticket["id"]]
    assert desk.api("GET", "/approvals", order="soonest").status_code == 422


def test_a_decision_says_what_it_did_and_opens_the_next_of_mine(desk):
    first, _ = ask(desk, amount=1), ask(desk, amount=2, method="voucher")
    _, last = ask(desk, "ticket", cost=900), ask(desk, amount=2000)

    then = card(desk, first, query="?tool=refund").press(decision="approve")
    assert then.path == f"/approvals/{last['id']}/"
    assert "You approved refund. It is cleared to run." in then.text
    end = then.press(decision="approve")
    assert end.path == then.path
    assert "You approved refund. It has 1 of 2 approvals, and still waits." in end.text


def test_an_approval_under_a_halt_is_not_said_to_run(desk):
    request = ask(desk, amount=1)
    desk.command("halt", "--tool", "refund")
    opened = card(desk, request)
    assert "This call is halted." in opened.text
    assert "It is halted, and will not start" in opened.press(decision="approve").text
    assert "halted" in desk.page("/approvals/?status=approved").partition('class="row"')[2]


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("amount", [1, 2000])
def test_my_second_tap_is_mine_and_anothers_decision_is_theirs(desk, decision, amount):
    request = ask(desk, amount=amount)
    own, other = card(desk, request), card(desk, request, "admin")
    own.press(decision=decision)
    again = own.press(decision=decision)
    assert (again.status, "Your first tap had already done that" in again.text) == (200, True)
    assert len([s for s in desk.list(f"/runs/{request['run']}/steps") if "decision" in s]) == 1
    if (decision, amount) != ("approve", 2000):
        late = other.press(decision=decision)
        assert late.status == 409 and "first tap" not in late.text
        assert f"approver {decision.removesuffix('e')}ed refund." in late.text


def test_a_call_that_someone_else_settled_names_them(desk):
    unknown = lose_the_answer(desk)
    opened = OpenCard.at(desk.session("approver"), f"/calls/{unknown['id']}/")
    desk.settle(unknown, "failed", by="admin")
    late = opened.set(reason="I looked.").press(outcome="succeeded")
    assert late.status == 409
    assert "admin settled that refund did not take effect." in late.text


def test_a_grant_and_a_bulk_confirmation_say_what_they_did(desk):
    run, *others = (desk.run(call("ticket", cost=900 + n)) for n in range(3))
    granted = open_card(desk, run).press(decision="grant")
    assert "may call ticket 5 more times without asking, with the same cost." in granted.text
    chosen = [f"{r['id']}:{r['digest']}" for each in others for r in each.pending()]
    desk.command("halt")
    landing = desk.session("approver").submit("/approvals/confirm/", chosen=chosen)
    said = desk.page(landing.headers["Location"], "approver")
    assert (
        "You confirmed 2 calls: ticket (2). Halted, and not starting until that is lifted: 2."
        in said
    )


def test_a_card_says_who_else_has_it_open_for_as_long_as_they_do(desk):
    request = ask(desk, amount=1)
    path = f"/calls/{request['call']}/company/"
    card(desk, request, "admin")
    assert "open too" not in card(desk, request).text  # A link's preview opens nothing.
    assert "open too" not in desk.session("admin").submit(path).text
    assert "admin has this open too" in card(desk, request).text
    desk.session("admin").submit(path, left="")
    desk.session("viewer").submit(path)
    assert "viewer has this open too" in desk.session("approver").submit(path).text
    assert "open too" not in card(desk.pass_time(21), request).text
    assert Call.objects.get().status == "pending"
