"""What all routes share: long polls, requests that race, and the rate limit."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.harness.basics import eventually
from tests.harness.outside import call

START = {"agent": "support", "input": "Hello."}


def test_a_wait_ends_when_the_status_changes(desk):
    run = desk.run(call("refund", amount=1))
    (request,) = run.pending()
    assert desk.get(run.path, wait=0.1, status="waiting")["status"] == "waiting"
    decider = threading.Timer(0.2, desk.decide, [request])
    decider.start()
    assert desk.get(run.path, wait=60, status="waiting")["status"] != "waiting"
    decider.join()


def test_one_idempotency_key_makes_one_run_for_each_user(desk):
    body = START | {"input": desk.outside.script().key}
    key = {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: desk.api("POST", "/runs", body, headers=key), range(6)))

    assert {(answer.status_code, answer.text) for answer in answers} == {(201, answers[0].text)}
    assert desk.api("POST", "/runs", START, headers=key).status_code == 409
    other = desk.api("POST", "/runs", body, headers=key, by="operator")
    assert other.json()["id"] != answers[0].json()["id"]


def test_an_account_past_its_rate_is_told_to_wait(own_desk):
    desk = own_desk.edit_settings("[server]", "[server]\nrequests_per_s = 1").start()
    refusal = eventually(lambda: (answer := desk.api("GET", "/runs")).status_code == 429 and answer)
    assert refusal.headers["Retry-After"] == "1"
    assert desk.api("GET", "/runs", by="viewer").status_code == 200
    assert desk.http.get("/healthz", headers={"Host": "10.0.0.5:8000"}).status_code == 200
