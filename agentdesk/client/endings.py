"""What the end of an attempt says about its effect. Every executor and client uses `sort`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from subprocess import CalledProcessError

# Libraries have exceptions of their own for a time-out or a lost connection, often with no cause.
_SILENCE = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|\.(KeyboardInterrupt|Cancelled(Error)?)$|"
    r"Connection(Reset|Aborted|Closed|Lost)|Broken(Pipe|Resource|Executor)|Disconnected|"
    r"ProtocolError|"
    r"IncompleteRead|ClientPayloadError|SSLEOFError|^http\w*\.(Read|Write)Error$"
)
# Database drivers have one exception for many faults, so only its words tell a lost connection.
_LOST_DATABASE = re.compile(
    "closed the connection|connection (was |is |has been )?(closed|lost)|lost connection|"
    "gone away|terminating connection|EOF detected|timed out",
    re.IGNORECASE,
)


class Ending(StrEnum):
    RESULT = "result"
    NEVER_BEGAN = "never_began"  # There was no connection, or no tool to take the request.
    REFUSED = "refused"  # The tool said no, and did nothing.
    BROKE = "broke"  # The tool said that it failed, but may have done part of its work.
    NO_ANSWER = "no_answer"  # Nothing says whether it took effect.


@dataclass(frozen=True)
class HttpStatus:
    code: int
    has_retry_after: bool = False


@dataclass(frozen=True)
class Report:
    """A tool said how it went, as in an MCP result or an event of Claude Code."""

    is_error: bool = False
    interrupted: bool = False


def sort(came_back: object) -> Ending:
    """Whatever is not recognised counts as no answer."""
    match came_back:
        case HttpStatus(503, has_retry_after=True):
            return Ending.NEVER_BEGAN
        case HttpStatus(code) if 200 <= code < 300:
            return Ending.RESULT
        case HttpStatus(code) if 400 <= code < 500:
            return Ending.REFUSED
        case Report(is_error, interrupted=False):
            return Ending.BROKE if is_error else Ending.RESULT
        case BaseException() if not any(map(_is_silence, causes(came_back))):
            return Ending.BROKE
    return Ending.NO_ANSWER


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield the exception, the members of a group, and the causes of each."""
    seen, waiting = set(), [error]
    while waiting:
        if id(error := waiting.pop()) in seen:
            continue
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        related = (error.__cause__, error.__context__, *members, *error.args)
        waiting += [each for each in related if isinstance(each, BaseException)]


def explain(error: BaseException) -> str:
    """A group's own message says nothing, so its members are described instead."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(explain, error.exceptions)))
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:  # The exception's own __str__ is broken.
        return type(error).__name__


def _is_silence(error: BaseException) -> bool:
    if any(_SILENCE.search(f"{kind.__module__}.{kind.__name__}") for kind in type(error).__mro__):
        return True
    if type(error).__name__ in ("OperationalError", "InterfaceError", "AdminShutdown"):
        return bool(_LOST_DATABASE.search(explain(error)))
    if isinstance(error, CalledProcessError):  # A negative code says that a signal killed it.
        return error.returncode < 0
    # An exception from `raise_for_status` says no more than its HTTP status does.
    reply = getattr(error, "response", error)
    code = getattr(reply, "status_code", None) or getattr(reply, "status", None)
    if not isinstance(code, int) or not 300 <= code < 600:
        return False
    headers = getattr(reply, "headers", None) or ()
    return sort(HttpStatus(code, "Retry-After" in headers)) == Ending.NO_ANSWER
