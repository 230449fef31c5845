"""A schema that lists properties is closed, at any depth, unless it says otherwise."""

import json

import pytest

from approvals import arguments

A, B = {"properties": {"a": {}}}, {"properties": {"b": {}}}


def refused(schema, value):
    failure = arguments.read(json.dumps(value), schema | {"$defs": {"a": A}}).failure
    return failure and failure.message.partition(": is not declared")[0]


@pytest.mark.parametrize(
    ("schema", "value", "name"),
    [
        (A, {"a": 1, "x": 1}, "x"),
        ({"properties": {}}, {"x": 1}, "x"),
        ({"$ref": "#/$defs/a"}, {"x": 1}, "x"),
        ({"allOf": [A, B]}, {"a": 1, "b": 1, "x": 1}, "x"),
        ({"oneOf": [A | {"required": ["a"]}, B | {"required": ["b", "c"]}]}, {"a": 1, "b": 1}, "b"),
        (A | {"anyOf": [{"required": ["a"]}]}, {"a": 1, "x": 1}, "x"),
        (A | {"patternProperties": {"^n_": {}}}, {"n_1": 1, "x": 1}, "x"),
        (A | {"if": {"required": ["a"]}, "then": B}, {"b": 1}, "b"),
        ({"properties": {"to": {"anyOf": [A, {"type": "null"}]}}}, {"to": {"x": 1}}, "to.x"),
        ({"properties": {"all": {"items": A}}}, {"all": [{"a": 1}, {"x": 1}]}, "all[1].x"),
        ({"additionalProperties": A}, {"any": {"x": 1}}, "any.x"),
    ],
)
def test_what_is_not_declared_is_refused_by_name(schema, value, name):
    assert refused(schema, value) == name


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({}, {"x": 1}),
        (A | {"additionalProperties": True}, {"x": 1}),
        (A | {"unevaluatedProperties": {"type": "integer"}}, {"x": 1}),
        (A | {"required": ["x"]}, {"x": 1}),
        ({"anyOf": [A, {"type": "object"}]}, {"x": 1}),
        (A | {"if": {"required": ["a"]}, "then": B}, {"a": 1, "b": 1}),
        ({"if": {"required": ["a"]}, "then": B}, {"a": 1, "x": 1}),
        ({"properties": {"inputs": {"type": "object", "properties": {}}}}, {"inputs": {"x": 1}}),
        (A, {"a": {"x": 1}}),
    ],
)
def test_an_open_schema_takes_more(schema, value):
    assert not refused(schema, value)
