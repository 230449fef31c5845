"""The program inside a child process: it loads the user's functions and calls them.

It answers one line for each line that it is sent: the order's id, a space, and JSON. It leads a
process group of its own, in which a forked watchdog kills everything at the deadline, or as soon
as the desk is gone. A thread could not do that: a function stuck in C code lets no other run.
"""

import json
import os
import select
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from agentdesk.client import endings, results
from agentdesk.executors import functions, sources

_BUGS = (AttributeError, IndexError, KeyError, NameError, TypeError)


def main(home: Path, lifeline: int) -> None:
    if os.fork() == 0:
        _watch(lifeline)
    os.close(lifeline)
    # Move the conversation to private descriptors, out of reach of a tool's print() or input().
    with os.fdopen(os.dup(0), "rb") as orders, os.fdopen(os.dup(1), "w") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.path.insert(0, str(home))
        while functions.idle_until_readable(orders) and (line := orders.readline()):
            os.chdir(home)
            order = json.loads(line)
            print(order["id"], _answer(home, order), file=answers, flush=True)


def _answer(home: Path, order: dict[str, Any]) -> str:
    own_pid, result, error = os.getpid(), None, None
    try:
        result = _obey(home, order)
    except BaseException as raised:  # sys.exit() in a tool is an answer like any other exception
        error = raised
    if os.getpid() != own_pid:
        _end_fork(error)
    if error is None:
        return f'{{"result": {results.as_json(result, consume=True)}}}'
    return json.dumps(_failure(error))


def _obey(home: Path, order: dict[str, Any]) -> Any:
    function = sources.load(home, order["target"], order["code"])
    match order["do"]:
        case "describe":
            return functions.describe(function) | sources.describe(home, order["target"])
        case "validate":
            functions.validate(function, order["arguments"])
        case "call":
            return functions.call(function, order["arguments"], order["given"])
    return None


def _failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, sources.NotApplied):
        return {"not_applied": str(error)}
    if isinstance(error, functions.Unfit):
        return {"unfit": str(error)}
    causes = list(endings.causes(error))
    return {
        "error": endings.explain(error),
        "ending": endings.sort(endings.Raised(error)),
        "passing": any(isinstance(cause, ConnectionError) for cause in causes),
        "bug": isinstance(error, _BUGS),
        "stack": "".join(traceback.format_tb(error.__traceback__)[3:]),
    }


def _end_fork(error: BaseException | None) -> NoReturn:
    """A process that the tool forked has come back here. It must neither answer nor take orders."""
    code = error.code if isinstance(error, SystemExit) else error
    os._exit(code if isinstance(code, int) else int(code is not None))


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
    main(Path(sys.argv[1]), int(sys.argv[2]))
