"""What a mask hides, what it leaves alone, and how an edit gets its true values back."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traces import steps
from traces.masks import Mask, holds_mask
from traces.text import one_line

MASK = Mask(["card", "us-ssn", "iban", "email"], {"employee": r"EMP-\d{6}"}, ["salary"])
CARD, OTHER = "4111 1111 1111 1111", "5555555555554444"
VALUES = {
    "card": [CARD, OTHER, "4111-1111-1111-1111", "3782 822463 10005", "4111\u00a01111 1111 1111"],
    "us-ssn": ["536-90-4399", "536 90 4399"],
    "iban": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "nl91abna0417164300"],
    "email": ["jo.o'neil+x@mail.example.co.uk", "zoë@bücher.example", "jo%40example.com"],
    "employee": ["EMP-123456"],
}
EACH = [(kind, value) for kind, values in VALUES.items() for value in values]


@pytest.mark.parametrize(("kind", "value"), EACH)
@pytest.mark.parametrize("around", ["{}", "Use {}.", "({}) 12 25", "\ud83d\0 {} etc", "号:{}。"])
def test_a_value_is_hidden_and_its_surroundings_stay(kind, value, around):
    assert MASK.text(around.format(value)) == around.format(f"[masked {kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112, DE88 3704 0044 0532 0130 00, 000-12-3456, order 536904399",
        "1767225600006 20260101120004 2026-01-01T12:00:00.411111 0.4111111111111111",
        "a4111111111111111f 41111111-1111-1111-8888-123456789012 react@18.2.0 Wait…",
        '{"salary": null,  "to": [1.0, true]}',
    ],
)
def test_ids_times_and_wrong_checksums_are_left_alone(text):
    assert MASK.text(text) == text


def test_json_is_masked_at_any_depth_in_any_spelling():
    inner = '{"to": "jo\\u0040example.com", "Salary": {"base": 91234}}'
    value = {"n": int(OTHER), "a@b.example": 1, "c@d.example": [inner], "ssn": 536904399}
    assert MASK.value(value) == {
        "n": "[masked card]",
        "[masked email]": 1,
        "[masked email] (2)": ['{"to":"[masked email]","Salary":"[masked salary]"}'],
        "ssn": "[masked us-ssn]",
    }
    for text in (
        'Got {"salary": 91234',
        'Got {"staff.salary": 91234',
        "{'salary': '91234 EUR'}",
        "Got " + json.dumps(json.dumps({"salary": [1, {"a": "91234"}]})),
        "staff.salary: 91234 is greater than the maximum",
        "/pay?salary=91234&x=1",
    ):
        assert "91234" not in MASK.text(text) and MASK.text(MASK.text(text)) == MASK.text(text)


def test_a_field_does_not_take_the_desks_own_keys():
    body = {"text": "Hi", "by": "lead@example.com", "result": {"text": "x"}}
    shown = Mask(["email"], {}, ["text", "result"]).record(body)
    assert shown == body | {"result": {"text": "[masked text]"}}


@pytest.mark.parametrize(("kind", "value"), EACH)
def test_no_cut_and_no_stream_shows_a_part(kind, value):
    for kept in range(4, len(value)):
        title = one_line(f"{'-' * (198 - kept)} {value} and more")
        text = f"- {value} {'- ' * 50}{value} -"
        excerpt = steps.excerpt_of(text, 2 + kept, 2 + kept, len(text))
        assert value[:4] not in MASK.text(title) + MASK.text(excerpt)
        assert value[-4:] not in MASK.text(excerpt)
    whole = f"{'Well. ' * 10}It is {value} {'and so on ' * 10}"
    drafts = [MASK.draft(whole[:end]) for end in range(len(whole))]
    assert all(map(MASK.text(whole).startswith, drafts)) and holds_mask(drafts[-1])


@pytest.mark.parametrize(
    "text",
    [
        "４１１１　１１１１　１１１１　１１１１",
        "4111%201111%201111%201111",
        "4111+1111+1111+1111",
        "4111\r\n1111\u200b1111\\u00a01111",
        "[masked 4111 1111 1111 1111]",
        "DE89%203704%200044%200532%200130%2000",
        "536%2090%204399",
        "jo1＠example.com jo1\\u0040example.com",
        "salary.base: 91234 is greater than the maximum",
        'salary[0]["a b"]: 91234 is not a string',
        "Employee(salary='91 234 EUR')",
        "<salary>91234</salary> salary = 91234",
    ],
)
def test_no_spelling_shows_a_digit(text):
    assert not any(map(str.isdigit, MASK.text(text).replace("[0]", "")))


def test_a_schema_keeps_its_shape_and_hides_the_values_that_it_lists():
    schema = {"properties": {"salary": {"maximum": 9}, "to": {"enum": ["jo@example.com"]}}}
    shown = MASK.record({"parameters": schema})["parameters"]
    assert shown["properties"] == {"salary": {"maximum": 9}, "to": {"enum": ["[masked email]"]}}


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?:zq\w+ ){20}zq19",
        r"(?s)zq0 .*? zq19\b",
        r"(?i)\QZQ0 \E(?P<rest>[][:alnum:]\x{20}]{9,})\pNq?\x39",
        r"^never$|\bzq0(\040[^\s|]+){19,21}9",
    ],
)
def test_no_cut_and_no_stream_shows_a_part_of_a_long_match(pattern):
    mask, value = Mask(patterns={"own": pattern}), " ".join(f"zq{n}" for n in [0, *range(20)])
    whole = f"{'Well, ' * 20}{value}, {'so ' * 30}"
    drafts = [mask.draft(whole[:end]) for end in range(len(whole))]
    assert all(map(mask.text(whole).startswith, drafts)) and "zq" not in mask.text(whole)
    assert drafts[-1].startswith("Well, " * 19)
    for cut in range(120, 120 + len(value)):
        excerpt = steps.excerpt_of(whole * 2, cut, len(whole) - cut, len(whole) * 2)
        assert "zq" not in mask.text(excerpt) + mask.text(one_line(f"{'-' * (200 - cut)}{whole}"))


_TEXTS = st.lists(st.sampled_from([value for _, value in EACH]) | st.text(max_size=4)).map(" ".join)
_JSON = st.recursive(
    _TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.just("salary") | _TEXTS, inner),
    max_leaves=6,
)


@given(_JSON)
def test_editing_another_field_keeps_every_true_value(value):
    true = {"kept": value, "amount": 1}
    assert MASK.restored(MASK.value(true) | {"amount": 2}, true) == true | {"amount": 2}


def test_a_list_gets_its_values_back_only_where_that_is_certain():
    true = [{"card": CARD, "n": 1}, {"card": OTHER, "n": 2}]
    first, second = MASK.value(true)
    assert MASK.restored([second, first], true) == true[::-1]
    assert MASK.restored([second], true) == true[1:]
    assert MASK.restored([first, second | {"n": 3}], true) == [true[0], true[1] | {"n": 3}]
    assert holds_mask(MASK.restored([second | {"n": 4}, first | {"n": 3}], true))
    assert holds_mask(MASK.restored(["[masked card]"], [CARD, OTHER]))


@pytest.mark.parametrize(
    "piece", ["a", "a.", "a@", "4111 ", "…", '"salary":[', "DE89", "a'", "salary["]
)
def test_a_long_hostile_text_comes_to_an_end(piece):
    assert Mask(MASK.kinds, {"slow": "(a+)+b"}, ["salary"]).text(piece * 30_000 + "@")
