"""The projection that hides private values. `traces.masking` says when it applies.

A mask names only the kind of what it hides. With a value's last digits or a hash of it, a reader
could confirm a guess.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Self

from traces import patterns, payloads, private_values
from traces.payloads import Json, JsonObject
from traces.private_values import Find, Place

_MASK = re.compile(r"\[masked [^\[\]\n]{1,64}\]")
_SHORT = 200
_UNFINISHED = 48  # This many characters hold any card number or IBAN, with single spaces.
# In the desk's own records, these keys hold ids, salted digests and the names of accounts.
_OURS = frozenset(
    {"id", "run", "trace", "parent", "request", "digest", "settings", "target"}
    | {"by", "started_by", "role", "kind", "status", "basis", "provider"}
)
_HASH = "sha256"  # It is of true values and has no salt, so it would confirm a guess at them.
# These hold JSON from outside, whose keys may be private fields.
_THEIRS = frozenset(
    {"arguments", "before", "edited_arguments", "defaults", "context", "preview", "result"}
    | {"opaque", "attributes", "resource", "events"}
)


@dataclass(frozen=True)
class Mask:
    kinds: Collection[str] = ()
    patterns: Mapping[str, str] = field(default_factory=dict)
    fields: Collection[str] = ()
    spared: Collection[str] = ()  # These values have been revealed.
    met: set[str] | None = None  # If it is given, it collects each value that is hidden.

    def text(self, text: str) -> str:
        return self._short_text(text) if len(text) <= _SHORT else self._text(text)

    @cached_property
    def _short_text(self) -> Callable[[str], str]:
        """Keys and short values repeat, as in a long list of records."""
        return lru_cache(maxsize=4096)(self._text)

    def _text(self, text: str) -> str:
        if (parsed := payloads.structured(text)) is not text:
            shown = self.value(parsed)
            text = text if shown == parsed else payloads.dumps(shown)
        return self._covered(text, self._places(text))

    def value(self, value: Json) -> Json:
        """Mask JSON from outside: its texts, its numbers, its keys and its private fields."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(each) for each in value]
        if isinstance(value, dict):
            items = (self._item(key, item) for key, item in value.items())
            return dict(zip(self._keys(value), items, strict=True))
        if type(value) in (int, float) and (shown := self.text(str(value))) != str(value):
            return shown
        return value

    def record(self, record: Json) -> Json:
        """Mask one of the desk's own records, such as a step's body. It keeps its shape."""
        if isinstance(record, list):
            return [self.record(each) for each in record]
        if isinstance(record, dict):
            return {key: self._part(key, item) for key, item in record.items() if key != _HASH}
        return self.text(record) if isinstance(record, str) else record

    def _part(self, key: str, item: Json) -> Json:
        if key == "parameters":  # A schema only names fields, and may list values.
            return payloads.map_leaves(item, self.record)
        return item if key in _OURS else self.value(item) if key in _THEIRS else self.record(item)

    def at(self, place: str, value: Json) -> Json:
        """Mask a value that was taken from a place such as `staff[0].salary`."""
        keys = (key for key in re.split(r"[.\[\]\"']", place) if key.lower() in self._fields)
        return self._item(next(keys, place), value)

    def draft(self, text: str) -> str:
        """Mask a text that is still being written. Its end may begin a value, so that must wait."""
        begun = (patterns.unfinished_from(each, text) for each in self.patterns.values())
        settled = max(0, min([len(text) - _UNFINISHED, *begun]))
        end = max(0, *(text.rfind(gap, 0, settled) for gap in " \n。"))
        places = [place for place in self._places(text) if place.start < end]
        return self._covered(text[:end], places)

    def own_in(self, value: Json) -> str | None:
        """The first of this projection's own masks that the value holds."""
        return next((found for found in masks_in(value) if found in self._own), None)

    def sparing(self, *values: Json) -> Self:
        """A mask that hides all that this one does, except what is hidden in these values."""
        met: set[str] = set()
        replace(self, met=met).value(values)
        return replace(self, spared=met)

    def restored(self, edited: Json, true: Json) -> Json:
        """Put the true values back wherever an edit has left their masks alone.

        A mask stays in place if it was moved or typed around, since what was meant is not known.
        """
        if not holds_mask(edited):
            return edited
        if payloads.same(edited, self.value(true)):
            return true
        if isinstance(edited, dict) and isinstance(true, dict):
            names, whole = dict(zip(self._keys(true), true, strict=True)), {}
            has_all = all(key in edited for key in names if holds_mask(key))
            for key, item in edited.items():
                if key in names and (has_all or not holds_mask(key)):
                    key = names[key]
                    is_same = payloads.same(item, self._item(key, true[key]))
                    item = true[key] if is_same else self.restored(item, true[key])
                whole[key] = item
            return whole
        if isinstance(edited, list) and isinstance(true, list):
            return self._restored_items(edited, true)
        return edited

    def _restored_items(self, edited: list[Json], true: list[Json]) -> list[Json]:
        """An item is known by its place if no other has changed, and else by its looks alone."""
        before, after = (list(map(payloads.canonical, each)) for each in (self.value(true), edited))
        if len(before) == len(after):
            changed = [new for old, new in zip(before, after, strict=True) if old != new]
            if len(changed) == 1 and changed[0] not in before:
                return list(map(self.restored, edited, true))
        alike: dict[str, list[Json]] = {}
        for looks, item in zip(before, true, strict=True):
            alike.setdefault(looks, []).append(item)
        return [
            alike[looks].pop() if len(alike.get(looks, ())) == 1 else item
            for looks, item in zip(after, edited, strict=True)
        ]

    def _keys(self, value: JsonObject) -> Iterator[str]:
        """Keys that have the same mask are numbered, so that none is lost."""
        number = 0
        for key in value:
            if (shown := self.text(key)) != key:
                number += 1
                shown += f" ({number})" * (number > 1)
            yield shown

    def _item(self, key: str, item: Json) -> Json:
        name = self._fields.get(key.lower()) or self._fields.get(key.lower().rpartition(".")[2])
        if name and item is not None and self._hides(payloads.as_text(item)):
            return _mask(name)
        if "us-ssn" in self.kinds and private_values.is_named_ssn(key, item):
            return _mask("us-ssn") if self._hides(str(item)) else item
        return self.value(item)

    def _hides(self, value: str) -> bool:
        if self.met is not None:
            self.met.add(value)
        return value not in self.spared

    def _places(self, text: str) -> list[Place]:
        found = [place for find in self._finders for place in find(text)]
        own = (each for each in _MASK.finditer(text) if each[0] in self._own)
        masks = {at for each in own for at in range(*each.span())} if found else ()
        return sorted(
            place
            for place in found
            if not (place.start in masks and place.end - 1 in masks)
            and self._hides(text[place.start : place.end].strip('"'))
        )

    @staticmethod
    def _covered(text: str, places: list[Place]) -> str:
        parts, at = [], 0
        for place in places:
            if place.start >= at:
                parts += [text[at : place.start], place.quote, _mask(place.kind), place.quote]
            at = max(at, place.end)
        return "".join([*parts, text[at:]]) if parts else text

    @cached_property
    def _own(self) -> set[str]:
        return set(map(_mask, [*self.kinds, *self.patterns, *self.fields, "fragment"]))

    @cached_property
    def _fields(self) -> dict[str, str]:
        return {name.lower(): name for name in self.fields}

    @cached_property
    def _finders(self) -> list[Find]:
        return [
            *(private_values.KINDS[kind] for kind in self.kinds),
            *(private_values.by_pattern(*each) for each in self.patterns.items()),
            *map(private_values.by_key, self.fields),
            partial(private_values.at_cuts, self.patterns.values()),
        ]


def holds_mask(value: Json) -> bool:
    return bool(masks_in(value))


def without_masks(text: str) -> str:
    """Blank each mask out, so that its words are not taken for those of the value behind it."""
    return _MASK.sub(lambda mask: "#" * len(mask[0]), text)


def masks_in(value: Json) -> list[str]:
    return _MASK.findall(payloads.dumps(value))


def _mask(kind: str) -> str:
    return f"[masked {kind}]"
