"""What a card shows of its run, and of the tool's other calls."""

from tests.harness.cards import open_card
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
    assert "Shall I? What operator last said Yes." in text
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
    records = text.partition("as the agent last read it")[2].partition("All else")[0]
    assert 'colour red The call has "blue". status delivered' in records
    assert "2222" in records and "1111" not in records and "pending" not in records


def test_a_write_since_the_reading_is_pointed_out(desk):
    made = [call("lookup", key="A-17"), *(call("undeclared", key="A-17", n=n) for n in (1, 2))]
    run = desk.run(*made, answers={"lookup": [{"status": "open"}], "undeclared": ["Closed it."]})
    text = open_card(desk, run.approve()).text
    assert "undeclared named it after this was read (succeeded)" in text
    assert "Closed it." in text.partition("The other writes of this run")[2]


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
