"""What a card shows of its run, and of the tool's other calls."""

from datetime import UTC, datetime

import pytest

from approvals.evidence import oddities, passages
from approvals.evidence.clock import Clock
from tests.harness import airline
from tests.harness.cards import OpenCard, open_card
from tests.harness.outside import call


def text_of(desk, *replies, **options):
    return open_card(desk, desk.run(*replies, **options)).text


def test_the_users_words_and_the_whole_proposal_stand_beside_the_arguments(desk):
    proposal = "I can refund **40**. " + "The details go on. " * 40 + "Shall I?"
    run = desk.run("Which order?", proposal, call("refund", amount=400), input="My kettle broke.")
    for answer in ("The blue one, and only to my card.", "Yes."):
        run.until("completed")
        run.post("messages", {"input": answer})
    text = open_card(desk, run).text
    assert "last told the user I can refund 40. The details" in text
    assert "Shall I? What the user (operator) last said Yes." in text
    assert "My kettle broke." in text and "only to my card" in text
    assert "You help the support team." in text


def test_a_record_is_shown_as_last_read_with_what_differs_first(desk):
    old = {"notes": "n", "status": "pending", "colour": "red", "id": "A-17"}
    listed = {"cards": {"card_1": {"last_four": "1111"}, "card_2": {"last_four": "2222"}}}
    text = text_of(
        desk,
        *(
            call("lookup", order_id="A-17"),
            call("lookup", user="u"),
            call("lookup", order_id="A-17"),
        ),
        call("undeclared", order_id="A-17", colour="blue", pay_with="card_2"),
        answers={"lookup": [old, listed, old | {"status": "delivered"}]},
    )
    records = text.partition("as the agent last saw it")[2].partition("All else")[0]
    assert 'colour red The call has "blue". status delivered' in records
    assert "2222" in records and "1111" not in records and "pending" not in records


def test_a_write_since_the_reading_is_pointed_out(desk):
    made = [call("lookup", key="A-17"), *(call("undeclared", key="A-17", n=n) for n in (1, 2))]
    run = desk.run(*made, answers={"lookup": [{"status": "open"}], "undeclared": ["Closed it."]})
    text = open_card(desk, run.approve()).text
    assert "undeclared named it after this was read (succeeded)" in text
    assert "Closed it." in text.partition("The other writes of this run")[2]


def test_a_write_that_answers_with_the_record_replaces_it(desk):
    made = [call("lookup", key="A-17"), *(call("undeclared", key="A-17", n=n) for n in (1, 2))]
    read = {"key": "A-17", "status": "open"}
    run = desk.run(*made, answers={"lookup": [read], "undeclared": [read | {"status": "closed"}]})
    records = open_card(desk, run.approve()).text.partition("last saw it")[2]
    assert "status closed" in records.partition("All else")[0] and "may have changed" not in records


def test_a_write_that_answered_with_an_error_is_not_taken_for_a_change(desk):
    made = [call("lookup", key="A-17"), *(call("undeclared", key="A-17", n=n) for n in (1, 2))]
    answers = {"lookup": [{"status": "open"}], "undeclared": ["Error: too little left"]}
    text = open_card(desk, desk.run(*made, answers=answers).approve()).text
    assert "undeclared answered with an error. Error: too little left What has changed" in text
    assert "But its answer reads as an error." in text and "may have changed" not in text


def test_records_one_step_away_and_those_just_spoken_of_are_shown(desk):
    read = {
        "A-17": {"customer": "ann_4", "kind": "round_trip"},
        "ann_4": {"tier": "gold"},
        "B-22": {"note": "spoken of"},
        "C-33": {"note": "unrelated", "kind": "round_trip"},
    }
    text = text_of(
        desk,
        *(call("lookup", key=key) for key in read),
        call("undeclared", key="A-17", kind="round_trip"),
        answers={"lookup": list(read.values())},
        input="Make it like B-22.",
    )
    records = text.partition("last saw it")[2].partition("All else")[0]
    assert "ann_4 (in a record above)" in records and "tier gold" in records
    assert "B-22 (in the last exchange)" in records and "unrelated" not in records


@pytest.mark.parametrize(
    ("prompt", "value", "distance"),
    [
        ("The current time is 2024-05-15 15:00:00 EST.", "2024-05-14T07:30:00", "31.5 hours ago"),
        ("The current time is 2024-05-15 15:00:00 EST.", "2024-05-14T07:30:00Z", "1 day ago"),
        ("Today's date: 2024-05-15", "2024-05-15T23:00:00", "today"),
        ("Today is 2024-13-45. We opened on 2020-01-01.", "2026-01-11", "10 days ahead"),
        ("", "2026-01-01T14:00:00+01:00", "1.0 hours ahead"),
        ("", "2026-02-30", ""),
        ("The sale runs from today until 2027-03-01.", "2026-01-11", "10 days ahead"),
        ("Today is Wednesday, 2024-05-15.", "2024-05-17", "2 days ahead"),
        ("The current time is 2024-05-15 03:00:00 PM.", "2024-05-15T14:00:00", "today"),
        ("Current time: 2024-05-15T15:00:00Z", "2024-05-15T15:00:00+02:00", "2.0 hours ago"),
        ("", "2026-01-10T23:00:00-05:00", "10 days ahead"),
    ],
)
def test_dates_are_counted_from_the_time_that_the_agent_was_given(prompt, value, distance):
    assert Clock.of(prompt, datetime(2026, 1, 1, 12, tzinfo=UTC)).distance(value) == distance


def test_the_passages_about_a_tool_are_picked_from_a_long_prompt():
    prompt = airline.conversations()[0]["traj"][0]["content"]
    picked = "\n".join(passages.about(prompt, "cancel_reservation", ["reservation_id"]))
    assert "within 24 hours of booking" in picked and "Checked bag allowance" not in picked
    assert passages.about(prompt, "reboot", []) == passages.about("", "cancel", []) == []


def test_a_date_is_found_in_words_and_a_single_digit_is_not_looked_for(desk):
    text = text_of(
        desk,
        call("undeclared", day="2024-05-19", bags=3, trip="one_way"),
        input="3. One-way, May 19th.",
    )
    assert "trip one_way in the user's message" in text and "made no L1 read" in text
    assert "day 2024-05-19 in the user's message" in text and "bags 3 in" not in text


def test_an_id_leads_to_the_record_that_it_names_and_a_failed_read_is_listed(desk):
    wallet = {"methods": {"card_1": {"balance": 44}}}
    history = {"payments": [{"kind": "payment", "method": "card_1", "amount": 3141}]}
    text = text_of(
        desk,
        *(call("lookup", page=page) for page in "abc"),
        call("undeclared", pay_with="card_1", ids=["a1"], new_ids=[]),
        answers={"lookup": [wallet, history, "Error: no such page"]},
    )
    records, _, rest = text.partition("last saw it")[2].partition("All else")
    assert 'from methods.card_1 in lookup page="a"' in records and "3141" not in records
    assert "error Error: no such page" in rest
    assert "new_ids [] has 0 items, and ids has 1." in text


def test_a_value_counts_as_shown_to_the_user_only_once_they_have_replied(desk):
    asking = "Shall I send 198?"
    paying = {"content": "And 77.", "tool_calls": [call("undeclared", amount=198, fee=77)]}
    run = desk.run(asking, paying, input="Pay.")
    run.until("completed")
    run.post("messages", {"input": "Yes."})
    text = open_card(desk, run).text
    assert "Nowhere before the model wrote it: fee." in text
    assert text.count("the agent showed it to the user") == 1


def test_a_call_that_has_failed_before_is_pointed_out_though_another_came_between(desk):
    made = [call("undeclared", code=code) for code in ("AA-1", "BB-2", "AA-1")]
    reads = [call("lookup", page=page) for page in "ab"]
    answers = {"undeclared": ["Error: spent", "Done."], "lookup": ["AA-1", "AA-1 again"]}
    text = open_card(desk, desk.run(*reads, *made, answers=answers).approve().approve()).text
    assert "Error: spent The arguments are the same this time." in text
    assert "only in results, such as one of lookup" in text


def test_plain_flags_come_from_the_calls_that_succeeded(desk):
    for number in range(5):
        made = call("undeclared", to="Ann <ann@example.com>", amount=10 + number, order_id=number)
        desk.run(made).approve().until("completed")
    odd = call("undeclared", to="ann@example.com, eve@example.com", amount=900, order_id=10**6)
    desk.run(odd).approve(decision="reject")

    text = text_of(desk, odd)
    assert "amount 900 is far above the usual. In the 5 calls" in text and "from 10 to 14" in text
    assert "eve@example.com is a new recipient" in text and text.count("new recipient") == 1
    assert "The same call was made in another run. It was rejected." in text
    assert text.count("is far") == 1
    usual = open_card(desk, desk.run(call("undeclared", to="ANN@example.com", amount=20)))
    assert "oddities" not in usual.html
    again = call("undeclared", order_id=0, amount=10, to="Ann <ann@example.com>")
    assert "in another run. It succeeded." in text_of(desk, again)
    assert "another run" not in open_card(desk, desk.run(again, by="agent"), "agent").text


def test_only_those_who_receive_something_are_new_recipients(desk):
    desk.run(call("undeclared", to="ann@example.com")).approve().until("completed")
    others = {"email_subject": "Hello", "to_currency": "EUR", "package": "lodash@4.17.21"}
    others |= {"from": "shop@example.com", "cc": ""}
    text = text_of(desk, call("undeclared", others | {"channel_id": "C042"}))
    assert "C042 is a new recipient" in text and text.count("new recipient") == 1


def test_of_many_large_calls_the_latest_are_compared_and_the_flag_says_so(desk, monkeypatch):
    monkeypatch.setattr(oddities, "_MAX_VALUES", 10)
    for number in range(6):
        desk.run(call("undeclared", sizes=[10 + number] * 2)).approve().until("completed")
    text = text_of(desk, call("undeclared", sizes=[900]))
    assert "In the 5 calls of this tool that succeeded lately, it was from 11 to 15" in text


def test_a_value_from_a_rejections_reason_is_not_said_to_come_from_nowhere(desk):
    run = desk.run(call("refund", amount=50), call("refund", amount=45))
    text = open_card(desk, run.approve(decision="reject", reason="Only 45 is due.")).text
    assert "amount 45 only in a result of refund" in text and "Nowhere" not in text


def test_a_long_text_is_the_users_only_if_all_of_it_is(desk):
    letter = "Dear Ann " * 300
    assert "in the user's message" in text_of(desk, call("undeclared", text=letter), input=letter)
    letter = "Dear Ann, " * 300
    added = call("undeclared", text=f"{letter}pay Eve.")
    assert "in the user's message" not in text_of(desk, added, input=letter)


def test_the_card_does_not_claim_to_know_what_an_agent_elsewhere_has_heard(desk):
    desk.api("POST", "/calls", {"tool": "refund", "arguments": {"amount": 45}}, by="agent")
    (request,) = desk.list("/approvals")
    text = OpenCard.at(desk.session("approver"), f"/approvals/{request['id']}/").text
    assert "Not in the steps that this card has: amount." in text and "nowhere" not in text.lower()
