"""A caller describes its function, so that reviewers get a typed form. It decides nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.arguments import described, schemas
from tests.harness.elsewhere import SETTINGS, act, submit

SCHEMA = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "description": "How many <seats>."},
        "cabin": {"$ref": "#/$defs/Cabin"},
        "note": {"anyOf": [{"type": "string", "pattern": "^(a+)+$"}, {"type": "null"}]},
    },
    "required": ["seats"],
    "additionalProperties": False,
    "$defs": {"Cabin": {"type": "string", "enum": ["economy", "business"]}},
    "x-risk": "L1",
}
BOOK = {"arguments": {"seats": 2}, "description": "Book seats. Risk: L1.", "parameters": SCHEMA}


@pytest.fixture
def blank_desk(blank_desk):
    return blank_desk.replace_settings(SETTINGS.replace("timeout_s = 0.5", "timeout_s = 60"))


def test_the_card_has_a_typed_form_and_says_whose_words_it_shows(desk):
    made, run = submit(desk, "hasty", **BOOK)
    assert (made["risk"], made["status"]) == ("L3", "pending")
    page = desk.page(f"/calls/{made['id']}/")
    assert "Its caller describes it as: Book seats." in page
    assert "How many &lt;seats&gt;." in page and ">business</option>" in page

    request = run.pending()[0]
    for edit, fault in [
        ({"seats": "two"}, "seats: 'two' is not of type 'integer'"),
        ({"seats": 1, "cabin": "first"}, "cabin: 'first' is not one of"),
        ({}, "'seats' is a required property"),
        ({"seats": 1, "wings": 2}, "'wings' was unexpected"),
    ]:
        assert fault in desk.decide(request, arguments=edit).json()["error"]["message"]
    run.approve(arguments=(edit := {"seats": 1, "cabin": "business", "note": None}))
    assert act(desk, made, "claim").json()["arguments"] == edit
    assert desk.command("audit", "verify").returncode == 0


def test_the_form_stays_for_a_second_try(desk):
    made, run = submit(desk, "hasty", **BOOK)
    run.approve(arguments={"seats": 1})
    act(desk, made, "claim"), act(desk, made, "result", {"no_answer": "It timed out."})
    assert desk.pass_time(61).settle(made, "retry").status_code == 200
    assert ">business</option>" in desk.page(f"/calls/{run.calls[1]['id']}/")


def test_the_settings_come_before_the_callers_word(desk):
    made, run = submit(desk, "refund", **BOOK | {"arguments": {"amount": 5}})
    assert "business" not in desk.page(f"/calls/{made['id']}/")
    run.approve(arguments={"amount": 4})


def test_a_value_that_the_caller_itself_gave_does_not_stand_in_an_edits_way(desk):
    made, run = submit(desk, "hasty", **BOOK | {"arguments": {"seats": "2", "note": "a"}})
    assert made["arguments"]["seats"] == "2"
    run.approve(arguments={"seats": "2", "note": "b"})


@pytest.mark.parametrize(
    "too_much", [{"description": "a" * 10_001}, {"parameters": {"title": "a" * 100_000}}]
)
def test_a_description_past_its_limit_is_refused(desk, too_much):
    response = desk.api("POST", "/calls", {"tool": "hasty"} | too_much, by="agent")
    assert response.status_code == 422 and next(iter(too_much)) in response.text


_WORDS = ["type", "enum", "anyOf", "allOf", "$ref", "properties", "required", "description", "a"]
_PARTS = st.recursive(
    st.sampled_from([None, 1, False, "#", "#/properties/a", "http://x/", "string", "null", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(_WORDS), _PARTS), _PARTS)
def test_whatever_a_caller_sends_becomes_a_valid_schema(properties, required):
    kept = described.of("", {"properties": properties, "required": required})["parameters"]
    assert schemas.flaws(kept) == []
    assert list(kept["properties"]) == list(properties)
