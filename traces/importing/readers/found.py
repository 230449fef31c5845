"""A run that has been found in a file, and has not been read yet."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from traces.payloads import MAX_DEPTH, Json
from traces.recording import Recording
from traces.spans import Span

MAX_RUN_DEPTH = MAX_DEPTH + 8  # A result may have the full depth inside its wrapping.


class UnknownShape(ValueError):
    def __init__(self, why: str = "it holds no conversation in a known format") -> None:
        super().__init__(why)


@dataclass(frozen=True)
class Tree:
    """A run that is stored as its spans, as if they had come from an exporter."""

    format: str
    spans: list[Span]
    passed_over: Counter[str] = field(default_factory=Counter)
    # The calls are only in one node's messages. Those are the run, unless the trace has more spans.
    conversation: Recording | None = None


@dataclass(frozen=True)
class Found:
    place: str  # This is where the run lies in the file's value, such as "item 3".
    value: Json  # The import key is made from this.
    read: Callable[[], Recording | Tree]  # This raises ValueError if the run cannot be read.
    # Release 1 may have made runs of these parts of the value, each with an import key of its own.
    parts: tuple[Json, ...] = ()

    @classmethod
    def refused(cls, place: str, why: ValueError) -> Self:
        def refuse() -> Recording:
            raise why

        return cls(place, None, refuse)
