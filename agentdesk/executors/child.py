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
from agentdesk.executors.importer import Importer, NotApplied

_OUR_FOLDER = str(Path(__file__).parent)
_BUGS = (AttributeError, IndexError, KeyError, NameError, TypeError)


def main(home: Path, lifeline: int) -> None:
    if (middle := os.fork()) == 0:  # Without a second fork, a tool's os.wait() would hang.
        if os.fork() == 0:
            _watch(lifeline)
        os._exit(0)
    os.waitpid(middle, 0)
    os.close(lifeline)
    # Move the conversation to private descriptors, out of reach of a tool's print() or input().
    with os.fdopen(os.dup(0), "rb") as orders, os.fdopen(os.dup(1), "w") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.path.insert(0, str(home))
        sys.meta_path.insert(0, importer := Importer(home))
        while functions.idle_until_readable(orders) and (line := orders.readline()):
            os.chdir(home)
            order = json.loads(line)
            print(order["id"], _answer(importer, order), file=answers, flush=True)


def _answer(importer: Importer, order: dict[str, Any]) -> str:
    own_pid, function, error = os.getpid(), None, None
    try:
        function = importer.load(order["target"], order["code"])
        # Reading a generator does the tool's work, so it is part of the attempt.
        result = results.as_json(_obey(importer.home, function, order), consume=True)
    except BaseException as raised:  # A tool's sys.exit() counts as any other exception.
        error = raised
    if os.getpid() != own_pid:
        _end_fork(error)
    if error is None:
        return f'{{"result": {result}}}'
    if function is None and isinstance(error, NotApplied):
        return json.dumps({"not_applied": str(error)})
    return json.dumps(_failure(error))


def _obey(home: Path, function: functions.Function, order: dict[str, Any]) -> Any:
    match order["do"]:
        case "describe":
            return functions.describe(function) | sources.describe(home, order["target"])
        case "validate":
            functions.validate(function, order["arguments"])
        case "call":
            return functions.call(function, order["arguments"], order["given"])
        case "consult":
            wanted = functions.wanted_by(function, order["arguments"])
            return functions.call(function, wanted, order["given"])
    return None


def _failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, functions.Unfit):
        return {"unfit": str(error)}
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OUR_FOLDER)]
    return {
        "error": endings.explain(error),
        "ending": endings.sort(error),
        "passing": any(isinstance(cause, ConnectionError) for cause in endings.causes(error)),
        "bug": isinstance(error, _BUGS),
        "stack": "".join(traceback.format_list(theirs)),
    }


def _end_fork(error: BaseException | None) -> NoReturn:
    """End a process that the tool forked, which must neither answer nor take orders."""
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
