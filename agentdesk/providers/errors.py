"""A provider's failure, and whether it is worth asking again."""

from collections.abc import Mapping
from typing import Self

from traces import payloads
from traces.payloads import Json
from traces.text import clip


class ModelError(Exception):
    def __init__(self, message: str, *, passing: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.passing = passing
        self.retry_after_s = retry_after_s

    @classmethod
    def from_response(cls, status: int, body: Json, headers: Mapping[str, str]) -> Self:
        retry_after = headers.get("retry-after", "")
        return cls(
            f"The provider answered HTTP {status}: {clip(_message(body), 2000)}",
            passing=status in (408, 409, 429) or status >= 500,
            retry_after_s=float(retry_after) if retry_after.isdecimal() else 0,
        )


def _message(body: Json) -> str:
    match body:
        case {"error": error}:
            return _message(error)
        case {"message": str(message)}:
            return message
    return payloads.as_text(body)
