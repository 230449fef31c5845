"""What goes into an executor, and what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agentdesk.config import Served
from traces.messages import Failure
from traces.payloads import Json, JsonObject
from traces.vocabulary import ErrorType

MAX_RESULT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Invocation:
    arguments: JsonObject
    context: JsonObject
    timeout_s: float
    run_id: str
    call_id: str = ""  # also the idempotency key; checks and previews come before there is one
    headers_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    result: Json = None
    failure: Failure | None = None
    answered: bool = True  # False if nothing says whether the tool took effect
    passing: bool = False  # True if another attempt might end differently
    broken: bool = False  # True if the tool failed, as opposed to saying no
    stack: str = ""  # where a Python function raised

    @property
    def value(self) -> Failure | Json:
        return self.failure or self.result


Executor = Callable[[Invocation], Outcome]


@dataclass
class Changed(Exception):
    """An MCP server now describes a tool otherwise, so it was not called."""

    now: Served


class Busy(Exception):
    """An MCP server has all the calls that it may have at once, so this one was not begun."""


OVERSIZED = Outcome(
    f"[The tool answered, but with more than {MAX_RESULT_BYTES >> 20} MB: not kept]"
)


def failed(message: str, *, passing: bool = False, broken: bool = False) -> Outcome:
    return Outcome(failure=Failure(ErrorType.TOOL_ERROR, message), passing=passing, broken=broken)


def unreachable(message: str) -> Outcome:
    """The tool never began, so it certainly had no effect."""
    return Outcome(failure=Failure(ErrorType.UNREACHABLE, message), passing=True)


def unanswered(message: str, why: ErrorType = ErrorType.NO_ANSWER) -> Outcome:
    return Outcome(failure=Failure(why, message), answered=False, passing=True)


def timed_out(seconds: float) -> Outcome:
    return unanswered(f"The tool gave no answer within {seconds:g} s.", ErrorType.TIMEOUT)
