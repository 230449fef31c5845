"""Whatever one agent or client does, the others get on. `make bench` has the times."""

import threading

import psutil
import pytest

from benchmarks import loads
from tests.harness.basics import eventually
from tests.harness.outside import Http, call, completion

CROWDED = """
[models.crowded]
provider = "openai-chat"
model = "m"
base_url = "$outside/crowded"
[agents.crowd]
model = "crowded"
[agents.newcomer]
model = "crowded"
"""


def test_calls_that_hang_take_only_their_share_and_all_run_in_the_end(own_desk):
    desk, release = own_desk.start(), threading.Event()

    def hanging(number):
        answers = {"lookup": [Http("late", after=release)] * number}
        return desk.run([call("lookup", n=n) for n in range(number)], answers=answers)

    runs = [hanging(120)]
    eventually(lambda: len(runs[0].script.effects) == 16)
    runs += [hanging(20) for _ in range(2)]
    eventually(lambda: sum(len(run.script.effects) for run in runs) == 32)
    desk.run(call("refund", amount=1), call("echo")).approve().completes()
    assert sum(len(run.script.effects) for run in runs) == 32
    assert "128 in line for a worker" in desk.page("/queue/")
    release.set()
    assert [run.until("completed") and len(run.script.effects) for run in runs] == [120, 20, 20]


def test_an_agent_with_a_backlog_leaves_room_for_another(own_desk, monkeypatch):
    desk, release, asked = own_desk.declare(CROWDED).start(), threading.Event(), []

    def answer(path, headers, text):
        asked.append(text)
        return Http(completion("Done."), after=None if "newcomer" in text else release)

    monkeypatch.setitem(desk.outside.handlers, "/crowded/chat/completions", answer)
    for _ in range(60):
        loads.start(desk, "crowd", "Hello.")
    eventually(lambda: len(asked) == 32)
    assert desk.run(agent="newcomer", input="newcomer").until("completed") and len(asked) == 33
    release.set()
    eventually(lambda: len(desk.search("status:completed")) == 61)
    assert len(asked) == 61


def test_long_polls_hold_no_thread_and_no_connection(own_desk):
    desk = own_desk.start()
    desk.run().until("completed")
    server = psutil.Process(desk.web.pid)
    threads, files = server.num_threads(), len(server.open_files())
    with loads.long_polls(desk):
        assert len(server.net_connections()) > 250
        assert server.num_threads() - threads < 15
        assert len(server.open_files()) - files < 30
        desk.run(call("refund", amount=1)).approve().completes()


def test_a_burst_of_writes_loses_nothing(own_desk):
    desk = own_desk.edit_settings("lease_s = 30", "lease_s = 10").declare(loads.SETTINGS).start()
    with loads.burst_of_writes(desk, spinners=0) as outcomes:
        assert outcomes() == "400 of 400 writes succeeded"
    assert "database" not in desk.output


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_reader_that_stalls_is_dropped(own_desk):
    desk = own_desk.start()
    run = desk.run(call("lookup"), answers={"lookup": ["x" * 30_000_000]})
    run.until("completed")
    server, cookie = psutil.Process(desk.web.pid), f"Cookie: sessionid={desk.cookies['viewer']}"
    with loads.clients(desk, 12, f"GET {run.path}/steps/3/download/", cookie) as readers:
        assert all(reader.recv(12) == b"HTTP/1.1 200" for reader in readers)
        assert desk.session("admin").submit("/halt/", scope="").status_code == 302
        ports = {reader.getsockname()[1] for reader in readers}
        threading.Event().wait(20)
        eventually(
            lambda: ports.isdisjoint(c.raddr and c.raddr.port for c in server.net_connections())
        )
