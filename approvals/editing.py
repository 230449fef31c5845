"""The form that edits a call's arguments, as fields or as one JSON text.

Whatever is typed in either editor counts, exactly as it is typed, or is refused by name. What is
left alone keeps its value to the bit.

The JSON follows the fields until someone types in it. `mirrored` is the text that it was last
given, against which the typing in both editors is told apart, however late that text arrived.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from approvals import edit_fields
from approvals.edit_fields import Field, spell
from traces import diff, payloads
from traces.payloads import JsonObject
from traces.refusals import Invalid

RAW = "raw"  # the name of the JSON editor's input


@dataclass(frozen=True)
class EditForm:
    parameters: JsonObject
    revisions: Sequence[JsonObject]  # all the arguments that the call has had, oldest first
    fields: Sequence[Field]
    raw: str
    mirrored: str
    as_raw: bool = False  # whether the JSON is the editor in view

    @classmethod
    def of(cls, parameters: JsonObject, *revisions: JsonObject) -> Self:
        """An untouched form for the last of `revisions`."""
        whole = spell(revisions[-1])
        fields = edit_fields.fields_of(parameters, revisions)
        return cls(parameters, revisions, fields, raw=whole, mirrored=whole)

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
        """The arguments as typed, or None if they are the call's own. Raises `Invalid`."""
        arguments, faults = self._read()
        if faults:
            raise Invalid("; ".join(f"{name}: {fault}" for name, fault in faults.items()))
        return None if payloads.same(arguments, self.original) else arguments

    @property
    def changed_to(self) -> JsonObject | None:
        """The edit for showing, which is nothing while it cannot be read."""
        with suppress(Invalid):
            return self.edited()
        return None

    def faults(self, objection: str) -> dict[str, str]:
        """The parts of an objection to this edit, by the name of the input that each belongs at."""
        if not objection:
            return {}
        inputs = {field.name: field.input_name for field in self.fields}
        if unreadable := self._read_fields()[1]:
            return {inputs[name]: fault for name, fault in unreadable.items()}
        if self.as_raw or self.raw_touched:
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
        """With the fields' typing copied to the JSON, unless that has typing of its own."""
        if self.raw_touched:
            return self
        whole = spell(self._read_fields()[0])
        return replace(self, raw=whole, mirrored=whole)

    def carried_to(self, later: "EditForm") -> "EditForm":
        """This typing on `later`, the untouched form of the call as others have edited it since."""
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

    def _read(self) -> tuple[JsonObject, dict[str, str]]:
        """The arguments, and by name what is wrong with any of them."""
        by_fields, faults = self._read_fields()
        if faults or not self.raw_touched:
            return by_fields, faults
        mirrored, by_raw = _read_object(self.mirrored), _read_object(self.raw)
        if not self.as_raw:  # Both editors are then in view, so neither can overrule the other.
            in_fields = _changed(mirrored, by_fields) | _changed(self.original, by_fields)
            disputed = in_fields & _changed(mirrored, by_raw) & _changed(by_fields, by_raw)
            faults = dict.fromkeys(sorted(disputed), "Its field and the JSON disagree.")
        return _merged(mirrored, by_raw, by_fields), faults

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
        edit_fields.require_exact_number(leaf.decode())
    return leaf


def _changed(before: JsonObject, after: JsonObject) -> set[str]:
    return {change.name for change in diff.changes(before, after)}


def _merged(ancestor: JsonObject, first: JsonObject, second: JsonObject) -> JsonObject:
    """`first`, with what `second` changed in the arguments that `first` left as they were."""
    taken = _changed(ancestor, second) - _changed(ancestor, first)
    sources = {name: second if name in taken else first for name in first | second}
    return {name: source[name] for name, source in sources.items() if name in source}
