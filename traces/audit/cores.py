"""Sharing work among the cores. Only a command may: a server's threads do not survive a fork."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from multiprocessing import Pipe, get_context, parent_process
from multiprocessing.connection import Connection
from threading import Thread

from django.db import connection

# On macOS, the system libraries that a database driver uses are not safe after a fork.
CORES = min(len(os.sched_getaffinity(0)), 8) if sys.platform == "linux" else 1


def run_all(jobs: Sequence[Callable[[], None]]) -> None:
    """Each in a process of its own. Raises the error of the earliest job that has one."""
    if len(jobs) == 1:
        jobs[0]()
        return
    connection.close()  # each process must open its own
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]
    with ExitStack() as stack:
        for outcome in [_start(job, stack) for job in jobs]:
            try:
                error = outcome.recv()
            except EOFError:
                raise ChildProcessError("One of its processes was killed.") from None
            if error:
                raise error


def _start(job: Callable[[], None], stack: ExitStack) -> Connection:
    outcome, sender = Pipe(duplex=False)
    process = get_context("fork").Process(target=_work, args=(job, sender))
    with sender:
        process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    return stack.enter_context(outcome)


def _work(job: Callable[[], None], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # or looking over each batch of rows takes a tenth of the time
    try:
        job()
    except Exception as error:
        sender.send(error)
    else:
        sender.send(None)


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
