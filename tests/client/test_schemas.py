"""What the desk is told about a function's parameters."""

from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import jsonschema
import pydantic
import pytest

from agentdesk.client.caller import Proposal
from agentdesk.client.signatures import Invocation, schema_of

if TYPE_CHECKING:
    from sqlite3 import Connection


class Line(pydantic.BaseModel):
    parts: list["Line"] = []


class Opaque:
    pass


def refund(
    self,
    database: "Connection",
    amount: Annotated[int, pydantic.Field(gt=0, description="In cents.")],
    lines: list[Line],
    *days: "date",
    way: Literal["card", "cash"] = "card",
):
    return days


def test_it_describes_the_arguments_that_are_sent():
    schema = schema_of(refund, ["database"])
    assert (list(schema["properties"]), schema["required"]) == (
        ["amount", "lines", "days", "way"],
        ["amount", "lines"],
    )
    assert schema["properties"]["amount"]["description"] == "In cents."
    given = (None, None, 5, [Line(parts=[Line()])], date(2027, 1, 4))
    sent = Invocation(refund, given, {}, ["database"]).arguments
    accepts = jsonschema.Draft202012Validator(schema).is_valid
    assert accepts(sent)
    for wrong in ({"amount": 0}, {"lines": [{"parts": 1}]}, {"way": "gold"}, {"database": 1}):
        assert not accepts(sent | wrong)


@pytest.mark.parametrize("hint", [Opaque, "Connection", "1 / 0", "not a hint!", type[Opaque], 3])
def test_an_unusable_hint_allows_anything_and_spoils_no_other(hint):
    def book(odd: hint, on: date, **more):
        return on

    schema = schema_of(book, ())
    assert schema["properties"] == {"odd": {}, "on": {"type": "string", "format": "date"}}
    assert schema["additionalProperties"]
    invocation = Invocation(book, (1, date(2027, 1, 1)), {}, ())
    assert invocation.run({"odd": 1, "on": "2027-01-04"}) == date(2027, 1, 4)


def test_a_resumed_call_builds_every_kind_of_argument_from_its_hint():
    def book(first: date, /, *days: date, **named: date):
        return first, *days, named["last"]

    day = "2027-01-04"
    resumed = Invocation(book, (), {}, (), whole=False)
    assert resumed.run({"first": day, "days": [day], "last": day}) == (date(2027, 1, 4),) * 3


def test_a_partial_function_has_its_hints():
    schema = schema_of(partial(refund, None, None, 5), ())
    assert schema["properties"]["days"]["items"]["format"] == "date"


@pytest.mark.parametrize("schema", [{"maximum": float("inf")}, {"title": "x" * 100_000}])
def test_what_the_desk_would_not_take_is_left_out(schema):
    body = Proposal("refund", {}, "x" * 20_000, schema).body()
    assert ("parameters" in body, len(body["description"])) == (False, 10_000)
