"""The threads that run views. Each kind of request has its own, so none can hold up another.

A request has a thread only while its view runs, and never while it waits for a change or a reader.
"""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from agentdesk.runtime import leases
from traces import priority
from traces.priority import Priority
from traces.refusals import Unavailable

Result = TypeVar("Result")


class Lane:
    def __init__(self, priority: Priority, threads: int, room: int) -> None:
        self._priority, self._room = priority, room
        self._threads = ThreadPoolExecutor(threads, "view")
        self._inside = 0  # Only the event loop's thread touches this.

    def require_room(self) -> None:
        if self._inside >= self._room:
            raise Unavailable("The desk has too many requests of this kind, so nothing was done.")

    async def run(self, work: Callable[[], Result]) -> Result:
        """If the client hangs up, work that has begun is waited for: it may yet read the body."""
        submitted = self._threads.submit(self.work_on, work)
        self._inside += 1
        try:
            return await asyncio.wrap_future(submitted)
        except asyncio.CancelledError:
            if not submitted.cancel():
                await asyncio.gather(asyncio.wrap_future(submitted), return_exceptions=True)
            raise
        finally:
            self._inside -= 1

    def work_on(self, work: Callable[[], Result]) -> Result:
        with priority.of(self._priority):
            try:
                return work()
            finally:
                leases.release_connection()


HALTS = Lane(Priority.GATE, threads=4, room=1000)
GATE = Lane(Priority.GATE, threads=16, room=1000)
PROBES = Lane(Priority.GATE, threads=16, room=100)
# Requests in these three may wait for a tool's check or preview, and so must not share a lane.
CLAIMS = Lane(Priority.GATE, threads=16, room=1000)
CALLS = Lane(Priority.USUAL, threads=32, room=1000)
EDITS = Lane(Priority.USUAL, threads=8, room=100)
USUAL = Lane(Priority.USUAL, threads=8, room=2000)
STREAMS = Lane(Priority.USUAL, threads=4, room=2000)
BULK = Lane(Priority.BULK, threads=3, room=64)
RECORDS = Lane(Priority.BULK, threads=1, room=1000)  # This one writes the access log.
# The first pattern that matches "METHOD /path" chooses the lane.
_ROUTES = [
    (PROBES, "[A-Z]+ /healthz"),
    (HALTS, "[A-Z]+ /halt/|POST /.*/cancel/?"),
    (USUAL, "POST /calls/.*/company/"),
    (EDITS, "POST /approvals/.*/try/"),
    (GATE, "[A-Z]+ /(approvals/req_.*|calls/.*)/|POST /approvals/confirm/"),
    (GATE, "POST /api/v1/.*/(decision|help|resolution|result)"),
    (CLAIMS, "POST /api/v1/calls/.*/claim"),
    (CALLS, "POST /api/v1/calls"),
    (STREAMS, "GET /api/v1/runs/.*/events"),
    (BULK, "POST /(api/v1/runs/retry|runs/(import|export|retry|[^/]+/erase)/|backtest/)"),
    (BULK, "POST /(api/v1/suites.*|suites/.*|cases/from-.*)|GET /suites/[^/]+/try/"),
    (BULK, "POST /v1/(traces|logs)"),
    (BULK, "[A-Z]+ /audit/(download|reconciliation)/"),
]


def for_request(method: str, path: str) -> Lane:
    asked = f"{method} {path}"
    return next((lane for lane, pattern in _ROUTES if re.fullmatch(pattern, asked)), USUAL)
