"""What every route shares: errors, paging and idempotency."""

import uuid
from base64 import b64encode

import jsonschema
import pytest

from tests.harness.outside import call

START = {"agent": "support", "input": "Hello."}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{", 400, "cannot be read"),
        ("[]", 400, "JSON object"),
        (b"\xff\xfe\xfd", 400, "cannot be read"),
        ('{"agent": "a", "agent": "b"}', 400, "twice"),
        pytest.param("[" * 100_000, 400, "nested", id="deep"),
        pytest.param("x" * 5_000_000, 413, "4 MB", id="large"),
        ({"agent": "support"}, 422, "input"),
        (START | {"input": " "}, 422, "empty"),
        (START | {"agent": "suport"}, 422, "Did you mean support?"),
        (START | {"risk": "L1"}, 422, "risk"),
        (START | {"context": []}, 422, "context"),
        (START | {"context": {"a": "x" * 8000}}, 422, "8,000"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(desk, body, status, words):
    response = desk.api("POST", "/runs", body)
    assert response.status_code == status
    assert set(response.json()["error"]) == {"type", "message"}
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/runs/nonesuch", {}, 404),
        ("/nothing/here", {}, 404),
        ("/runs", {"limit": 201}, 422),
        ("/runs", {"cursor": "\0garbage"}, 400),
        ("/audit", {"cursor": "WyJ4Il0="}, 400),
        ("/runs", {"cursor": b64encode(b'["0001-01-01T00:00:00+23:00", ""]').decode()}, 400),
        ("/approvals", {"status": "maybe"}, 422),
    ],
)
def test_a_bad_query_is_refused(desk, path, query, status):
    response = desk.api("GET", path, **query)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_pages_do_not_shift_when_new_rows_arrive(desk):
    ids = [desk.run().id for _ in range(4)][::-1]
    first = desk.get("/runs", limit=2)
    desk.run()
    second = desk.get("/runs", limit=2, cursor=first["next"])
    assert [run["id"] for run in first["items"] + second["items"]] == ids


def test_a_message_that_is_sent_again_is_added_once(desk):
    run, key = desk.run(), {"Idempotency-Key": uuid.uuid4().hex}
    for _ in range(2):
        run.until("completed")
        assert run.post("messages", {"input": "More."}, headers=key).status_code == 200
    assert [step["kind"] for step in run.steps].count("message") == 2


def test_a_route_without_a_body_ignores_one_that_comes_with_a_key(desk):
    (run := desk.run()).until("completed")
    path, key = f"/runs/{run.id}/retry", {"Idempotency-Key": uuid.uuid4().hex}
    answer = desk.api("POST", path, "not JSON", headers=key)
    assert (answer.status_code, answer.json()) == (409, desk.api("POST", path).json())


def test_answers_match_the_openapi_document(desk):
    run = desk.run([call("refund", amount=1), call("nonesuch"), call("lookup")]).approve()
    run.until("completed")
    document = desk.get("/openapi.json", by=None)
    desk.api("POST", "/suites", {"name": "all", "q": ""})
    experiment = desk.api("POST", "/suites/all/experiments", {}).json()["id"]

    readable = {path: item["get"] for path, item in document["paths"].items() if "get" in item}
    assert "text/event-stream" in str(readable.pop("/api/v1/runs/{id}/events"))
    assert len(readable) >= 7
    token = {"Authorization": f"Bearer {desk.tokens['admin']}"}
    for path, operation in readable.items():
        row = run.calls[0]["id"] if "/calls/" in path else run.id
        row = experiment if "/experiments/" in path else row
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        query = {"by": "tool"} if path.endswith("/breakdown") else {}
        answer = desk.http.get(path.format(id=row), params=query, headers=token).json()
        jsonschema.validate(answer, schema | {"components": document["components"]})
