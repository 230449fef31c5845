"""Running jobs on several cores. Only a command may, since a server's threads die in a fork."""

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
    """Run each job in a process of its own, and raise the error of the earliest that has one."""
    if len(jobs) == 1:
        jobs[0]()
        return
    connection.close()  # Each process must open its own connection.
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
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # By default, collecting garbage takes a tenth of the time.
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
