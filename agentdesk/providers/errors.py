"""A provider's failure, and whether it is worth asking again."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Self

from traces import payloads
from traces.payloads import Json
from traces.text import clip

_BUSY = re.compile(
    r'overloaded|rate.?limit|"api_error"|UNAVAILABLE|RESOURCE_EXHAUSTED|"code":"?(429|503|529)'
)
_OUT_OF_CREDIT = re.compile("insufficient_quota")
# A server that parses calls out of the model's text reports a garbled one as an error.
_GARBLED = re.compile(r"tool_use_failed|(failed to|error) pars\w+ (tool call|input at pos)", re.I)
# These words mean a full window under any status.
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input|request)[ _](is )?too[ _](long|large)",
    re.I,
)
# These mean it only where the request itself is refused.
_TOO_LONG = re.compile(
    r"\b(prompt|inputs?)\b.{0,60}(exceed|less than \d+ tokens|too many|`? tokens \+)"
    r"|(prompt|input|model) length|max_model_len|exceeded model token|too many (input )?tokens"
    r"|reduce the length of the messages|too large for model",
    re.I,
)
_RETRY_DELAY = re.compile(r'"retryDelay":"([0-9]+\.?[0-9]*)s"')


class Trouble(Enum):
    LASTING = auto()  # Someone has to change something.
    OUTAGE = auto()  # The provider is away or busy, and waiting may help.
    OVERFLOW = auto()  # The request does not fit the model's context window.
    GARBLED = auto()  # This one reply went wrong, and the next may not.


class ModelError(Exception):
    def __init__(
        self,
        message: str,
        trouble: Trouble = Trouble.LASTING,
        *,
        status: int | None = None,
        retry_after_s: float = 0,
    ) -> None:
        super().__init__(message)
        self.trouble, self.status, self.retry_after_s = trouble, status, retry_after_s

    @classmethod
    def from_response(cls, status: int, body: Json, headers: Mapping[str, str]) -> Self:
        """A provider may also report an error in the body of a 200."""
        said = payloads.as_text(body)[:10_000]
        how = "with an error" if status == 200 else f"HTTP {status}"
        return cls(
            f"The provider answered {how}: {clip(_message(body), 2000)}",
            _trouble(status, said),
            status=status,
            retry_after_s=_retry_after_s(headers.get("retry-after", ""), said),
        )


def _trouble(status: int, said: str) -> Trouble:
    if _OUT_OF_CREDIT.search(said):
        return Trouble.LASTING
    if status == 429:  # One request may be larger than all that a minute allows.
        return Trouble.OVERFLOW if "Request too large" in said else Trouble.OUTAGE
    if status == 200 and _BUSY.search(said):
        return Trouble.OUTAGE
    if _GARBLED.search(said):
        return Trouble.GARBLED
    if status == 413 or _OVERFLOW.search(said) or (status < 500 and _TOO_LONG.search(said)):
        return Trouble.OVERFLOW
    if status == 200:
        return Trouble.GARBLED
    return Trouble.OUTAGE if status in (408, 409) or status >= 500 else Trouble.LASTING


def _retry_after_s(header: str, body: str) -> float:
    """The header holds seconds or a date. Gemini gives the delay in the body instead."""
    if seconds := re.fullmatch(r"([0-9]+\.?[0-9]*)", header) or _RETRY_DELAY.search(body):
        return float(seconds[1])
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _message(body: Json) -> str:
    match body:
        case {"error": error} | [{"error": error}]:
            return _message(error)
        case {"message": str(message)}:
            return message
    return payloads.as_text(body)
