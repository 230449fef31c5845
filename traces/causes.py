"""The cause of a failure: its tool, its error type, and its message without ids and numbers.

Keys are stored, so a change to how they are made needs a migration that makes them again.
"""

import re
from dataclasses import astuple, dataclass
from typing import Self

from traces import payloads
from traces.steps import Outcome
from traces.text import one_line
from traces.vocabulary import CallStatus, ErrorType, FailureClass

# A status code is the one number that tells causes apart, since a 404 is not a 401.
_STATUS = (
    r'(?i:\b(?:HTTP(?:/[\d.]+)? |error |(?:status|(?:status|error)[ _]?code|code")"?[:= ]{1,3}))'
    r"[345]\d\d(?![-.:,/]?\w)"
)
# An address, a path, or a word with a digit in it tells one occurrence from another.
_PARTICULAR = re.compile(
    rf"(?P<status>{_STATUS})|"
    r"\w+://\S+|[\w.+-]+@[\w.-]+\w|(?<![\w/])(?:/[\w.-]+){2,}"
    r"|(?<![\w#$])[#$-]?(?:\w+[-.:,/])*\w*\d(?:[-.:,/]?\w)*"
)
_CHARACTERS_READ = 600


@dataclass(frozen=True)
class Cause:
    tool: str  # This is empty for the failure of a run itself.
    type: str
    message: str = ""

    @classmethod
    def of(cls, tool: str, outcome: Outcome) -> Self | None:
        """Return None unless it failed. A call that was called off, or not recorded, did not."""
        said = outcome.complaint
        if outcome.error:
            type = outcome.error.type
        elif said and outcome.status == CallStatus.SUCCEEDED:  # Its result plainly is an error.
            type = ErrorType.TOOL_ERROR
        else:
            return None
        if type == ErrorType.REJECTED:  # People word their reasons freely.
            return cls(tool, type)
        if not FailureClass.of(type):
            return None
        if said.startswith("Traceback"):
            said = said.strip().rpartition("\n")[2]
        general = _PARTICULAR.sub(lambda found: found["status"] or "…", said[:_CHARACTERS_READ])
        return cls(tool, str(type), one_line(general))

    @property
    def key(self) -> str:
        return payloads.sha256(astuple(self))[:12]

    @property
    def said(self) -> str:
        return self.message or self.type.replace("_", " ")

    def __str__(self) -> str:
        return ": ".join(filter(None, astuple(self)))


def columns(tool: str, outcome: Outcome) -> tuple[str, str | None]:
    """A call's `error_type` and `failure`. One that succeeded has them only by inference."""
    cause = Cause.of(tool, outcome)
    type = outcome.error.type if outcome.error else cause.type if cause else ""
    return type, cause.key if cause else None
