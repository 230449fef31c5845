"""Repair changes only what has one reading."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals import arguments
from approvals.arguments import schemas
from tests.harness.basics import shared_data
from tests.harness.strategies import any_json
from traces.formats import portable

INTEGER, NUMBER, TEXT, FLAG = ({"type": t} for t in ("integer", "number", "string", "boolean"))
TEXTS = {"type": "array", "items": TEXT}
ACTION = {"enum": ["delete", "keep"]}
POINT = {"type": "object", "properties": {"x": INTEGER, "unit": {"default": "m"}}}
PARTS = [
    INTEGER,
    NUMBER,
    TEXT,
    FLAG,
    TEXTS,
    ACTION,
    {"anyOf": [INTEGER, {"type": "null"}]},
    {"anyOf": [TEXTS, TEXT]},
    {"oneOf": [INTEGER, FLAG]},
    {"type": "array", "items": {"type": "array", "items": NUMBER}},
]


def read(part, value):
    parameters = {"type": "object", "properties": {"v": part}, "$defs": {"point": POINT}}
    return arguments.read(json.dumps({"v": value}), parameters)


@pytest.mark.parametrize(
    ("part", "given", "repaired"),
    [
        (INTEGER, "10", 10),
        (INTEGER, 2.0, 2),
        (FLAG, "true", True),
        (TEXTS, '["a"]', ["a"]),
        (TEXTS, "a", ["a"]),
        (ACTION, "Delete", "delete"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "3", 3),
        ({"$ref": "#/$defs/point"}, '{"x": "1"}', {"x": 1, "unit": "m"}),
    ],
)
def test_what_has_one_reading_is_repaired_and_noted(part, given, repaired):
    result = read(part, given)
    assert repr(result.value) == repr({"v": repaired})
    assert result.repairs


@pytest.mark.parametrize(
    ("draft", "first", "rest"),
    [
        ("http://json-schema.org/draft-07/schema#", "items", "additionalItems"),
        ("https://json-schema.org/draft/2020-12/schema", "prefixItems", "items"),
    ],
)
def test_a_tuple_is_repaired_item_by_item_in_either_draft(draft, first, rest):
    pair = {"type": "array", first: [TEXT, INTEGER], rest: FLAG}
    parameters = {"$schema": draft, "type": "object", "properties": {"v": pair}}
    assert arguments.read('{"v": ["1", "2", "true"]}', parameters).value == {"v": ["1", 2, True]}


@pytest.mark.parametrize(
    ("part", "given"),
    [
        (ACTION, "archive"),
        ({"enum": ["a", "A", "Ab", "aB"]}, "AB"),
        (INTEGER, 2.5),
        (INTEGER, True),
        (INTEGER | {"maximum": 5}, 6),
        (NUMBER, "NaN"),
        (TEXTS, '["a", "b'),
        (TEXTS, '{"a": 1}'),
        (TEXT | {"pattern": "^[a-z-]+$"}, "abc\n"),
        (TEXT | {"pattern": r"^\d+$"}, "١٢"),
        (TEXT | {"format": "date-time"}, "tomorrow"),
    ],
)
def test_nothing_is_picked_clamped_or_completed(part, given):
    assert read(part, given).failure.type == "schema_violation"


@given(st.sampled_from(PARTS), any_json | any_json.map(json.dumps))
def test_valid_arguments_are_untouched_and_others_come_out_valid_or_refused(part, value):
    schema, result = schemas.compiled(part), read(part, value)
    if schema.accepts(value):
        assert (result.failure, result.value) == (None, {"v": value})
    assert result.failure or schema.accepts(result.value["v"])


@pytest.mark.parametrize(
    "file", ["github_mcp_tools", "tau2_airline_tools", "tau2_retail_tools", "tau2_telecom_tools"]
)
def test_real_schemas_load_and_translate(file):
    for tool in declarations_in(json.loads(shared_data(f"tool_schemas/{file}.json").read_text())):
        assert schemas.flaws(tool) == schemas.flaws(portable.parameters(tool)) == []


def test_real_schemas_that_are_not_valid_name_the_place():
    lines = shared_data("tool_schemas/bfcl_live_simple.jsonl").read_text().splitlines()
    for tool in (tool for line in lines for tool in declarations_in(json.loads(line)["function"])):
        flaws = schemas.flaws(tool)
        assert any(flaw.startswith("at type: 'dict' is not a type") for flaw in flaws)
        assert all(flaw.startswith("at ") for flaw in flaws)


def declarations_in(tools):
    assert tools
    return [tool.get("inputSchema") or tool["parameters"] for tool in tools]


def test_a_schema_may_not_point_outside_itself():
    (flaw,) = schemas.flaws({"properties": {"a": {"$ref": "http://127.0.0.1:9/a.json"}}})
    assert "inside this schema" in flaw
