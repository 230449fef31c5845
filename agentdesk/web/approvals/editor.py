"""The part of a card's form that edits the call's arguments, as fields or as one JSON text.

What is typed runs exactly as it is typed, or is refused by name. What is left alone keeps its
value to the bit. The two editors are never mixed: while the JSON is in view, it is the whole call.

As someone types in the fields, the live check copies their values into the JSON. The form posts
that copy back in the hidden input `mirrored`. JSON that differs from it was typed by a person, and
is no longer overwritten. A field that differs from it has typing that the JSON never received.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from agentdesk.web.approvals import editor_fields
from agentdesk.web.approvals.editor_fields import Field, Widget, spell
from traces import payloads
from traces.payloads import JsonObject
from traces.refusals import Invalid
from traces.replay import diff

RAW = "raw"  # This is the name of the input that holds the JSON.
_DISAGREES = "The JSON did not match its field. Check both before you approve."


@dataclass(frozen=True)
class Editor:
    revisions: Sequence[JsonObject]  # The call has had these arguments, oldest first.
    fields: Sequence[Field]
    raw: str
    mirrored: str
    as_raw: bool = False  # The person has chosen to see the JSON in place of the fields.
    revealed: str = ""  # A revealed card posts the `revisions` that it showed, as JSON.

    @classmethod
    def of(cls, parameters: JsonObject, *revisions: JsonObject) -> Self:
        """Make an untouched editor for the last of `revisions`."""
        whole = spell(revisions[-1])
        fields = editor_fields.fields_of(parameters, revisions)
        return cls(revisions, fields, raw=whole, mirrored=whole)

    def as_revealed(self, parameters: JsonObject, revealed: str) -> Self:
        """Start from the true values that the page showed, or else each would count as typing."""
        shown = payloads.loads_or_text(revealed)
        if not isinstance(shown, list) or list(map(type, shown)) != [dict] * len(self.revisions):
            return self
        return replace(self.of(parameters, *shown), revealed=revealed)

    def filled(self, posted: Mapping[str, str]) -> Self:
        fields = [
            replace(
                field,
                text=posted.get(field.input_name, field.text),
                left_out=field.omit_name in posted,
            )
            for field in self.fields
        ]
        mirrored = posted.get("mirrored") or self.mirrored
        raw = posted.get(RAW, mirrored)
        return replace(self, fields=fields, raw=raw, mirrored=mirrored, as_raw="as_raw" in posted)

    @property
    def original(self) -> JsonObject:
        return self.revisions[-1]

    @property
    def raw_touched(self) -> bool:
        return self.raw != self.mirrored

    @property
    def touched(self) -> bool:
        return self.raw_touched or any(field.touched for field in self.fields)

    @property
    def has_mirrored_typing(self) -> bool:
        return self.mirrored != spell(self.original)

    def edited(self) -> JsonObject | None:
        """Returns the arguments as typed, or None if nothing changed. Raises `Invalid`."""
        arguments, faults = self._read()
        faults = faults or self._decimals_for_integers(arguments)
        if faults:
            raise Invalid("; ".join(f"{name}: {fault}" for name, fault in faults.items()))
        return None if payloads.same(arguments, self.original) else arguments

    @property
    def changed_to(self) -> JsonObject | None:
        """The edited arguments to show, or None while they cannot be read."""
        with suppress(Invalid):
            return self.edited()
        return None

    def faults(self, objection: str) -> dict[str, str]:
        """Split an objection to this edit into parts, by the input that each is about."""
        inputs = {field.name: field.input_name for field in self.fields}
        with suppress(Invalid):  # JSON that cannot be read is no field's fault.
            if at_fields := self._read()[1]:
                return {inputs[name]: fault for name, fault in at_fields.items()}
        if self._raw_in_view:
            return {RAW: objection}
        found: dict[str, str] = {}
        places = "|".join(map(re.escape, [*inputs, "arguments"]))
        for part in re.split(rf"; (?=(?:{places})(?:[.\[]\S*)?: )", objection):
            # The longest name goes first, since the field `a.b` is no part of the field `a`.
            for name in sorted(inputs, key=len, reverse=True):
                if part.startswith((f"{name}: ", f"{name}.", f"{name}[", f"arguments: {name!r} ")):
                    said = part.removeprefix(f"{name}: ").removeprefix("arguments: ")
                    found[inputs[name]] = "; ".join(filter(None, [found.get(inputs[name]), said]))
                    break
        return found

    def with_raw_following(self) -> Self:
        """Copy the fields' typing to the JSON, unless the JSON has typing of its own."""
        if self.raw_touched:
            return self
        whole = spell(self._read_fields()[0])
        return replace(self, raw=whole, mirrored=whole)

    def carried_to(self, later: "Editor") -> "Editor":
        """Move this typing onto `later`, an untouched editor of the call after others' edits."""
        if len(later.revisions) == len(self.revisions):
            return self.with_raw_following()
        fields = [
            *map(Field.with_typing_of, later.fields, self.fields),
            *later.fields[len(self.fields) :],
        ]
        carried = replace(later, fields=fields, as_raw=self.as_raw).with_raw_following()
        if not self.raw_touched:
            return carried
        raw = self.raw
        with suppress(Invalid):  # JSON that cannot be read yet stays as it is.
            typed = self.edited()
            if typed is None:
                return carried
            if not payloads.same(merged := _merged(self.original, typed, later.original), typed):
                raw = spell(merged)
        return replace(carried, raw=raw)

    @property
    def _raw_in_view(self) -> bool:
        return self.as_raw or self.raw_touched

    def _read(self) -> tuple[JsonObject, dict[str, str]]:
        """Returns the arguments, and what is wrong with any of the fields, by name."""
        by_fields, faults = self._read_fields()
        if faults or not self._raw_in_view:
            return by_fields, faults
        by_raw = _read_object(self.raw)
        # The JSON may overrule a hidden field whose value it was given, but no other typing.
        typed = _changed(_read_object(self.mirrored) if self.as_raw else self.original, by_fields)
        disputed = typed & _changed(by_fields, by_raw)
        return by_raw, {field.name: _DISAGREES for field in self.fields if field.name in disputed}

    def _decimals_for_integers(self, arguments: JsonObject) -> dict[str, str]:
        """JSON Schema takes 7.0 and 1e22 for integers, but the tool would be sent a float."""
        integers = {field.name for field in self.fields if field.widget == Widget.INTEGER}
        return {
            name: "Write a whole number in digits alone, such as 1200."
            for name in sorted(integers & _changed(self.original, arguments))
            if isinstance(arguments.get(name), float)
        }

    def _read_fields(self) -> tuple[JsonObject, dict[str, str]]:
        arguments, faults = dict(self.original), {}
        for field in self.fields:
            try:
                if field.touched:
                    field.write_to(arguments)
            except ValueError as fault:
                faults[field.name] = str(fault)
        return arguments, faults


def _read_object(text: str) -> JsonObject:
    try:
        arguments = payloads.loads_strictly(text)
    except ValueError as error:
        raise Invalid(f"The JSON cannot be read: {error}.") from None
    if not isinstance(arguments, dict):
        raise Invalid("The arguments must be a JSON object.")
    # Read again with each decimal kept as its digits, to name the argument that would be rounded.
    for name, value in payloads.loads(text, parse_float=str.encode).items():
        try:
            payloads.map_leaves(value, _require_exact)
        except ValueError as fault:
            raise Invalid(f"{name}: {fault}") from None
    return arguments


def _require_exact(leaf: object) -> object:
    if isinstance(leaf, bytes):
        editor_fields.require_exact_number(leaf.decode())
    return leaf


def _changed(before: JsonObject, after: JsonObject) -> set[str]:
    return {change.name for change in diff.changes(before, after)}


def _merged(ancestor: JsonObject, first: JsonObject, second: JsonObject) -> JsonObject:
    """Merge two edits of `ancestor`. Where both changed an argument, `first` wins."""
    taken = _changed(ancestor, second) - _changed(ancestor, first)
    sources = {name: second if name in taken else first for name in first | second}
    return {name: source[name] for name, source in sources.items() if name in source}
