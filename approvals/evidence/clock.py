"""How far a date lies from the time of a call. The card says which time it counts from."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from approvals.arguments.kinds import ISO_DATE
from traces.payloads import Json
from traces.text import count

_STATED = re.compile(
    r"\b(?:current[ _](?:date|time|datetime)|today)"
    # Only such words may come between, since "from today until 2027-03-01" gives no present.
    r"(?:['\u2019]s|date|time|and|is|now|utc|[a-z]+day|[ \t:=,(*`\"/>-]){0,24}"
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}"
    # The hour of "03:00 PM" is left out, and so only days are counted.
    r"(?:[T ][0-9]{2}:[0-9]{2}(?![:0-9]* ?[ap]\.?m\b)(?::[0-9]{2})?"
    r"(?:(?:\.[0-9]+)?(?:Z|[+-][0-9]{2}:[0-9]{2}))?)?)",
    re.IGNORECASE,
)
_DAY, _IN_HOURS_UP_TO = len("2024-05-20"), 72


@dataclass(frozen=True)
class Clock:
    now: datetime
    stated: str = ""  # The agent's instructions give the time in these words.

    @classmethod
    def of(cls, instructions: str, proposed_at: datetime) -> Self:
        """Use the date that the prompt states, if any, since the agent reckoned from that."""
        found = _STATED.search(instructions)
        told = _parsed(found[1]) if found else None
        return cls(told, found[1]) if found and told else cls(proposed_at)

    def distance(self, value: Json) -> str:
        """Say how far off a date is, such as "3 days ago", or "" for any other value.

        Hours are counted only between times that both have a zone, or both have none.
        """
        if not isinstance(value, str) or (moment := _parsed(value)) is None:
            return ""
        days = (self._day_of(moment) - self.now.date()).days
        has_times = _DAY not in (len(value), len(self.stated))
        if has_times and bool(moment.tzinfo) == bool(self.now.tzinfo):
            hours = (moment - self.now).total_seconds() / 3600
            if abs(hours) < _IN_HOURS_UP_TO:
                return f"{abs(hours):.1f} hours {'ahead' if hours > 0 else 'ago'}"
        if not days:
            return "today"
        return f"{count(abs(days), 'day')} {'ahead' if days > 0 else 'ago'}"

    def _day_of(self, moment: datetime) -> date:
        """The day that it is in the clock's own zone at that moment."""
        if moment.tzinfo and self.now.tzinfo:
            with suppress(OverflowError):
                return moment.astimezone(self.now.tzinfo).date()
        return moment.date()


def _parsed(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None
