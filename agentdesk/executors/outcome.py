"""What goes into an executor, and what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from agentdesk.client import endings
from agentdesk.client.endings import Ending
from agentdesk.served import Served
from traces.messages import Failure
from traces.payloads import Json, JsonObject
from traces.vocabulary import ErrorType

MAX_RESULT_BYTES = 64 * 1024 * 1024
_ERROR_TYPES = {Ending.NEVER_BEGAN: ErrorType.UNREACHABLE, Ending.NO_ANSWER: ErrorType.NO_ANSWER}
_TRY_LATER = {408, 425, 429}


@dataclass(frozen=True)
class Invocation:
    arguments: JsonObject
    context: JsonObject
    timeout_s: float
    run_id: str
    call_id: str = ""  # The id is the idempotency key. Checks and previews have none.
    headers_env: Mapping[str, str] = field(default_factory=dict)
    traceparent: str = ""  # HTTP and MCP tools get it, and Python functions do not.


@dataclass(frozen=True)
class Outcome:
    result: Json = None
    failure: Failure | None = None
    ending: Ending = Ending.RESULT
    passing: bool = False  # Another attempt might end differently.
    bug: bool = False  # The tool raised an exception that none raises on purpose.
    stack: str = ""

    @property
    def value(self) -> Failure | Json:
        return self.failure or self.result

    @property
    def answered(self) -> bool:
        return self.ending != Ending.NO_ANSWER

    @property
    def faulted(self) -> bool:
        """Whether the tool is out of order, as opposed to refusing this one call."""
        return self.passing or self.bug or not self.answered


Executor = Callable[[Invocation], Outcome]


@dataclass(frozen=True)
class InSession:
    """The executor of an MCP server that remembers what one run has done in its session."""

    call: Executor
    session: str  # No other connection has this id.

    def __call__(self, invocation: Invocation) -> Outcome:
        return self.call(invocation)


@dataclass
class Changed(Exception):
    """An MCP server now describes a tool otherwise, so it was not called."""

    now: Served


class Busy(Exception):
    """An MCP server has all the calls that it may have at once, so this one was not begun."""


OVERSIZED = Outcome(
    f"[The tool answered, but with more than {MAX_RESULT_BYTES >> 20} MB: not kept]"
)


def failed(ending: Ending, message: str, why: ErrorType | None = None) -> Outcome:
    failure = Failure(why or _ERROR_TYPES.get(ending, ErrorType.TOOL_ERROR), message)
    return Outcome(failure=failure, ending=ending, passing=ending in _ERROR_TYPES)


def of_status(status: endings.HttpStatus, message: str) -> Outcome:
    """A redirect would only come again, so unlike a 5xx it is not worth another attempt."""
    passing = status.code >= 500 or status.code in _TRY_LATER
    return replace(failed(endings.sort(status), message), passing=passing)


def unreachable(message: str, why: ErrorType | None = None) -> Outcome:
    return failed(Ending.NEVER_BEGAN, message, why)


def unanswered(message: str, why: ErrorType | None = None) -> Outcome:
    return failed(Ending.NO_ANSWER, message, why)


def timed_out(seconds: float) -> Outcome:
    return unanswered(f"The tool gave no answer within {seconds:g} s.", ErrorType.TIMEOUT)
