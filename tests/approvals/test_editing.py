"""The edit form by itself: what is typed is what comes out, and nothing else changes."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.web.approvals.editor import Editor
from agentdesk.web.approvals.editor_fields import spell
from tests.harness.strategies import any_json, any_text, objects
from traces import payloads
from traces.refusals import Invalid

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
PARTS = st.sampled_from([{}, TEXT, NUMBER, {"type": "boolean"}, {"enum": ["a", 1, None]}])
PARAMETERS = {"properties": {"amount": NUMBER, "note": TEXT, "n": NUMBER}, "required": ["amount"]}
FORM = Editor.of(PARAMETERS, {"amount": 500, "note": "a", "n": 1})


def shown(form):
    inputs = {field.input_name: field.text for field in form.fields}
    inputs |= {field.omit_name: "on" for field in form.fields if field.left_out}
    inputs |= {"as_raw": "on"} if form.as_raw else {}
    return inputs | {"raw": form.raw, "mirrored": form.mirrored}


def raw(**changes):
    return spell(FORM.original | changes)


@given(objects, PARTS, st.booleans())
def test_a_form_that_is_sent_back_untouched_changes_nothing(values, part, as_raw):
    form = Editor.of({"properties": dict.fromkeys([*values, "extra"], part)}, values)
    assert form.filled(shown(form) | ({"as_raw": "on"} if as_raw else {})).edited() is None


@given(objects, PARTS, any_text.filter(bool))
def test_a_text_is_taken_as_typed_and_the_rest_keeps_every_bit(values, part, text):
    values = {"typed": ""} | values
    form = Editor.of({"properties": dict.fromkeys(values, part) | {"typed": TEXT}}, values)
    edited = form.filled(shown(form) | {"arg-0": text}).edited()
    assert payloads.dumps(edited) == payloads.dumps(values | {"typed": text})


@given(objects, objects, st.booleans())
def test_json_is_taken_as_typed(before, after, as_raw):
    posted = {"raw": json.dumps(after)} | ({"as_raw": "on"} if as_raw else {})
    edited = Editor.of({}, before).filled(posted).edited()
    expected = None if payloads.same(before, after) else after
    assert payloads.dumps(edited) == payloads.dumps(expected)


@given(objects, PARTS, any_text.filter(bool), st.lists(any_json, max_size=1), st.booleans())
def test_typing_carried_past_any_other_edit_means_the_same(theirs, part, text, value, as_raw):
    first, theirs = {"typed": "", "other": 1}, theirs | dict(zip(["typed"], value, strict=False))
    parameters = {"properties": dict.fromkeys(theirs, part) | {"typed": TEXT}}
    posted = {"raw": spell(first | {"typed": text}), "as_raw": "on"} if as_raw else {"arg-0": text}
    later = Editor.of(parameters, first, theirs)

    carried = Editor.of(parameters, first).filled(posted).carried_to(later)
    edited = later.filled(shown(carried)).edited()
    assert payloads.same(theirs if edited is None else edited, theirs | {"typed": text})


@given(objects, any_text, st.booleans())
def test_no_hidden_field_changes_the_json_in_view(typed, text, was_copied):
    form = FORM.filled({"arg-1": text})
    posted = shown(form.with_raw_following() if was_copied else form)
    with suppress(Invalid):
        edited = FORM.filled(posted | {"raw": json.dumps(typed), "as_raw": "on"}).edited()
        assert payloads.same(FORM.original if edited is None else edited, typed)


def test_each_field_keeps_its_type():
    parts = {"zip": TEXT, "n": NUMBER, "dry": {"type": "boolean"}, "tags": {"type": "array"}}
    posted = {"arg-0": "007", "arg-1": str(2**64 + 1), "arg-2": "false", "arg-3": '["a"]'}
    edited = Editor.of({"properties": parts}, {}).filled(posted).edited()
    assert edited == {"zip": "007", "n": 2**64 + 1, "dry": False, "tags": ["a"]}


@pytest.mark.parametrize(
    ("posted", "expected"),
    [
        ({"arg-0": "19.990"}, {"amount": 19.99, "note": "a", "n": 1}),
        ({"arg-0": "500.0"}, {"amount": 500.0, "note": "a", "n": 1}),
        ({"arg-1": "19.990"}, {"amount": 500, "note": "19.990", "n": 1}),
        ({"arg-1": ""}, {"amount": 500, "note": "", "n": 1}),
        ({"omit-arg-1": "on"}, {"amount": 500, "n": 1}),
        ({"arg-2": ""}, {"amount": 500, "note": "a"}),
        ({"arg-0": "5", "raw": raw(amount=5, n=2)}, {"amount": 5, "note": "a", "n": 2}),
        # The check had copied the field into the JSON, where it was then changed.
        (
            {"arg-0": "5", "as_raw": "on", "raw": '{"amount": 6}', "mirrored": raw(amount=5)},
            {"amount": 6},
        ),
        ({"arg-0": "5", "as_raw": "on", "raw": raw(), "mirrored": raw(amount=5)}, None),
    ],
)
def test_what_typing_comes_to(posted, expected):
    assert payloads.dumps(FORM.filled(posted).edited()) == payloads.dumps(expected)


@pytest.mark.parametrize(
    ("posted", "at", "words"),
    [
        *(
            ({"arg-0": text}, "arg-0", "amount: This is not a number")
            for text in ("1,200", "007", "5 euros", " ", "NaN", "1e999", "\u0665")
        ),
        *(
            ({"arg-0": text}, "arg-0", "amount: .* cannot be sent exactly")
            for text in ("9007199254740993.0", "0.12345678901234567890", "1e-400", "1e-" + "9" * 30)
        ),
        ({"arg-0": ""}, "arg-0", "amount: It is required"),
        ({"arg-1": "b", "omit-arg-1": "on"}, "arg-1", "note: .* also marked to be left out"),
        ({"arg-0": "5,", "as_raw": "on", "raw": raw(n=2)}, "arg-0", "amount: This is not"),
        *(
            ({"arg-0": "5"} | posted, "arg-0", "amount: The JSON did not match its field")
            for posted in (
                {"raw": raw(amount=6)},
                {"raw": raw(amount=6), "mirrored": raw(amount=5)},
                {"as_raw": "on", "raw": raw()},
                {"as_raw": "on", "raw": raw(n=2)},
                {"as_raw": "on", "raw": raw(amount=50), "mirrored": raw(amount=50)},
            )
        ),
        ({"raw": '{"n": [0.10000000000000000001]}'}, "raw", "n: .* cannot be sent exactly"),
        ({"raw": '{"n": 1, "n": 2}'}, "raw", '"n" appears twice'),
        ({"raw": ""}, "raw", "The JSON cannot be read"),
        ({"raw": "[]"}, "raw", "must be a JSON object"),
    ],
)
def test_what_has_no_exact_reading_is_refused_at_its_input(posted, at, words):
    form = FORM.filled(posted)
    with pytest.raises(Invalid, match=words) as refused:
        form.edited()
    assert list(form.faults(str(refused.value))) == [at]


def test_the_gates_objections_go_to_their_fields():
    said = "note: 'a; b' is too long; n[0].x: too small; arguments: 'amount' is a required property"
    assert FORM.faults(said) == {
        "arg-0": "'amount' is a required property",
        "arg-1": "'a; b' is too long",
        "arg-2": "n[0].x: too small",
    }
    assert FORM.faults("The limit is 4000.") == {}
