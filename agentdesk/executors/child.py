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
from pathlib import Path
from typing import Any, NoReturn

from agentdesk.executors import functions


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
        if (
            order["do"] == "call"
        ):  # the log says where; only the run holds what, since it is content
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}:{place.lineno}"
            print(f"{order['target']} raised {type(error).__name__} at {where}")
        passing = isinstance(error, ConnectionError | TimeoutError)
        return json.dumps({"error": f"{type(error).__name__}: {error}", "passing": passing})
    return functions.encode({"result": result})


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
