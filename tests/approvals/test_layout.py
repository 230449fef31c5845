"""Arguments are shown as what they are, and nothing of them is lost on the way."""

import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.web.display import markup
from approvals.evidence import layout
from approvals.evidence.layout import Layout
from tests.harness.basics import shared_data
from tests.harness.cards import open_card
from tests.harness.outside import call
from traces import payloads


def last_field(arguments, show=None, **schema):
    name = list(arguments)[-1]
    fields = Layout({"properties": {name: schema}}, show or {}).fields(arguments)
    return next(each for each in fields if each.name == name)


@pytest.mark.parametrize(
    ("arguments", "schema", "gloss"),
    [
        ({"amount_cents": 123456, "currency": "usd"}, {}, ""),
        ({"currency": "usd", "amount_cents": 123456}, {}, "1,234.56 USD"),
        ({"amount": 5000}, {"description": "In cents."}, "50.00"),
        (
            {"currency": "jpy", "amount": 5000},
            {"description": "In the smallest unit."},
            "5,000 JPY",
        ),
        ({"currency": "KWD", "amount": 5000}, {"description": "In minor units."}, "5.000 KWD"),
        ({"currency": "usd", "amount": 5000}, {"type": "integer"}, ""),  # It may be cents, or not.
        ({"currency": "EUR", "amount": 19.999}, {"type": "number"}, "19.999 EUR"),
        ({"price": 12}, {"description": "The price in USD."}, "12.00 USD"),
        ({"amount_cents": 10**22 + 1}, {}, "100,000,000,000,000,000,000.01"),
        ({"currency": "usd", "quantity": 3}, {"type": "number"}, ""),
        ({"on": "2024-05-20"}, {}, "Monday 20 May 2024"),
        ({"at": "2024-05-20T09:05:00+02:00"}, {}, "Monday 20 May 2024, 09:05 UTC+02:00"),
        ({"at": "2024-05-20 09:05"}, {}, "Monday 20 May 2024, 09:05 (no time zone given)"),
        ({"at": 86400}, {"description": "A Unix time."}, "Friday 2 January 1970, 00:00 UTC"),
        ({"at": 10**30}, {"description": "A Unix time."}, ""),
        ({"on": "2024-02-30"}, {}, ""),
        ({"invoice": "2024-05-20-0012"}, {}, ""),
        ({"mode": 644}, {"description": "The Unix file mode."}, ""),
        ({"resume": 12}, {"description": "The epoch to resume training from."}, ""),
        (
            {"at": 0},
            {"description": "Seconds since the epoch."},
            "Thursday 1 January 1970, 00:00 UTC",
        ),
        ({"amount": 5000}, {"description": "In dollars, not cents."}, ""),
        ({"amount": 49.5}, {"description": "In dollars and cents."}, ""),
        ({"amount": 5000}, {"description": "In the smallest currency unit."}, ""),
        ({"currency": "EUR", "amount_usd": 20}, {"type": "number"}, "20.00 USD"),
        ({"currency": "EUR", "fee_percent": 2.5}, {"type": "number"}, ""),
        ({"currency": "EUR", "payment_id": 4711}, {"type": "number"}, ""),
    ],
)
def test_a_gloss_says_only_what_the_schema_does(arguments, schema, gloss):
    assert last_field(arguments, **schema).gloss == gloss


@pytest.mark.parametrize(
    ("arguments", "schema", "kind"),
    [
        ({"query": "delete from users"}, {}, "sql"),
        ({"query": "select a good hotel"}, {}, ""),
        ({"query": "VACUUM"}, {"description": "The SQL to run."}, "sql"),
        ({"text": "ls"}, {"contentMediaType": "application/x-sh"}, "shell"),
        ({"command": "ls"}, {}, "shell"),
        ({"oldText": "a", "newText": "b"}, {}, "diff"),
        ({"new_name": "b"}, {}, ""),
        ({"before": "2024-06-01", "after": "2024-05-01"}, {}, "date"),
        ({"before": "Y3Vy", "after": "c29y"}, {"description": "A pagination cursor."}, ""),
        ({"to": ["a@example.com"], "subject": "Hi", "body": "Hello"}, {}, "mail"),
        ({"title": "Hi", "body": "Hello"}, {}, ""),
    ],
)
def test_kinds_are_inferred(arguments, schema, kind):
    assert last_field(arguments, **schema).kind.name == kind


def test_two_empty_texts_are_both_shown():
    assert [each.name for each in Layout({}, {}).fields({"old": "", "new": ""})] == ["old", "new"]


TEXTS = st.text(st.sampled_from("ab \n\r'\"\\$#;-/*<&\0\u202e"), max_size=40)


@given(TEXTS, TEXTS)
def test_both_texts_can_be_read_back_from_their_diff(before, after):
    lines = layout.diff(before, after)
    end = "\n" if all(text[-1:] in ("", "\n") for text in (before, after)) else ""
    for text, left_out in ((before, "+"), (after, "-")):
        assert "\n".join("".join(x.parts) for x in lines if x.sign != left_out) + end == (
            text or end
        )


@given(TEXTS, st.sampled_from(["sql", "shell", "patch"]))
def test_highlighting_only_adds_colour(text, language):
    def seen(marked_up):
        return html.unescape(re.sub("<[^>]*>", "", marked_up))

    assert seen(markup.highlighted(text, language)) == seen(markup.plain(text))


def test_every_value_of_real_calls_is_laid_out_once():
    def values(fields):
        for each in fields:
            yield from values(each.inner) if each.inner else [each.value]

    recorded = json.loads(shared_data("openai_chat/taubench_gpt-4o_airline.json").read_text())
    actions = [action["kwargs"] for each in recorded for action in each["info"]["task"]["actions"]]
    assert len(actions) > 100
    for arguments in actions:
        laid = list(values(Layout({}, {}).fields(arguments)))
        assert laid == [value for _, value in payloads.leaves(arguments)]


def test_show_says_what_the_schema_does_not(blank_desk):
    show = 'show = { q = "sql", n = "money:usd-cents", b = "diff:a", command = "plain" }'
    desk = blank_desk.edit_settings("[tools.undeclared]", f"[tools.undeclared]\n{show}").start()
    made = call("undeclared", q="DROP <b>", n=1999, a="x = 1\n", b="x = 2\n", command="ls | wc")
    card = open_card(desk, desk.run(made))
    assert '<span class="code-keyword">DROP</span>' in card.html and "DROP <b>" in card.text
    assert "19.99 USD 1999" in card.text and "-x = 1" in card.text and "+x = 2" in card.text
    assert '<div class="value">ls | wc</div>' in card.html


def test_a_card_gives_every_amount_of_its_tool_in_one_unit(blank_desk):
    show = '[tools.undeclared]\nshow = { n = "money:usd-cents" }'
    rule = "[[rules]]\nname = 'few'\nwhen = \"recent('undeclared', '1h').size() > 9\"\nrisk = 'L3'"
    desk = blank_desk.edit_settings("[tools.undeclared]", show).declare(rule).start()
    for cents in range(1000, 1005):
        desk.run(call("undeclared", n=cents)).approve().until("completed")
    card = open_card(desk, desk.run(call("undeclared", n=990000)))
    assert "n 9,900.00 USD is far above the usual" in card.text
    assert "from 10.00 USD to 10.04 USD, with a median of 10.02 USD." in card.text
    counted, _, precedent = card.text.partition("The last decisions")
    assert 'n="10.04 USD"' in counted and 'n="10.04 USD"' in precedent
    checked = card.set(as_raw="on", raw='{"n": 99}').post(card.path + "try/")
    assert "<code>n</code> is then <b>0.99 USD</b>" in checked.text


def test_an_amount_in_cents_is_found_where_the_user_wrote_it_in_dollars(desk):
    made = call("undeclared", price_cents=152050, fee_cents=700, tip_cents=1200)
    text = open_card(desk, desk.run(made, input="Pay $1,520.50 for the 7 chairs.")).text
    assert "price_cents 152050 in the user's message" in text
    assert "Nowhere before the model wrote it: fee_cents, tip_cents." in text


@pytest.mark.parametrize(
    ("currency", "usual"), [("usd", "10.00 USD to 10.04 USD"), ("jpy", "1,000 to 1,004")]
)
def test_a_flag_never_puts_other_calls_in_a_currency_that_was_not_theirs(desk, currency, usual):
    def pay(cents, currency):
        return desk.run(call("undeclared", lines=[{"amount_cents": cents, "currency": currency}]))

    for cents in range(1000, 1005):
        pay(cents, "USD").approve().until("completed")
    assert f"it was from {usual}," in open_card(desk, pay(990000, currency)).text


@pytest.mark.parametrize(
    ("show", "mistake"),
    [
        ('amount = "money"', "must be sql, shell"),
        ('amuont = "money:usd"', "the tool has no amuont"),
        ('note = "diff:old"', "the tool has no old"),
    ],
)
def test_a_mistake_in_show_is_named(blank_desk, show, mistake):
    blank_desk.edit_settings("[tools.refund]", f"[tools.refund]\nshow = {{ {show} }}")
    checked = blank_desk.command("check")
    assert checked.returncode and mistake in checked.stdout + checked.stderr
