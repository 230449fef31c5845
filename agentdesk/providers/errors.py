"""A provider's failure, and whether it is worth asking again."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

from traces import payloads
from traces.payloads import Json
from traces.text import clip

_BUSY = re.compile(r'overloaded|rate_limit|server_error|api_error|"code":(429|5\d\d)')
_RETRY_DELAY = re.compile(r'"retryDelay":"([0-9]+\.?[0-9]*)s"')


class ModelError(Exception):
    def __init__(self, message: str, *, passing: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.passing = passing
        self.retry_after_s = retry_after_s

    @classmethod
    def from_response(cls, status: int, body: Json, headers: Mapping[str, str]) -> Self:
        """A provider may also report an error in the body of a 200."""
        said = payloads.as_text(body)
        how = "with an error" if status == 200 else f"HTTP {status}"
        is_busy = status == 200 and bool(_BUSY.search(said))
        return cls(
            f"The provider answered {how}: {clip(_message(body), 2000)}",
            passing=is_busy or status in (408, 409, 429) or status >= 500,
            retry_after_s=_retry_after_s(headers.get("retry-after", ""), said),
        )


def _retry_after_s(header: str, body: str) -> float:
    """The header holds seconds or a date. Gemini gives the delay in the body instead."""
    if seconds := re.fullmatch(r"([0-9]+\.?[0-9]*)", header) or _RETRY_DELAY.search(body):
        return float(seconds[1])
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _message(body: Json) -> str:
    match body:
        case {"error": error}:
            return _message(error)
        case {"message": str(message)}:
            return message
    return payloads.as_text(body)
