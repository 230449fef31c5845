"""Child processes for Python tools, kept warm between calls."""

import atexit
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from agentdesk import environment
from agentdesk.client.endings import Ending
from agentdesk.executors import outcome
from agentdesk.executors.outcome import Outcome
from traces import payloads
from traces.payloads import JsonObject
from traces.vocabulary import ErrorType

LOAD_TIMEOUT_S = 60
_KEPT_WARM, _SPARE_KEPT_S = 4, 30
_WORTH_WAITING_S = 0.1  # Starting a child takes longer than this, and most calls take less.
_idle: list["Child"] = []
_lent: set["Child"] = set()
_pool = threading.Condition()


class Child:
    def __init__(self, code_version: str = "") -> None:
        self.code_version = code_version
        self.loaded: set[str] = set()
        watched, self._lifeline = os.pipe()
        program = [sys.executable, "-uPBm", "agentdesk.executors.child"]
        self._process = subprocess.Popen(
            [*program, environment.home(), str(watched)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[watched],
            env={k: v for k, v in os.environ.items() if k not in environment.DESK_SECRETS},
            start_new_session=True,
        )
        os.close(watched)
        self._closed, self.used_at = False, time.monotonic()

    @property
    def alive(self) -> bool:
        return not self._closed and self._process.poll() is None

    def ask(self, order: JsonObject, timeout_s: float) -> Outcome:
        """Send an order. Without a whole answer in time, the child and its group are killed."""
        assert self._process.stdin
        deadline = time.monotonic() + timeout_s
        line, order_id = b"", uuid.uuid4().hex
        with suppress(BrokenPipeError):
            os.write(self._lifeline, b"%f\n" % max(timeout_s, 0.001))
            self._process.stdin.write(json.dumps(order | {"id": order_id}).encode() + b"\n")
            self._process.stdin.flush()
            line = self._read_line(deadline)
            if line.endswith(b"\n"):
                os.write(self._lifeline, b"0\n")
        answered_id, _, answer = line.partition(b" ")
        is_ours = answered_id == order_id.encode()
        if is_ours and answer.endswith(b"\n") and answer.count(b"\n") == 1:
            told = _read_answer(answer)
            if told.failure and told.failure.type == ErrorType.GATE_ERROR:
                self.close()  # The child may have read a file that was not applied.
            return told
        self.close()
        if is_ours and len(line) > outcome.MAX_RESULT_BYTES and answer.startswith(b'{"result"'):
            return outcome.OVERSIZED
        if line.endswith(b"\n"):
            return outcome.unanswered("The tool's process gave the answer to another order.")
        if time.monotonic() >= deadline:
            return outcome.timed_out(timeout_s)
        return outcome.unanswered("The tool's process ended without an answer.")

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        os.close(self._lifeline)
        with suppress(BrokenPipeError), self._process:
            pass  # Leaving the block closes the pipes and reaps the process.

    def _read_line(self, deadline: float) -> bytes:
        assert self._process.stdout
        line = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while not line.endswith(b"\n") and len(line) <= outcome.MAX_RESULT_BYTES:
                ready = selector.select(deadline - time.monotonic())
                chunk = os.read(self._process.stdout.fileno(), 1 << 16) if ready else b""
                if not chunk:
                    break
                line += chunk
        return bytes(line)


@contextmanager
def borrow(code_version: str) -> Iterator[Child]:
    """Lend a child to one caller. Children with another version of the user's code are closed."""
    with _pool:
        _pool.wait_for(lambda: _idle or not _lent, _WORTH_WAITING_S)
        stale = [c for c in _idle if not c.alive or c.code_version != code_version]
        _idle[:] = [c for c in _idle if c not in stale]
        child = _idle.pop() if _idle else None
    for old in stale:
        old.close()
    _lent.add(child := child or Child(code_version))
    try:
        yield child
    finally:
        if not (is_alive := child.alive):
            child.close()
        with _pool:
            _lent.remove(child)
            _idle.extend([child] if is_alive else [])
            child.used_at = time.monotonic()
            _pool.notify()


def close_spare() -> None:
    """Close the children that a burst has left behind."""
    with _pool:
        spare = [c for c in _idle[:-_KEPT_WARM] if time.monotonic() - c.used_at > _SPARE_KEPT_S]
        _idle[:] = [c for c in _idle if c not in spare]
    for child in spare:
        child.close()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _read_answer(line: bytes) -> Outcome:
    try:
        answer = payloads.loads(line)
    except ValueError:  # A result that is nested too deeply is kept as its JSON text.
        return Outcome(line.decode().removeprefix('{"result": ').removesuffix("}\n"))
    match answer:
        case {"not_applied": message}:
            return replace(outcome.unreachable(message, ErrorType.GATE_ERROR), passing=False)
        case {"unfit": message}:
            return outcome.failed(Ending.REFUSED, message, ErrorType.SCHEMA_VIOLATION)
        case {"error": message, "ending": ending, "passing": passing, "bug": bug, "stack": stack}:
            told = outcome.failed(Ending(ending), message)
            return replace(told, passing=told.passing or passing, bug=bug, stack=stack)
    return Outcome(answer["result"])
