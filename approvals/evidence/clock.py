"""How far a date lies from the time of a call. The card says which time it counts from."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from traces.payloads import Json
from traces.text import count

_STATED = re.compile(
    r"\b(?:current (?:date|time)|today)\b[^.\n0-9]{0,24}"
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?)",
    re.IGNORECASE,
)
_DAY, _IN_HOURS_UP_TO = len("2024-05-20"), 72


@dataclass(frozen=True)
class Clock:
    now: datetime
    stated: str = ""  # The agent's instructions give the time in these words.

    @classmethod
    def of(cls, instructions: str, proposed_at: datetime) -> Self:
        """An agent that was told the date goes by it, and so must whoever checks its sums."""
        found = _STATED.search(instructions)
        told = _parsed(found[1]) if found else None
        return cls(told, found[1]) if found and told else cls(proposed_at)

    def distance(self, value: Json) -> str:
        """Hours are counted only between times that both have a zone, or both have none."""
        if not isinstance(value, str) or (moment := _parsed(value)) is None:
            return ""
        days = (moment.date() - self.now.date()).days
        has_times = _DAY not in (len(value), len(self.stated))
        if has_times and bool(moment.tzinfo) == bool(self.now.tzinfo):
            hours = (moment - self.now).total_seconds() / 3600
            if abs(hours) < _IN_HOURS_UP_TO:
                return f"{abs(hours):.1f} hours {'ahead' if hours > 0 else 'ago'}"
        if not days:
            return "today"
        return f"{count(abs(days), 'day')} {'ahead' if days > 0 else 'ago'}"


def _parsed(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
