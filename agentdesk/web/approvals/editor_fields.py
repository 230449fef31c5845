"""One argument as a field of the editor: how it is spelled, and how typing is read back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from typing import Self

from approvals.arguments import schemas
from traces import payloads
from traces.payloads import Json, JsonObject
from traces.text import clip, reveal


class Widget(StrEnum):
    """A text field holds the value itself. All the others hold it as JSON."""

    TEXT = "text"
    INTEGER = "integer"
    NUMBER = "number"
    CHOICE = "choice"
    JSON = "json"


_NUMBERS = {
    Widget.INTEGER: "a whole number, such as 1200",
    Widget.NUMBER: "a number, such as 1200.5",
}


@dataclass(frozen=True)
class Field:
    name: str
    input_name: str
    widget: Widget
    initial: str | None  # This is the call's own value, or None if the call lacks the argument.
    text: str
    left_out: bool = False  # The field's "Leave out" box is ticked.
    help: str = ""
    required: bool = False
    choices: tuple[tuple[str, str], ...] = ()  # Each pair is the choice as JSON, and as shown.

    @property
    def rows(self) -> int:
        return min(12, self.text.count("\n") + 1 + len(self.text) // 60)

    @property
    def omit_name(self) -> str:
        return f"omit-{self.input_name}"

    @property
    def has_omit_box(self) -> bool:
        """An emptied text field means "", so leaving the argument out takes a box of its own."""
        return self.widget == Widget.TEXT and self.initial is not None and not self.required

    @property
    def retyped(self) -> bool:
        return self.text != (self.initial or "")

    @property
    def touched(self) -> bool:
        return self.retyped or self.left_out

    def write_to(self, arguments: JsonObject) -> None:
        """Set or remove the argument. Raises ValueError if the typing is wrong or ambiguous."""
        if self.left_out and self.retyped and self.text:
            raise ValueError("It has a new value, but is also marked to be left out.")
        if self.left_out or (self.widget != Widget.TEXT and not self.text):
            if self.required:
                raise ValueError("It is required, so it cannot be left empty.")
            arguments.pop(self.name, None)
        elif self.widget == Widget.TEXT:
            arguments[self.name] = self.text
        else:
            try:
                value = payloads.loads_strictly(self.text)
            except ValueError as error:
                expected = _NUMBERS.get(self.widget, f"valid JSON: {error}")
                raise ValueError(f"This is not {expected}.") from None
            require_exact(self.text)
            arguments[self.name] = value

    def with_typing_of(self, earlier: "Field") -> Self:
        """`earlier` is this field as it was before someone else's edit."""
        if not earlier.touched:
            return self
        if earlier.left_out and not earlier.retyped:
            return replace(self, left_out=True) if self.has_omit_box else replace(self, text="")
        respelled = earlier.widget == Widget.TEXT and self.widget != Widget.TEXT
        return replace(self, text=spell(earlier.text) if respelled else earlier.text)


def fields_of(parameters: JsonObject, revisions: Sequence[JsonObject]) -> list[Field]:
    """Make fields for the last of `revisions`, which are all the arguments that a call has had.

    An edit can only add fields at the end, so an input's name means the same argument for good.
    """
    known = parameters.get("properties", {})
    names = dict.fromkeys(name for part in (revisions[0], known, *revisions) for name in part)
    arguments, fields = revisions[-1], []
    for index, name in enumerate(names):
        part = schemas.resolved(parameters, known.get(name))
        options = [True, False] if schemas.one_type(part) == "boolean" else part.get("enum", [])
        choices = {spell(option): reveal(payloads.as_text(option)) for option in options}
        widget = _widget(part, choices, [each[name] for each in revisions if name in each])
        initial = None
        if name in arguments:
            initial = arguments[name] if widget == Widget.TEXT else spell(arguments[name])
        fields.append(
            Field(
                name,
                f"arg-{index}",
                widget,
                initial,
                text=initial or "",
                help=str(part.get("description", "")),
                required=name in parameters.get("required", ()),
                choices=tuple(choices.items()),
            )
        )
    return fields


def spell(value: Json) -> str:
    """Write JSON that a browser hands back unchanged, by escaping every invisible character."""

    def escape(code_point: str) -> str:
        units = chr(int(code_point[2:], 16)).encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    indent = 2 if isinstance(value, dict | list) and value else None
    return reveal(payloads.dumps(value, indent=indent), escape)


def require_exact(text: str) -> None:
    """Raise ValueError if reading this JSON would round one of its numbers."""
    payloads.loads(text, parse_float=require_exact_number)


def require_exact_number(digits: str) -> None:
    nearest = repr(float(digits))
    try:
        exact = Decimal(digits) == Decimal(nearest)
    except InvalidOperation:  # The exponent is past what even a Decimal holds.
        exact = False
    if not exact:
        raise ValueError(f"{clip(digits, 60)} cannot be sent exactly. The nearest is {nearest}.")


def _widget(part: JsonObject, choices: dict[str, str], values: list[Json]) -> Widget:
    if choices:
        return Widget.CHOICE if all(spell(value) in choices for value in values) else Widget.JSON
    kind = schemas.one_type(part)
    if kind in ("integer", "number") and all(type(value) in (int, float) for value in values):
        return Widget(kind)
    # A browser would mangle or hide control characters, so text that has any is edited as JSON.
    if kind == "string" and all(type(value) is str and reveal(value) == value for value in values):
        return Widget.TEXT
    return Widget.JSON
