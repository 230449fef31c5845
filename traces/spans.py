"""One span of an OpenTelemetry trace, in the one shape that every encoding is read into."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from traces.payloads import JsonObject

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")


@dataclass(frozen=True)
class Span:
    """A span is stored as it is, so fields may be added with defaults, but never removed."""

    trace: str
    id: str
    parent: str
    name: str
    start: float  # Times are seconds since 1970.
    end: float
    attributes: JsonObject
    service: str = ""
    error: str = ""  # This is empty unless the span failed.
    # An event's name is under "event", and its time, if it has one, under "event.time".
    events: list[JsonObject] = field(default_factory=list)
    resource: JsonObject = field(default_factory=dict)
    links: list[JsonObject] = field(default_factory=list)
    dropped: int = 0  # The sender left out this many attributes and events.
    # An event that was sent as a log record is kept like a span. Its parent is the span it joins.
    is_event: bool = False

    @property
    def as_event(self) -> JsonObject:
        return self.attributes | {"event": self.name, "event.time": self.start}


class TraceContext(NamedTuple):
    """The place in a caller's trace from which it made a call."""

    trace: str = ""
    span: str = ""

    @classmethod
    def of(cls, traceparent: object) -> Self:
        """A header that is not valid counts as absent, as the W3C's specification demands."""
        found = _TRACEPARENT.fullmatch(str(traceparent).strip())
        is_valid = found and found[1].strip("0") and found[2].strip("0")
        return cls(found[1], found[2]) if found and is_valid else cls()
