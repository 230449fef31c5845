"""The program inside a child process: it loads the user's functions and calls them.

It answers one line of JSON for each line it is sent. It leads a process group of its own, in
which a forked watchdog kills everything at the deadline, or as soon as the desk is gone. A
thread could not do that: a function stuck in C code never lets another thread run.
"""

import json
import os
import select
import signal
import sys
import traceback
from typing import Any, NoReturn

from agentdesk.executors import functions

_LOST = (TimeoutError, ConnectionResetError, ConnectionAbortedError, BrokenPipeError)
_BUGS = (AttributeError, IndexError, KeyError, NameError, TypeError)


def main(home: str, lifeline: int) -> None:
    if os.fork() == 0:
        _watch(lifeline)
    os.close(lifeline)
    # Move the conversation to private descriptors, out of reach of a tool's print() or input().
    with os.fdopen(os.dup(0), "rb") as orders, os.fdopen(os.dup(1), "w") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.path.insert(0, home)
        for line in orders:
            os.chdir(home)
            print(_obey(json.loads(line)), file=answers, flush=True)


def _obey(order: dict[str, Any]) -> str:
    try:
        function = functions.load(order["target"])
        if order["do"] == "load":
            return "{}"
        if order["do"] == "describe":
            return json.dumps({"result": functions.describe(function)})
        result = functions.call(function, order["arguments"], order["given"])
    except BaseException as error:  # sys.exit() in a tool is an answer like any other exception
        stack = "".join(traceback.format_tb(error.__traceback__)[2:])
        said = f"{type(error).__name__}: {error}"
        return json.dumps({"error": said, "kind": _kind(error), "stack": stack})
    return functions.encode({"result": result})


def _kind(error: BaseException) -> str:
    """HTTP clients wrap the socket's own exception, so look at all that led to this one."""
    causes = [error]
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        if cause in causes:
            break
        causes.append(error := cause)
    if any(isinstance(cause, _LOST) for cause in causes):
        return "unanswered"
    if any(isinstance(cause, ConnectionError) for cause in causes):
        return "passing"
    return "broken" if isinstance(causes[0], _BUGS) else "refused"


def _watch(lifeline: int) -> NoReturn:
    """The desk writes the seconds allowed before each order, and 0 once it has the answer."""
    os.close(0)
    os.close(1)
    allowed = None
    while select.select([lifeline], [], [], allowed)[0] and (told := os.read(lifeline, 4096)):
        allowed = float(told.split()[-1]) or None
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
