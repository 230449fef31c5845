"""One function says what each way of ending means, and results become JSON whole."""

import asyncio
import collections
import dataclasses
import email
import http.client
import io
import json
import sqlite3
import subprocess
import urllib.error
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from xml.etree import ElementTree

import httpx2
import numpy
import pandas
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.client import results
from agentdesk.client.endings import Ending, HttpStatus, Report, explain, sort
from tests.harness.strategies import any_json


class OrderCancelledError(Exception):
    pass


def caused(cause):
    error = RuntimeError("It went wrong.")
    error.__cause__ = cause
    return error


def status_error(code, **headers):
    request = httpx2.Request("POST", "http://127.0.0.1/")
    response = httpx2.Response(code, headers=headers, request=request)
    return httpx2.HTTPStatusError("", request=request, response=response)


SILENCES = [
    TimeoutError(),
    ConnectionResetError(),
    KeyboardInterrupt(),
    asyncio.CancelledError(),
    subprocess.TimeoutExpired("pay", 1),
    http.client.IncompleteRead(b""),
    httpx2.ReadTimeout(""),
    httpx2.ReadError(""),
    httpx2.RemoteProtocolError("Server disconnected without sending a response."),
    urllib.error.URLError(TimeoutError()),
    BrokenProcessPool(),
    subprocess.CalledProcessError(-9, "pay"),
    psycopg.OperationalError("server closed the connection unexpectedly"),
    status_error(504),
    status_error(303),
]


def hidden(cause):
    error = RuntimeError("It went wrong.")
    error.__context__, error.__suppress_context__ = cause, True
    return error


WRAPPERS = [caused, hidden, lambda inner: BaseExceptionGroup("", [ValueError(), inner])]


@given(st.sampled_from(SILENCES), st.lists(st.sampled_from(WRAPPERS), max_size=30))
def test_a_silence_is_no_answer_however_it_is_wrapped(error, wrappers):
    for wrap in wrappers:
        error = wrap(error)
    assert sort(error) == Ending.NO_ANSWER


@pytest.mark.parametrize(
    "error",
    [
        ValueError("timeout must be positive"),
        OrderCancelledError(),
        SystemExit(2),
        subprocess.CalledProcessError(1, "pay"),
        sqlite3.OperationalError("no such table: orders"),
        ConnectionRefusedError(),
        httpx2.ConnectError(""),
        status_error(404),
        ExceptionGroup("", [KeyError()]),
    ],
)
def test_any_other_exception_is_a_function_that_broke(error):
    assert sort(error) == Ending.BROKE


def test_every_http_status():
    for code in range(100, 600):
        usual = {2: Ending.RESULT, 4: Ending.REFUSED}.get(code // 100, Ending.NO_ANSWER)
        assert sort(HttpStatus(code)) == usual
        assert sort(HttpStatus(code, True)) == (Ending.NEVER_BEGAN if code == 503 else usual)


def test_what_is_interrupted_or_not_recognised_is_no_answer():
    endings = {sort(each) for each in (Report(False, True), Report(True, True), None, "ok")}
    assert endings == {Ending.NO_ANSWER}


def test_a_group_is_explained_by_its_members():
    group = ExceptionGroup("unhandled", [ValueError("a"), ExceptionGroup("", [OSError("b")])])
    assert explain(group) == "ValueError: a; OSError: b"


def plain(value, consume=True):
    return json.loads(results.as_json(value, consume=consume))


@given(any_json)
def test_json_is_left_as_it_is(value):
    assert results.as_json(value, consume=True) == json.dumps(value)


@dataclasses.dataclass
class Line:
    price: Decimal
    days: set


class Customer:
    def __init__(self):
        self.name, self._password = "Corner Shop", "hidden"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Line(Decimal("1.10"), {date(2027, 1, 1)}), {"price": "1.10", "days": ["2027-01-01"]}),
        (collections.namedtuple("Row", "id name")(1, "a"), {"id": 1, "name": "a"}),
        ({(1, 2): map(str, "ab"), None: range(2)}, {"[1, 2]": ["a", "b"], "null": [0, 1]}),
        ([Customer(), object()], [{"name": "Corner Shop"}, "[object]"]),
        ({"a": 1}.keys(), ["a"]),
        (io.StringIO("a\nb"), "a\nb"),
        (b"plain text", "plain text"),
        (b"\x00\xff", "[binary data, 2 bytes: 00ff]"),
        (numpy.arange(2000).reshape(2, -1), [list(range(1000)), list(range(1000, 2000))]),
        (numpy.array(["2027-01-01"], "datetime64[ns]"), ["2027-01-01T00:00:00.000000000"]),
        (pandas.Series([1, None], dtype="Int64"), [1, None]),
        (pandas.Series({1001: 25.0}), {"1001": 25.0}),
        (pandas.DataFrame({"n": [1]}, index=[1001]), [{"index": 1001, "n": 1}]),
        (SimpleNamespace(rows=range(2)), {"rows": [0, 1]}),
        (ElementTree.fromstring('<a x="1"><b>hi</b></a>'), '<a x="1"><b>hi</b></a>'),
        (email.message_from_string("To: a\n\nHello."), "To: a\n\nHello."),
        ({1: "a", "1": "b"}, {"1": "a", "1 (2)": "b"}),
        (pandas.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum(), [{"k": "a", "n": 3}]),
        (
            pandas.DataFrame({"at": pandas.to_datetime(["2027-01-01", None])}),
            [{"at": "2027-01-01T00:00:00"}, {"at": None}],
        ),
    ],
)
def test_values_keep_their_content(value, expected):
    assert plain(value) == expected


def test_a_cursor_is_read_and_two_columns_of_one_name_are_both_kept():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert plain(database.execute("select 1 as id, 2 as id")) == [{"id": 1, "id (2)": 2}]


def test_an_iterator_that_the_caller_still_needs_is_not_used_up():
    rows = iter([1, 2])
    assert "left for its caller" in plain({"rows": rows}, consume=False)["rows"]
    assert list(rows) == [1, 2]


def test_what_cannot_be_json_is_described():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    (circle := ["start"]).append(circle)
    assert plain(circle) == ["start", "[the enclosing list]"]
    for value, words in ((Hostile(), "Hostile"), (10**5000, "int")):
        assert words in plain(value)
