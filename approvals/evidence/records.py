"""The records that a call's arguments point to, as its run last read them.

They are found by matching values, so they are what the agent saw, and not what is true now.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from approvals.arguments.kinds import words_of
from approvals.arguments.schemas import place
from approvals.evidence import provenance
from approvals.evidence.layout import key_of
from traces import payloads
from traces.masks import holds_mask
from traces.models import Call, Step
from traces.payloads import Json, JsonObject, Path, leaves
from traces.steps import Result
from traces.text import clip

_MAX_POINTERS, _MAX_OBJECTS, _MAX_RECORDS, _MAX_RELATED = 40, 5_000, 12, 4
_NAMING = {"id", "ids", "key", "name", "path", "file", "email", "number", "url", "ref", "sku", "to"}
_STATES = {"status", "state", "active", "enabled", "locked", "deleted", "type"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_AROUND = 1_500  # A record that is plain text is shown for so many characters around its match.


@dataclass
class Record:
    """A result, or an object within one. The arguments that name it are its pointers."""

    step: Step
    path: Path  # It lies here in the step's result.
    value: Json
    beside: JsonObject = field(default_factory=dict)  # These arguments stand beside its pointer.
    pointers: list[tuple[str, Json]] = field(default_factory=list)  # Each is a name and a value.
    writes: list[Call] = field(default_factory=list)  # These named it, and ran after it was read.

    @property
    def place(self) -> str:
        return place(self.path, "")

    def ordered(self, said: str) -> JsonObject:
        """Sort its fields: those that the call changes, its state, those `said`, and the rest."""
        known = set(words_of(said))

        def rank(name: str) -> tuple[bool, ...]:
            words, value = set(words_of(name)), self.value[name]
            is_state, is_nested = bool(words & _STATES), isinstance(value, dict | list)
            return (
                not self.differs(name),
                value is None,
                not is_state,
                is_nested,
                bool(words - known),
            )

        return {name: self.value[name] for name in sorted(self.value, key=rank)}

    def differs(self, name: str) -> bool:
        """Whether the call has another value under this name. It need not repeat inner fields."""
        given, held = self.beside.get(name), self.value[name]
        is_alike = isinstance(given, list) == isinstance(held, list)
        return name in self.beside and is_alike and not _fits(given, held)

    @property
    def parts(self) -> list[tuple[str, bool]]:
        """The text around its first match, in pieces that say whether they are matches."""
        text = payloads.as_text(self.value)
        patterns = (provenance.pattern(value) for _, value in self.pointers)
        found = re.compile(f"({'|'.join(patterns)})", re.IGNORECASE)
        start = max(0, first.start() - _AROUND) if (first := found.search(text)) else 0
        shown = ("…" if start else "") + clip(text[start:], 2 * _AROUND)
        return [(piece, bool(n % 2)) for n, piece in enumerate(found.split(shown))]


def pointed_to(
    call: Call, reads: Sequence[Step], writes: Sequence[Call], said: str
) -> list[Record]:
    """Find the records that the call's arguments name, and a few that are related to those.

    `reads` are the run's results, latest first, and `said` is its last exchange with the user.
    """
    candidates = [(step, _result(step)) for step in reads]
    objects = (Record(step, *each) for step, result in candidates for each in _objects(result))
    by_value: dict[str, list[Record]] = {}
    for record in islice(objects, _MAX_OBJECTS):
        own = [value for value in record.value.values() if not isinstance(value, dict | list)]
        for value in {*map(str, own), *(key for key in record.path[-1:] if isinstance(key, str))}:
            by_value.setdefault(value, []).append(record)

    found: dict[tuple[int, Path], Record] = {}
    # Many values have the same mask, so a mask points to no record.
    pointers = (leaf for leaf in leaves(call.arguments) if _points(leaf) and not holds_mask(leaf))
    for path, value in islice(pointers, _MAX_POINTERS):
        beside = _holder(call.arguments, path)
        best = (
            _looked_up(value, candidates)
            or _closest(value, by_value.get(str(value), []), beside)
            or _in_a_text(value, candidates)
        )
        if best:
            record = found.setdefault((best.step.position, best.path), best)
            record.pointers.append((place(path), value))
            # A part of a result, such as one payment method, is not what the whole call changes.
            if not record.path or len(path) > 1:
                record.beside = beside
    direct = sorted(found.values(), key=lambda record: bool(record.path))[:_MAX_RECORDS]
    records = [*direct, *_related(call, direct, candidates, said)]
    for record in records:
        _bring_up_to_date(record, writes)
    return records


def _related(
    call: Call, direct: Sequence[Record], candidates: Sequence[tuple[Step, Json]], said: str
) -> list[Record]:
    """Records one step away, such as an order's customer, and those that were just spoken of."""
    wholes = [each for each in direct if not each.path and isinstance(each.value, dict)]
    fields = [value for each in wholes for value in each.value.values() if isinstance(value, str)]
    places = {
        "in the arguments": payloads.as_text(call.arguments),
        "in a record above": " ".join(fields),
        "in the last exchange": said,
    }
    shown, related = [each.step for each in direct if not each.path], []
    for where, text in places.items():
        for step, result in (each for each in candidates if each[0] not in shown):
            names = [name for name in _names_given(step) if not holds_mask(name)]
            if len(names) == 1 and re.search(provenance.pattern(names[0]), text):
                shown.append(step)
                related.append(Record(step, (), result, pointers=[(where, names[0])]))
    return related[:_MAX_RELATED]


def _bring_up_to_date(record: Record, writes: Sequence[Call]) -> None:
    """A write that answers with the same kind of record has a newer version of it."""
    record.writes = [each for each in writes if _came_after(each, record)]
    outcome = record.writes[-1].outcome if record.writes else None
    newer = payloads.structured(outcome.ending.shown) if outcome else None
    if outcome and isinstance(newer, dict) and isinstance(record.value, dict):
        is_same = all(value in newer.values() for _, value in record.pointers)
        if is_same and not record.path and newer.keys() >= record.value.keys():
            record.step, record.value, record.writes = outcome, newer, []


def _names_given(step: Step) -> list[str]:
    assert step.call
    return [str(each) for _, each in filter(_points, leaves(step.call.arguments))]


def _result(step: Step) -> Json:
    return payloads.structured(step.holding(Result).shown)


def _objects(value: Json, path: Path = ()) -> Iterator[tuple[Path, JsonObject]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for key, item in payloads.members(value):
            yield from _objects(item, (*path, key))


def _points(leaf: tuple[Path, Json]) -> bool:
    """Whether the value looks as if it names something, unlike a date, an amount or a choice."""
    path, value = leaf
    words = words_of(key_of(path))
    is_named = bool(_NAMING & set(words[-1:])) and words[:1] not in (["first"], ["last"])
    if not isinstance(value, str):
        return is_named and type(value) is int
    is_code = re.fullmatch(r"(?=.*[0-9@/])(?=.*[^0-9.,])\S{4,}", value[:300])
    return 0 < len(value) < 300 and not _DATE.match(value) and bool(is_named or is_code)


def _holder(arguments: Json, path: Path) -> JsonObject:
    for key in path[:-1]:
        arguments = arguments[key]
    return arguments if isinstance(arguments, dict) else {}


def _looked_up(value: Json, candidates: Sequence[tuple[Step, Json]]) -> Record | None:
    """The latest result of a read that was given this value as a name, with the fewest others."""
    asked = []
    for step, result in candidates:
        given = _names_given(step)
        if str(value) in given and result not in (None, "", [], {}):
            asked.append((len(given), Record(step, (), result)))
    return min(asked, key=lambda each: each[0])[1] if asked else None


def _closest(value: Json, holding: Sequence[Record], beside: JsonObject) -> Record | None:
    """Of the objects that hold the value, the one that it names, and not one that mentions it.

    One flight, shift or invoice number often has a record for each day, so dates count first.
    """
    dates = {name: each for name, each in beside.items() if _DATE.match(str(each))}

    def fit(record: Record) -> tuple[bool, bool, int]:
        is_named = value in (*record.path[-1:], record.value.get("id"))
        return _fits(dates, record.value), is_named, len(record.value)

    return max(holding, key=fit, default=None)


def _in_a_text(value: Json, candidates: Sequence[tuple[Step, Json]]) -> Record | None:
    found = re.compile(provenance.pattern(value), re.IGNORECASE).search
    texts = ((step, result) for step, result in candidates if isinstance(result, str))
    return next((Record(step, (), text) for step, text in texts if found(text)), None)


def _fits(given: Json, held: Json) -> bool:
    if isinstance(given, dict) and isinstance(held, dict):
        return all(_fits(item, held[key]) for key, item in given.items() if key in held)
    if isinstance(given, list) and isinstance(held, list):
        return len(given) == len(held) and all(map(_fits, given, held))
    return bool(given == held)


def _came_after(write: Call, record: Record) -> bool:
    named = {str(value) for _, value in leaves(write.arguments)}
    order = attrgetter("at" if record.step.is_reported else "position")
    is_later = write.outcome is None or order(write.outcome) > order(record.step)
    return is_later and any(str(value) in named for _, value in record.pointers)
