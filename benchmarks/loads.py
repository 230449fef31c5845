"""How long a decision and a halt take under each kind of load, against an idle desk.

The desk runs as real processes. `benchmarks.versus` prints this as a table.
"""

import json
import socket
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from queue import SimpleQueue

import psutil

from tests.harness import spans
from tests.harness.basics import eventually
from tests.harness.desk import Desk
from tests.harness.outside import Http, completion

SAMPLES = 20
_MANY = '{ tool = "%s" },'
SETTINGS = f"""
[[rules]]
name = "unasked"
tools = ["write"]
auto_confirm = true
[models.loads]
provider = "scripted"
[[models.loads.scenes]]
when = "probe"
turns = [{{ calls = [{{ tool = "probe" }}] }}, {{ say = "Done." }}]
[[models.loads.scenes]]
when = "hang"
turns = [{{ calls = [{_MANY % "hang" * 120}] }}, {{ say = "Done." }}]
[[models.loads.scenes]]
when = "write"
turns = [{{ calls = [{_MANY % "write" * 4}] }}, {{ say = "Done." }}]
[models.crowded]
provider = "openai-chat"
model = "m"
base_url = "$outside/crowded"
[agents.quiet]
model = "loads"
tools = ["probe"]
[agents.noisy]
model = "loads"
tools = ["hang", "write"]
[agents.crowd]
model = "crowded"
[agents.newcomer]
model = "crowded"
[tools.probe]
risk = "L3"
url = "$outside/probe"
[tools.hang]
risk = "L1"
url = "$outside/hang"
[tools.write]
risk = "L2"
url = "$outside/write"
"""
# A load yields a function that says, once the samples are in, what else it has seen.
Load = Callable[[Desk], AbstractContextManager[Callable[[], str]]]


def start(desk: Desk, agent: str, text: str) -> str:
    made = desk.api("POST", "/runs", {"agent": agent, "input": text}, by="operator")
    return str(made.raise_for_status().json()["id"])


def measure(desk: Desk, load: Load) -> tuple[list[float], list[float], str]:
    """Returns the ms from each decision to its tool's start, the ms of each halt, and a remark."""
    began: SimpleQueue[float] = SimpleQueue()
    desk.outside.handlers["/probe"] = lambda *_: began.put(time.perf_counter()) or Http()
    for _ in range(SAMPLES):
        start(desk, "quiet", "probe")
    eventually(lambda: len(desk.list("/approvals", status="pending")) == SAMPLES)
    requests, approver = desk.list("/approvals", status="pending"), desk.session("approver")
    approver.submit("/halt/", scope="tool:read")
    decisions, halts = [], []
    with load(desk) as remark:
        for request in requests:
            approver.submit("/halt/", scope="tool:read", lift="")
            asked = time.perf_counter()
            assert approver.submit("/halt/", scope="tool:read").status_code == 302
            halts.append(1000 * (time.perf_counter() - asked))
            asked = time.perf_counter()
            desk.decide(request).raise_for_status()
            decisions.append(1000 * (began.get(timeout=60) - asked))
            time.sleep(0.1)
        return decisions, halts, remark()


def report(desk: Desk, row: Callable[..., None]) -> None:
    desk.declare(SETTINGS).start()
    measure(desk, idle)
    *usual, _ = measure(desk, idle)
    row("Idle, ms", *(f"{statistics.median(each):.1f}" for each in usual), "")
    for load in LOADS:
        if load is not erasure_beside_a_reader or desk.embedded:
            *times, remark = measure(desk, load)
            ratios = (
                f"{statistics.median(loaded) / (base := statistics.median(calm)):.1f} / "
                f"{max(loaded) / base:.1f}"
                for loaded, calm in zip(times, usual, strict=True)
            )
            row(load.__doc__, *ratios, remark)
            eventually(lambda: not desk.search("status:queued,running"), "the load to end")


def idle(desk: Desk) -> AbstractContextManager[Callable[[], str]]:
    return nullcontext(str)


@contextmanager
def hanging_tool(desk: Desk) -> Iterator[Callable[[], str]]:
    """One run has 120 calls to a tool that hangs"""
    release, hanging = threading.Event(), []
    desk.outside.handlers["/hang"] = lambda *_: hanging.append(1) or Http(after=release)
    start(desk, "noisy", "hang")
    eventually(lambda: hanging)
    yield lambda: f"{len(hanging)} of them had begun"
    release.set()


@contextmanager
def crowded_model(desk: Desk) -> Iterator[Callable[[], str]]:
    """One agent has 500 runs queued on a 2 s model"""
    release, asked = threading.Event(), SimpleQueue[float]()

    def answer(path: str, headers: object, text: str) -> Http:
        if "newcomer" in text:
            asked.put(time.perf_counter())
        release.wait(2)
        return Http(completion("Done."))

    def first_turn() -> str:
        began = time.perf_counter()
        start(desk, "newcomer", "newcomer")
        return f"another agent's first turn began after {1000 * (asked.get() - began):.0f} ms"

    desk.outside.handlers["/crowded/chat/completions"] = answer
    for _ in range(500):
        start(desk, "crowd", "Hello.")
    yield first_turn
    release.set()


@contextmanager
def long_polls(desk: Desk) -> Iterator[Callable[[], str]]:
    """250 clients long-poll"""
    run = desk.search("status:completed")[0]
    server = psutil.Process(desk.web.pid)
    before, token = server.num_threads(), f"Authorization: Bearer {desk.tokens['viewer']}"
    with clients(desk, 250, f"GET /api/v1/runs/{run}?wait=60", token):
        time.sleep(2)
        yield lambda: f"{server.num_threads() - before} more threads"


@contextmanager
def burst_of_writes(desk: Desk, spinners: int = 2) -> Iterator[Callable[[], str]]:
    """100 runs of four writes start together, beside two busy processes"""
    desk.outside.handlers["/write"] = lambda *_: Http()
    busy = [psutil.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(spinners)]

    def outcomes() -> str:
        ids = [each.result() for each in started]
        eventually(lambda: not desk.search("agent:noisy status:queued,running"))
        calls = [call for run in ids for call in desk.list(f"/runs/{run}/calls")]
        return f"{sum(call['status'] == 'succeeded' for call in calls)} of 400 writes succeeded"

    try:
        with ThreadPoolExecutor(100) as pool:
            started = [pool.submit(start, desk, "noisy", "write") for _ in range(100)]
            yield outcomes
    finally:
        for process in busy:
            process.kill()
            process.wait()


@contextmanager
def erasure_beside_a_reader(desk: Desk) -> Iterator[Callable[[], str]]:
    """Runs are erased while a reader is open"""
    runs, admin = desk.search("status:completed")[:3], desk.session("admin")
    with (
        closing(sqlite3.connect(desk.home / ".agentdesk" / "desk.sqlite3")) as reader,
        ThreadPoolExecutor(1) as pool,
    ):
        reader.execute("BEGIN").execute("SELECT count(*) FROM traces_step").fetchall()
        erased = [pool.submit(admin.submit, f"/runs/{run}/erase/") for run in runs]
        yield lambda: f"{sum(each.result().is_redirect for each in erased)} runs were erased"


@contextmanager
def large_upload(desk: Desk) -> Iterator[Callable[[], str]]:
    """An upload of 20 MB is being imported"""
    words = " ".join(f"word{number}" for number in range(120))
    said = [{"role": role, "content": words} for role in ("user", "assistant")] * 10
    lines = (json.dumps({"messages": said, "number": number}) for number in range(1050))
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(desk.upload, "\n".join(lines))
        eventually(lambda: desk.sql("SELECT 1 FROM traces_run WHERE mode = 'imported' LIMIT 1"))
        yield lambda: "it had ended before the last sample" if upload.done() else ""
        assert "imported 1,050 runs" in upload.result()


@contextmanager
def late_spans(desk: Desk) -> Iterator[Callable[[], str]]:
    """A trace of 3,000 spans keeps getting spans from its start"""
    made = [
        each
        for number in range(2, 3_202, 2)
        for each in (spans.chat(number, "Go.", ("look", {})), spans.tool(number + 1, "look", {}))
    ]
    spans.post(desk, *made[200:])
    late, has_ended = made[:200], threading.Event()

    def keep_sending() -> None:
        while not has_ended.is_set():
            spans.post(desk, late.pop())

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(keep_sending)
        yield lambda: f"late spans sent: {200 - len(late)}"
        has_ended.set()
        sending.result()


@contextmanager
def stalled_readers(desk: Desk) -> Iterator[Callable[[], str]]:
    """12 clients stop reading an export"""
    viewer = desk.session("viewer")
    viewer.get("/runs/")
    token = viewer.cookies["csrftoken"]
    cookies = f"Cookie: sessionid={viewer.cookies['sessionid']}; csrftoken={token}"
    form = "Content-Type: application/x-www-form-urlencoded"
    body = f"format=agentdesk&q=mode:imported&csrfmiddlewaretoken={token}"
    with clients(desk, 12, "POST /runs/export/", cookies, form, body=body) as readers:
        assert all(client.recv(12) == b"HTTP/1.1 200" for client in readers)
        yield str


@contextmanager
def clients(
    desk: Desk, number: int, line: str, *headers: str, body: str = ""
) -> Iterator[list[socket.socket]]:
    """Each of these sends a request, and reads nothing."""
    lines = [f"{line} HTTP/1.1", "Host: 127.0.0.1", *headers, f"Content-Length: {len(body)}"]
    with ExitStack() as stack:
        address = ("127.0.0.1", desk.port)
        opened = [stack.enter_context(socket.create_connection(address)) for _ in range(number)]
        for client in opened:
            client.sendall("\r\n".join([*lines, "", body]).encode())
        yield opened


LOADS: list[Load] = [
    *(hanging_tool, crowded_model, long_polls, burst_of_writes),
    *(erasure_beside_a_reader, large_upload, late_spans, stalled_readers),
]
