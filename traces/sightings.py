"""What one request has looked at. It is only noted here, and put on record after the answer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple


class Look(Enum):
    OPENED = auto()
    LISTED = auto()
    MISSED = auto()  # The row was asked for, and is hidden or does not exist.


class Sighting(NamedTuple):
    look: Look
    model: type[Any]
    ids: list[str]


@dataclass
class Sightings:
    all: list[Sighting] = field(default_factory=list)
    has_teams: bool = False  # On a desk without teams, none of them needs a record.


_current: ContextVar[Sightings | None] = ContextVar("sightings", default=None)


@contextmanager
def collected(into: Sightings) -> Iterator[None]:
    before = _current.set(into)
    try:
        yield
    finally:
        _current.reset(before)


def note_teams() -> None:
    if current := _current.get():
        current.has_teams = True


def note(look: Look, model: type[Any], ids: Iterable[str]) -> None:
    if (current := _current.get()) and current.has_teams:
        current.all.append(Sighting(look, model, list(ids)))
