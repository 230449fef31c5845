"""Which records an auditor is asking about."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self

from traces.payloads import JsonObject
from traces.refusals import Invalid
from traces.text import one_line

_EXACT = ("action", "tool", "risk", "agent", "run")


@dataclass(frozen=True)
class Filters:
    actor: str = ""
    action: str = ""
    tool: str = ""
    risk: str = ""
    agent: str = ""
    run: str = ""
    # Times are spelled as in records, so that they compare as text. `until` is not included.
    since: str = ""
    until: str = ""

    @classmethod
    def read(cls, given: Mapping[str, str | None], zone: tzinfo = UTC) -> Self:
        """A bare date means that whole day, at either end."""
        values = {field.name: one_line(given.get(field.name) or "") for field in fields(cls)}
        for name in ("since", "until"):
            if text := values[name]:
                try:
                    moment = datetime.fromisoformat(text)
                    moment += timedelta(days=name == "until" and len(text) <= 10)
                    moment = moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
                except (ValueError, OverflowError):
                    raise Invalid(f"{name}: {text!r} is not a date such as 2026-03-01.") from None
                values[name] = moment.isoformat(timespec="microseconds")
        return cls(**values)

    @property
    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def exact(self) -> dict[str, str]:
        return {name: value for name, value in self.given.items() if name in _EXACT}

    def in_period(self, at: str) -> bool:
        return self.since <= at and not (self.until and at >= self.until)

    def match(self, record: JsonObject) -> bool:
        """Test every filter but `actor`, which for an execution is not a field of one record."""
        same = all(record.get(name) == value for name, value in self.exact.items())
        return same and self.in_period(record["at"])
