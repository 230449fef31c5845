"""Lays arguments and records out for reading. Every value appears once, and whole."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, takewhile

from approvals.arguments import kinds, schemas
from approvals.arguments.kinds import Kind
from approvals.evidence import glosses
from approvals.evidence.clock import Clock
from traces.payloads import Json, JsonObject, Path, leaves

_MAX_VALUES, _MAX_DEPTH = 300, 4  # Anything larger or deeper reads better as JSON.
_MAX_COMPARED_LINES = 1_500


@dataclass(frozen=True)
class Line:
    """A line of a diff. The second of its three parts is what differs from its counterpart."""

    sign: str
    parts: tuple[str, str, str]


@dataclass(frozen=True)
class Field:
    name: str  # An item of a list has none.
    value: Json
    kind: Kind
    gloss: str = ""
    distance: str = ""  # This says how far a date lies from the time of the call.
    inner: tuple["Field", ...] = ()
    lines: tuple[Line, ...] = ()  # These show the change from the field that `kind` names.

    @property
    def is_wide(self) -> bool:
        is_block = self.kind.name in ("sql", "shell", "patch", "diff", "mail")
        is_long = isinstance(self.value, str) and len(self.value) > 200
        return is_block or is_long or any(each.is_wide for each in self.inner)


@dataclass(frozen=True)
class Layout:
    schema: JsonObject
    show: Mapping[str, str]
    clock: Clock | None = None

    def fields(self, values: JsonObject, schema: Json = None, depth: int = 0) -> tuple[Field, ...]:
        """Lay out an object. A mail's parts come first, and other fields keep their order."""
        parts, found = self._describe(values, schema if depth else self.schema)
        pairs = _pairs(values, found)
        laid = [
            Field(name, value, found[name], lines=diff(values[pairs[name]], value))
            if name in pairs
            else self._field(name, value, found.get(name, Kind()), parts[name], depth)
            for name, value in values.items()
            if name not in pairs.values()
        ]
        return tuple(sorted(laid, key=_place))

    def in_brief(self, values: JsonObject) -> JsonObject:
        """For a list's one line: amounts in their units, and what tells most at the front."""
        _, found = self._describe(values, self.schema)

        def rank(name: str) -> tuple[bool, bool]:
            kind, value = found.get(name, Kind()), values[name]
            is_key = kind.name in ("money", "sql", "shell") or kind == Kind("mail", "to")
            return not is_key, isinstance(value, dict | list) or len(str(value)) > 60

        money = {
            n: glosses.of(values[n], kind) for n, kind in found.items() if kind.name == "money"
        }
        return {name: money.get(name) or values[name] for name in sorted(values, key=rank)}

    def _describe(self, values: JsonObject, schema: Json) -> tuple[JsonObject, dict[str, Kind]]:
        """Each field's part of the schema, and its kind."""
        known = self._resolved(schema).get("properties")
        parts = {n: self._resolved(isinstance(known, dict) and known.get(n)) for n in values}
        is_small = len(values) <= _MAX_VALUES
        return parts, kinds.of_fields(values, parts, self.show) if is_small else {}

    def _field(self, name: str, value: Json, kind: Kind, schema: JsonObject, depth: int) -> Field:
        kind = Kind() if kind.name in ("diff", "plain") else kind
        if not isinstance(value, dict | list):
            distance = self.clock.distance(value) if self.clock and kind.name == "date" else ""
            return Field(name, value, kind, glosses.of(value, kind), distance)
        if depth >= _MAX_DEPTH or any(islice(leaves(value), _MAX_VALUES, None)):
            return Field(name, value, kind)
        if isinstance(value, dict):
            return Field(name, value, kind, inner=self.fields(value, schema, depth + 1))
        own = self._resolved(schema.get("items"))
        of_items = Kind() if kind.name == "mail" else kind
        items = (self._field("", item, of_items, own, depth + 1) for item in value)
        return Field(name, value, kind, inner=tuple(items))

    def _resolved(self, part: Json) -> JsonObject:
        return schemas.resolved(self.schema, part)


def amounts(fields: Iterable[Field], above: Path = ()) -> Iterator[tuple[Path, Field]]:
    """Yield each amount of money whose unit is known, at any depth, with its path."""
    for index, field in enumerate(fields):
        path = (*above, field.name or index)
        if field.kind.name == "money" and field.gloss:
            yield path, field
        yield from amounts(field.inner, path)


def key_of(path: Path) -> str:
    """The name that a value goes by, which for an item of a list is the list's."""
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def diff(before: str, after: str) -> tuple[Line, ...]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    if not any(old[-1:] + new[-1:]):  # A final line break is shown only where one text lacks it.
        old, new = old[:-1], new[:-1]
    changes: list[Json] = [("replace", 0, len(old), 0, len(new))]
    if len(old) + len(new) <= _MAX_COMPARED_LINES:  # Comparing takes quadratic time.
        changes = list(SequenceMatcher(None, old, new).get_opcodes())
    lines: list[Line] = []
    for change, old_from, old_to, new_from, new_to in changes:
        gone, come = old[old_from:old_to], new[new_from:new_to]
        if change == "equal":
            lines += [Line(" ", (text, "", "")) for text in gone]
            continue
        for sign, own, other in (("-", gone, come), ("+", come, gone)):
            others = other if len(own) == len(other) else own
            lines += [Line(sign, _parted(*pair)) for pair in zip(own, others, strict=True)]
    return tuple(lines)


def _parted(text: str, other: str) -> tuple[str, str, str]:
    """Split the text into the start that both share, what differs, and the end that both share."""
    start = _shared(text, other)
    end = len(text) - _shared(text[start:][::-1], other[start:][::-1])
    return text[:start], text[start:end], text[end:]


def _shared(one: str, other: str) -> int:
    """How many characters the two begin with alike."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _pairs(values: JsonObject, found: Mapping[str, Kind]) -> dict[str, str]:
    """Map each new text's name to the old one's. The old text is shown only within the diff."""
    named = {name: kind.detail for name, kind in found.items() if kind.name == "diff"}
    return {
        new: old
        for new, old in named.items()
        if old not in named and isinstance(values[new], str) and isinstance(values.get(old), str)
        if values[new] or values[old]  # The diff of two empty texts has no line to show them in.
    }


def _place(field: Field) -> int:
    parts = kinds.MAIL_PARTS
    return parts.index(field.kind.detail) if field.kind.name == "mail" else len(parts)
