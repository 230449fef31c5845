"""Whatever one agent or client does, the others get on. `make bench` has the times."""

import threading
from concurrent.futures import ThreadPoolExecutor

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
CHECKED = """
[tools.guarded]
risk = "L3"
url = "$outside/tools/guarded"
check = "$outside/check"
parameters.properties.note = { type = "string" }
[tools.own]
risk = "L3"
[agents.elsewhere]
tools = ["own"]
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
    assert "128 in line until there is room" in desk.page("/queue/")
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


def test_tools_that_fill_every_place_between_them_leave_one_for_a_newcomer(own_desk, monkeypatch):
    tools = "".join(f'[tools.hang{n}]\nrisk = "L1"\nurl = "$outside/hang"\n' for n in range(4))
    desk, release, hung = own_desk.declare(tools).start(), threading.Event(), []
    monkeypatch.setitem(
        desk.outside.handlers, "/hang", lambda *_: hung.append(1) or Http(after=release)
    )
    for tool, taken in [(0, 16), (0, 32), (1, 43), (2, 47), (3, 48)]:
        desk.run([call(f"hang{tool}", n=n) for n in range(16)])
        eventually(lambda taken=taken: len(hung) == taken)
    assert desk.run(call("lookup")).until("completed") and len(hung) == 48
    release.set()


def test_a_check_that_hangs_holds_up_no_halt_or_claim_and_is_asked_once(own_desk, monkeypatch):
    desk = own_desk.edit_settings('["hidden"]', '["own"]').declare(CHECKED).start()
    release, checks = threading.Event(), []
    monkeypatch.setitem(desk.outside.handlers, "/check", lambda *_: Http({"ok": True}))
    approved, edited = (desk.run(call("guarded", note="a")) for _ in range(2))
    (first,), (request,) = approved.pending(), edited.pending()
    own = desk.api("POST", "/calls", {"tool": "own"}, by="operator").json()
    desk.decide(desk.list("/approvals", run=own["run"])[0])
    desk.outside.handlers["/check"] = lambda *_: checks.append(1) or Http({}, after=release)

    desk.decide(first)
    threading.Event().wait(6)  # The sweep sends its message again after five seconds.
    assert len(checks) == 1
    typing = {"digest": request["digest"], "as_raw": "on", "raw": '{"note": "b"}'}
    editor, path = desk.session("approver"), f"/approvals/{request['id']}/try/"
    editor.get("/login/")
    with ThreadPoolExecutor(52) as pool:
        for n in range(32):
            body = {"tool": "guarded", "agent": "support", "arguments": {"note": str(n)}}
            pool.submit(desk.api, "POST", "/calls", body, by="operator")
        for _ in range(20):
            pool.submit(editor.submit, path, **typing)
        eventually(lambda: len(checks) == 1 + 32 + 8)
        assert desk.api("POST", f"/calls/{own['id']}/claim", by="operator").status_code == 200
        assert desk.decide(request, "reject").status_code == 200
        assert desk.session("admin").submit("/halt/", scope="").status_code == 302
        assert len(checks) == 41  # None of them has timed out and made way.
        release.set()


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
