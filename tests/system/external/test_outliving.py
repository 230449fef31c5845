"""A wait outlives its process, and a call can be submitted now and run later."""

import asyncio
import json
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date

import pytest
from standardwebhooks import Webhook

from agentdesk.client import Desk, DeskError, Pending, Refused
from tests.harness.basics import PATIENCE_S, eventually
from tests.harness.desk import environment
from tests.harness.driver import Run
from tests.harness.elsewhere import SETTINGS, submit, waiting
from tests.harness.outside import Http

PROGRAM = """
import asyncio, signal, sys
from agentdesk.client import Desk

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job begins by ignoring it.
desk = Desk()

@desk.gated
def refund(order: str, amount: float):
    print("Refunding", amount)

@desk.gated(name="refund")
async def refund_async(order: str, amount: float):
    print("Refunding", amount)

with desk.session(id=sys.argv[1]):
    """
CALLS = {"sync": "refund('A1', 500)", "async": "asyncio.run(refund_async('A1', 500))"}
EDIT = {"order": "A1", "amount": 50}


@pytest.fixture
def thread():
    return uuid.uuid4().hex


def launch(desk, thread, line):
    variables = {"AGENTDESK_URL": desk.url, "AGENTDESK_TOKEN": desk.tokens["agent"]}
    process = subprocess.Popen(
        [sys.executable, "-c", PROGRAM + line, thread],
        env=environment(desk.home, **variables),
        stdout=subprocess.PIPE,
        text=True,
    )
    desk.enter_context(process)
    desk.callback(process.kill)
    return process


@pytest.mark.parametrize(
    ("kind", "end"),
    [
        ("sync", signal.SIGKILL),
        ("sync", signal.SIGINT),
        ("async", signal.SIGTERM),
        ("async", signal.SIGINT),
    ],
)
def test_a_restart_joins_the_request_and_runs_the_edit_once(desk, next_request, thread, kind, end):
    first = launch(desk, thread, CALLS[kind])
    request = next_request()
    first.send_signal(end)
    assert first.communicate(timeout=PATIENCE_S)[0] == ""
    desk.decide(request, arguments=EDIT)
    assert (
        launch(desk, thread, CALLS[kind]).communicate(timeout=PATIENCE_S)[0] == "Refunding 50.0\n"
    )
    assert Run(desk, request["run"]).statuses == ["succeeded"]


def test_two_live_callers_get_two_requests(desk, next_request, thread):
    callers = [launch(desk, thread, line) for line in CALLS.values()]
    requests = next_request(), next_request()
    for request in requests:
        desk.decide(request)
    assert [each.communicate(timeout=PATIENCE_S)[0] for each in callers] == ["Refunding 500\n"] * 2
    assert Run(desk, requests[0]["run"]).statuses == ["succeeded"] * 2


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_restart_of_the_desk_does_not_give_a_live_callers_request_to_another(own_desk, thread):
    made, _ = submit(desk := own_desk.start(), "refund", session=thread)
    eventually(lambda: "Nobody is waiting" in desk.page(f"/calls/{made['id']}/"), "a silence")
    desk.kill()
    desk.start()
    with ThreadPoolExecutor() as pool:
        second = pool.submit(submit, desk, "refund", session=thread)
        wait([second], timeout=0.5)  # This is how long the first caller takes to reconnect.
        with waiting(desk, made):
            assert second.result()[0]["id"] != made["id"]


def test_a_time_limit_withdraws_a_call_even_in_a_named_session(desk, client, thread):
    with client.session(id=thread), pytest.raises(Refused) as refusal:
        client.gated(name="refund", wait_s=0)(lambda: None)()
    assert Run(desk, refusal.value.call["run"]).statuses == ["cancelled"]


def test_a_webhook_tells_another_process_to_run_the_call(open_desk, outside, thread):
    secret, told = "whsec_" + "c2VjcmV0" * 4, []

    def hear(path, headers, text):
        told.append(Webhook(secret).verify(text, dict(headers)))
        return Http()

    outside.handlers[f"/{thread}"] = hear
    channel = f'webhook = "$outside/{thread}"\nsecret_env = "SECRET"\nevents = ["call.decided"]'
    with open_desk("sqlite", f"{SETTINGS}[notify.backend]\n{channel}") as desk:
        desk.secrets["SECRET"] = secret
        submit = "print(desk.submit(refund, 'A1', 500))"
        handle = launch(desk.start(), thread, submit).communicate(timeout=PATIENCE_S)[0].strip()
        desk.decide(desk.list("/approvals")[0], arguments=EDIT)
        data = eventually(lambda: told)[0]["data"]
        assert (data["call"], data["session"], data["status"]) == (handle, thread, "approved")
        resume = f"desk.resume({json.dumps(data['call'])}, refund)"
        assert launch(desk, thread, resume).communicate(timeout=PATIENCE_S)[0] == "Refunding 50.0\n"
        assert Run(desk, data["run"]).statuses == ["succeeded"]


def test_a_handle_runs_its_own_function_once_and_only_when_approved(desk, client, next_request):
    class Till:
        @client.gated(skip=["ledger"])
        def refund(self, ledger, order: str, on: date):
            ledger.append((self, order, on))

    till, ledger = Till(), []
    handle = client.submit(till.refund, ledger, "A1", date(2027, 1, 4))
    with pytest.raises(Pending):
        client.resume(handle, till.refund, ledger=ledger)
    desk.decide(next_request())
    with pytest.raises(ValueError, match="is a call of refund, not of look"):
        client.resume(handle, client.gated(name="look")(lambda order, on: None))
    with pytest.raises(TypeError, match="does not keep ledger"):
        client.resume(handle, till.refund)
    with pytest.raises(TypeError, match="not order"):
        client.resume(handle, till.refund, ledger=ledger, order="B2")
    client.resume(handle, till.refund, ledger=ledger)
    with pytest.raises(Refused, match="succeeded"):
        client.resume(handle, till.refund, ledger=ledger)
    assert ledger == [(till, "A1", date(2027, 1, 4))]
    with pytest.raises(DeskError) as unknown:
        Desk(desk.url, desk.tokens["agent"]).resume("call_none", till.refund, ledger=ledger)
    assert unknown.value.status == 404


def test_twins_get_two_handles_and_a_restart_gets_the_same_two(desk, client, next_request, thread):
    async def refund(order: str):
        return order

    async def both():
        with client.session(id=thread):
            return await asyncio.gather(*(client.submit(refund, "A1") for _ in range(2)))

    handles = asyncio.run(both())
    assert len(set(handles)) == 2 and asyncio.run(both()) == handles
    desk.decide(approved := next_request())
    desk.decide(rejected := next_request(), "reject", reason="Once is enough.")
    assert asyncio.run(client.resume(approved["call"], refund)) == "A1"
    with pytest.raises(Refused, match="Once is enough"):
        asyncio.run(client.resume(rejected["call"], refund))
