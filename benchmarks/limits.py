"""What ten times the input costs below each limit, and how a refusal past it goes."""

import gzip
import json
import resource
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.versus import row
from tests.harness.desk import Desk, Template
from tests.harness.outside import Http, Outside, call

MB = 1 << 20
HEADROOM = 512 * MB  # of data that the server may add to what it holds when warm


def cases(desk: Desk) -> list[tuple[str, int, int, Callable[[int], object]]]:
    """Each has a usual size, a size past the limit, and what sends so much."""

    def ended(*replies: object, **more: object) -> str:
        run = desk.run(*replies, **more)
        return f"{run.until()['stop_reason']} {''.join(run.statuses[:1])}"

    def message(size: int) -> object:
        return desk.api(
            "POST", "/runs", {"agent": "other", "input": "word " * (size // 5)}
        ).status_code

    def upload(size: int) -> object:
        line = (
            json.dumps({"messages": [{"role": "user", "content": f"{time.time()} " * 50}]}) + "\n"
        )
        files = {"files": ("runs.jsonl", line * (size // len(line)))}
        sent = desk.session("admin").submit("/runs/import/", files=files)
        while sent.is_redirect and "<progress" in desk.page(sent.headers["Location"]):
            time.sleep(1)
        return sent.status_code

    def zipped(size: int) -> object:
        body = gzip.compress(b" " * MB) * (size // MB) + gzip.compress(b"{}")
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return desk.api("POST", "/v1/traces", body, headers=headers).status_code

    def nested(depth: int) -> object:
        return ended(call("lookup", '{"a":' * depth + "1" + "}" * depth))

    def result(size: int) -> object:
        run = desk.run(call("lookup"), answers={"lookup": [Http("x" * size)]})
        run.until()
        return "not kept" if "not kept" in run.script.heard[0] else "kept"

    return [
        ("A message's bytes", 90_000, 8 * MB, message),
        ("An upload's bytes", MB // 4, 80 * MB, upload),
        ("Bytes once decompressed", 6 * MB, 10_000 * MB, zipped),
        ("Levels of nesting", 6, 100_000, nested),
        ("Calls in a turn", 12, 10_000, lambda n: ended([call("lookup")] * n)),
        ("A result's bytes", MB, 200 * MB, result),
    ]


def main() -> None:
    with ExitStack() as stack:
        home, template = (Path(stack.enter_context(TemporaryDirectory())) for _ in "ab")
        desk = stack.enter_context(Desk(home))
        Template(template, None).furnish(desk, stack.enter_context(Outside()))
        server = psutil.Process(desk.start().web.pid)
        desk.run([call("lookup")] * 120).until()  # so that its threads, and their stacks, exist
        server.rlimit(resource.RLIMIT_DATA, (server.memory_info().data + HEADROOM,) * 2)
        print("| Input | Usual, ms | Ten times that, ms | Past the limit | Its answer | ms |")
        print("|---|---|---|---|---|---|")
        for name, usual, excessive, send in cases(desk):
            times = []
            for size in (usual, usual, 10 * usual, excessive):
                began = time.perf_counter()
                answer = send(size)
                times.append(round(1000 * (time.perf_counter() - began)))
            row(name, f"{usual:,}: {times[1]}", times[2], f"{excessive:,}", answer, times[3])
        assert "Traceback" not in desk.output, desk.output


if __name__ == "__main__":
    main()
