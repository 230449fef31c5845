"""Clients that are waiting when the server is told to stop."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.harness.basics import eventually, only_on
from tests.harness.outside import call


@only_on("sqlite")
def test_a_stop_signal_answers_those_who_wait(own_desk):
    desk = own_desk.start()
    run = desk.run(call("refund", amount=1))
    run.until("waiting")
    with ThreadPoolExecutor() as pool:
        polled = pool.submit(desk.api, "GET", f"/runs/{run.id}", wait=60, status="waiting")
        called = pool.submit(desk.mcp, "tools/call", name="refund", arguments={"amount": 5})
        eventually(lambda: len(desk.list("/approvals", status="pending")) == 2)
        threading.Event().wait(0.5)
        assert not polled.done() and not called.done()
        desk.web.terminate()
    assert (polled.result().status_code, polled.result().json()["status"]) == (200, "waiting")
    assert "agentdesk_wait with this handle" in called.result().text
    assert desk.web.wait() == 0
