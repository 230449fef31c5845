"""What a reviewer types on a card is what runs, and no refusal loses it."""

import json

import pytest
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session

from agentdesk.accounts.models import User
from approvals.models import Grant
from tests.harness.cards import OpenCard, open_card
from tests.harness.outside import Http, call

REASON = "\nOnly <b>one</b> item\ncame back. </textarea>"
NEEDY = '[agents.needy]\nmodel = "main"\ntools = ["*"]\nescalate_after = 1'


def refund(desk, **more):
    return desk.run(call("refund", amount=500, method="card", **more))


def typing(desk, run, **options):
    return open_card(desk, run, **options).type(amount="5").set(reason=REASON)


def assert_kept(card):
    assert (card.typed("amount"), card.values["reason"]) == ("5", REASON)


def amounts(run):
    run.until("completed")
    return [ran["amount"] for ran in run.script.ran()]


def sign_in_from(page, name="approver"):
    assert page.path == "/login/"
    back = page.html.partition('name="next" value="')[2].partition('"')[0]
    return OpenCard.at(page.visitor, page.visitor.sign_in(name, next=back).headers["Location"])


@pytest.mark.parametrize("button", ["approve", "edit"])
@pytest.mark.parametrize(
    ("editor", "as_raw"), [("fields", {}), ("json", {}), ("json", {"as_raw": "on"})]
)
def test_the_edit_runs_whichever_button_is_pressed(desk, button, as_raw, editor):
    card = open_card(desk, run := refund(desk)).set(**as_raw)
    if editor == "json":
        card.set(raw=card.values["raw"].replace("500", "5"))
    else:
        card.type(amount="5")
    assert card.press(decision=button).status == 200
    assert amounts(run) == [5]


@pytest.mark.parametrize("note", ["\n\nA b ", "a\r\nb", "a\0\u202e\ud83d", "", "&amp;</textarea>"])
def test_fields_that_are_left_alone_keep_every_bit(desk, note):
    proposed = {"note": note, "amount": 19.99, "ledger_id": 2**64 + 1, "method": "card"}
    untouched, edited = (desk.run(call("refund", proposed)) for _ in range(2))
    open_card(desk, untouched).press(decision="approve")
    open_card(desk, edited).type(order="a").press(decision="approve")
    desk.work()
    assert json.dumps(untouched.script.ran()) == json.dumps([proposed])
    assert "edit" not in [step.get("decision") for step in untouched.steps]
    assert json.dumps(edited.script.ran()) == json.dumps([proposed | {"order": "a"}])


@pytest.mark.parametrize("note", ["\n two\nlines \n", " ", ""])
def test_a_text_runs_as_it_was_typed(desk, note):
    open_card(desk, run := refund(desk, note="old")).type(note=note).press(decision="approve")
    run.until("completed")
    assert run.script.ran()[0]["note"] == note


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("amount", "5,0", "This is not a number"),
        ("amount", "", "It is required"),
        ("amount", "5001", "greater than the maximum of 5000"),
        ("order", "abc\n", "does not match"),
        ("ledger_id", "1,5", "This is not a whole number, such as 1200."),
        *(("ledger_id", text, "Write a whole number") for text in ("1.5", "7.0", "1e22")),
    ],
)
def test_what_does_not_fit_is_refused_at_its_field(desk, name, text, words):
    card = open_card(desk, run := refund(desk)).type(**{name: text}).set(reason=REASON)
    live = card.post(card.action.replace("decide", "try"))
    assert f'id="{card.input_of(name)}-fault" hx-swap-oob="innerHTML"><span>' in live.text

    refused = card.press(decision="approve")
    assert (refused.status, list(refused.faults)) == (422, [card.input_of(name)])
    assert words in refused.fault_at(name)
    assert f"{name}: " in refused.text
    assert (refused.typed(name), refused.values["reason"]) == (text, REASON)
    assert run.statuses == ["pending"]


def test_a_decimal_for_an_integer_is_refused_in_the_json_too(desk):
    card = open_card(desk, refund(desk)).set(raw='{"amount": 5, "ledger_id": 7.0}', as_raw="on")
    assert "ledger_id: Write a whole number" in card.press(decision="approve").faults["raw"]


def test_json_that_had_not_caught_up_with_a_field_is_shown_before_it_runs(desk):
    refused = typing(desk, run := refund(desk)).set(as_raw="on").press(decision="approve")
    assert (refused.status, json.loads(refused.values["raw"])["amount"]) == (422, 5)
    refused.press(decision="approve")
    assert amounts(run) == [5]


def test_a_second_tap_on_an_edit_says_that_it_was_recorded(desk):
    run, said = refund(desk), "Your edit was already recorded"
    mine, theirs = (
        open_card(desk, run, by).type(amount="2000").set(reason=REASON)
        for by in ("approver", "admin")
    )
    assert said not in mine.press(decision="approve").text
    assert said in mine.press(decision="approve").text
    assert said not in theirs.press(decision="approve").text
    assert said not in mine.type(amount="2001").press(decision="approve").text
    assert [step.get("decision") for step in run.steps].count("edit") == 1
    assert run.statuses == ["pending"]


def test_the_address_that_a_refusal_leaves_leads_to_the_card(desk):
    card = open_card(desk, run := refund(desk))
    for path in (card.action, f"{card.path}help/", f"/calls/{run.calls[0]['id']}/settle/"):
        assert OpenCard.at(card.visitor, path).path == card.path


def test_a_rejection_needs_no_readable_edit(desk):
    open_card(desk, run := refund(desk)).type(amount="five").press(decision="reject")
    assert run.statuses == ["rejected"]


def test_a_reason_is_measured_as_typed_and_never_cut(desk):
    card = typing(desk, run := refund(desk)).set(reason="a" * 2001)
    refused = card.press(decision="approve")
    assert (refused.status, refused.values["reason"]) == (422, "a" * 2001)
    assert "maxlength" not in refused.html
    refused.set(reason="a\n" * 1000).press(decision="approve")
    assert amounts(run) == [5]


def test_plain_approve_does_not_take_an_edit_whose_effect_is_unseen(desk):
    run = desk.run(call("purge", days=30), answers={"purge_preview": ["1 row", "303 rows"]})
    refused = open_card(desk, run).type(days="3").press(decision="approve")
    assert (refused.status, run.statuses) == (409, ["pending"])
    assert "303 rows" in refused.text
    refused.press(decision="approve")
    run.until("completed")
    assert run.script.ran() == [{"days": 3}]


def test_a_grant_never_runs_the_original_while_an_edit_is_typed(desk):
    run = desk.run(call("ticket", cost=900, host="a"))
    card = open_card(desk, run).type(cost="800").set(uses="7", fixed=["1"], reason=REASON)
    refused = card.press(decision="grant")
    assert (refused.status, run.statuses, Grant.objects.count()) == (422, ["pending"], 0)
    kept = refused.typed("cost"), *map(refused.values.get, ("uses", "fixed", "reason"))
    assert kept == ("800", "7", ["1"], REASON)

    refused = refused.type(cost="900").set(minutes="0").press(decision="grant")
    assert (refused.status, refused.values["reason"]) == (422, REASON)
    refused.set(minutes="9").press(decision="grant")
    run.until("completed")
    assert run.script.ran() == [{"cost": 900, "host": "a"}]
    assert [(each.fixed, each.uses) for each in Grant.objects.all()] == [({"host": "a"}, 7)]


@pytest.mark.parametrize("button", [{"decision": "approve"}, {"keep": ""}])
@pytest.mark.parametrize("editor", ["fields", "json"])
def test_typing_is_carried_over_another_approvers_edit(desk, button, editor):
    run = refund(desk, note="old", order="a")
    card = open_card(desk, run).set(reason=REASON)
    if editor == "json":
        typed = card.values["raw"].replace("500", "5").replace("old", "mine")
        card.set(raw=typed, as_raw="on")
    else:
        card.type(amount="5", note="mine")
    theirs = {"order": "b", "ledger_id": 7, "method": "card", "amount": 2000}
    desk.decide(run.pending()[0], by="admin", arguments=theirs)

    back = card.press(**button)
    assert (back.status, run.statuses) == (200 if "keep" in button else 409, ["pending"])
    assert back.values["reason"] == REASON
    assert "amount 2000 → 5" in back.text
    back.press(decision="approve")
    run.until("completed")
    assert run.script.ran() == [theirs | {"amount": 5, "note": "mine"}]


def test_an_untouched_form_does_not_undo_another_approvers_edit(desk):
    card = open_card(desk, run := refund(desk))
    desk.decide(run.pending()[0], by="admin", arguments={"method": "card", "amount": 2000})
    back = card.press(decision="approve")
    assert (back.status, back.typed("amount")) == (409, "2000")
    back.press(decision="approve")
    assert amounts(run) == [2000]


@pytest.mark.parametrize(
    ("meanwhile", "status", "words"),
    [
        (lambda desk, run: run.approve(by="admin"), 409, "already approved by admin"),
        (lambda desk, run: run.approve(decision="reject"), 409, "already rejected"),
        (lambda desk, run: run.post("cancel"), 409, "already cancelled"),
        (lambda desk, run: desk.pass_time(days=2).work(), 409, "request has expired"),
        (lambda desk, run: User.objects.update(role="viewer"), 403, "viewer role may not"),
        (lambda desk, run: User.objects.update(role="operator"), 403, "needs an approver"),
    ],
)
def test_typing_is_shown_when_the_card_has_no_form_any_more(desk, meanwhile, status, words):
    card = typing(desk, run := refund(desk)).type(ledger_id="12,3")
    meanwhile(desk, run)
    refused = card.press(decision="approve")
    assert (refused.status, words in refused.text) == (status, True)
    assert f"Your reason {' '.join(REASON.split())} amount 5 ledger_id 12,3" in refused.text


def test_a_reason_for_approving_never_becomes_one_for_settling(desk):
    run = desk.run(call("refund", amount=500), answers={"refund": [Http(status=None)]})
    card = typing(desk, run)
    run.approve(by="admin").until("waiting")
    refused = card.press(decision="approve")
    assert (refused.action.endswith("/settle/"), refused.values["reason"]) == (True, "")
    assert "came back." in refused.text


@pytest.mark.parametrize("button", [{"decision": "approve"}, {"decision": "reject"}, {"keep": ""}])
@pytest.mark.parametrize("cookies_too", [False, True])
def test_typing_survives_an_expired_sign_in_and_decides_nothing(desk, button, cookies_too):
    card = typing(desk, run := refund(desk))
    Session.objects.all().delete()
    card.visitor.cookies.delete("sessionid")
    if cookies_too:
        card.visitor.cookies.clear()

    back = sign_in_from(card.press(**button))
    desk.work()
    assert_kept(back)
    assert ("Nothing was sent." in back.text, run.statuses) == (True, ["pending"])
    assert OpenCard.at(back.visitor, back.path).typed("amount") == "500"
    back.press(decision="approve")
    assert amounts(run) == [5]


def test_typing_survives_a_sign_in_in_another_tab(desk):
    visitor, run = desk.visitor(), refund(desk)
    visitor.sign_in("approver")
    card = OpenCard.at(visitor, f"/approvals/{run.pending()[0]['id']}/")
    visitor.sign_in("approver")

    live = card.type(amount="5").set(reason=REASON).post(card.action.replace("decide", "try"))
    assert ("data-keeps-typing" in live.text, "Your changes" in live.text) == (True, False)
    refused = card.press(decision="approve")
    assert (refused.status, run.statuses) == (403, ["pending"])
    assert_kept(refused)
    refused.press(decision="approve")
    assert amounts(run) == [5]


@pytest.mark.parametrize("signed_in", [True, False])
def test_another_site_cannot_fill_the_form(desk, signed_in):
    card = typing(desk, run := refund(desk))
    visitor = card.visitor if signed_in else desk.visitor()
    elsewhere = {"Origin": "https://elsewhere.test"}
    for button in ({"decision": "approve"}, {"keep": ""}):
        answer = visitor.post(card.action, data=card.values | button, headers=elsewhere)
        assert "came back" not in answer.text
    if not signed_in:
        visitor.sign_in("approver")
    assert OpenCard.at(visitor, card.path).typed("amount") == "500"
    assert run.statuses == ["pending"]


def test_a_draft_that_nobody_came_back_for_is_not_readable_in_the_session(desk):
    card = typing(desk, refund(desk))
    card.visitor = desk.visitor()
    card.press(decision="approve")
    (kept,) = SessionStore(card.visitor.cookies["sessionid"])["drafts"].values()
    assert "came back" not in kept


def signed_out(desk, card):
    card.visitor = desk.visitor()
    return card.press(decision="approve")


def test_a_draft_is_not_given_to_someone_else_who_signs_in(desk):
    back = sign_in_from(signed_out(desk, typing(desk, refund(desk))), "admin")
    assert (back.typed("amount"), back.values["reason"]) == ("500", "")


def test_a_post_of_only_the_visible_fields_keeps_its_typing(desk):
    card = typing(desk, refund(desk))
    card.values = {card.input_of("amount"): "5", "reason": REASON}
    assert_kept(sign_in_from(signed_out(desk, card)))


@pytest.mark.parametrize(("size", "status", "sessions"), [(10, 302, 1), (10**6, 413, 0)])
def test_a_stranger_learns_of_no_card_and_stores_little(desk, size, status, sessions):
    for path in (open_card(desk, refund(desk)).action, "/approvals/req_none/decide/"):
        before = Session.objects.count()
        answer = desk.visitor().post(path, data={"reason": "x" * size})
        assert (answer.status_code, "sessionid" in answer.cookies) == (status, bool(sessions))
        assert Session.objects.count() == before + sessions


def test_typing_too_long_to_keep_comes_back_by_sending_it_again(desk):
    card = open_card(desk, run := refund(desk)).type(note=(note := "long " * 50_000))
    assert "Sign in in another tab" in signed_out(desk, card).text
    card.visitor.sign_in("approver")
    assert (card.press(decision="approve").typed("note"), run.statuses) == (note, ["pending"])


def test_a_draft_lasts_an_hour_but_the_sign_in_after_it_lasts_longer(desk):
    card, before = typing(desk, refund(desk)), Session.objects.count()
    signed_out(desk, card)  # in a browser that nobody comes back to
    signed_out(desk, card).visitor.sign_in("approver")

    desk.pass_time(minutes=61).upkeep()
    assert Session.objects.count() == before + 1
    assert OpenCard.at(card.visitor, card.path).typed("amount") == "500"


def settling(desk):
    run = desk.start().run(call("refund", amount=1), answers={"refund": [Http(status=None)]})
    run.approve().until("waiting")
    card = OpenCard.at(desk.session("approver"), f"/calls/{run.calls[0]['id']}/")
    return run, card.set(reason=REASON), "reason", {"outcome": "succeeded"}


def helping(desk):
    run = (
        desk.declare(NEEDY)
        .start()
        .run(call("lookup"), agent="needy", answers={"lookup": [Http("Down", 503)]})
    )
    return run, open_card(desk, run).set(text=REASON), "text", {"as_result": ""}


@pytest.mark.parametrize("begin", [settling, helping])
def test_the_other_forms_keep_their_text_too(blank_desk, begin):
    run, card, name, button = begin(blank_desk)
    before, card.visitor = run.statuses, blank_desk.visitor()
    back = sign_in_from(card.press(**button))
    assert (back.values[name], run.statuses) == (REASON, before)

    back.visitor.sign_in("approver")
    refused = back.press(**button)
    assert (refused.status, refused.values[name], run.statuses) == (403, REASON, before)

    OpenCard.at(blank_desk.session("admin"), back.path).set(**{name: "Seen."}).press(**button)
    late = refused.press(**button)
    assert (late.status, "came back." in late.text) == (409, True)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ('{"a": [1.5]}', {"a": [1.5]}),
        ("one\ntwo", "one\ntwo"),
        ('{"a": 1, "a": 2}', '{"a": 1, "a": 2}'),
        ("[0.10000000000000000001]", "[0.10000000000000000001]"),
    ],
)
def test_a_result_that_a_person_gives_loses_nothing(blank_desk, text, result):
    run, card, _, button = helping(blank_desk)
    card.set(text=text).press(**button)
    assert run.calls[-1]["result"] == result
