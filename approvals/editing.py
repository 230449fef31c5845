"""A form made from a tool's schema. A field that is left alone keeps its value to the bit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from approvals import schemas
from traces import payloads
from traces.payloads import Json, JsonObject
from traces.refusals import Invalid
from traces.text import reveal

_ABSENT = object()


@dataclass(frozen=True)
class Field:
    name: str
    input_name: str
    widget: str  # text, number, choice or json; all but text hold JSON
    text: str
    help: str = ""
    required: bool = False
    choices: tuple[tuple[str, str], ...] = ()  # as JSON, and as shown

    @property
    def rows(self) -> int:
        return min(12, self.text.count("\n") + 1 + len(self.text) // 60)


class EditForm:
    def __init__(
        self, parameters: JsonObject, arguments: JsonObject, posted: Mapping[str, str] | None = None
    ) -> None:
        self._arguments = arguments
        self._posted = {k: _unix_lines(posted[k]) for k in posted} if posted else {}
        schema = schemas.compiled(parameters)
        known = parameters.get("properties", {})
        self._initial = [
            _field(name, f"arg-{index}", _simplest(known.get(name), schema), arguments, parameters)
            for index, name in enumerate(arguments | known)
        ]
        self.fields = [
            replace(field, text=self._posted.get(field.input_name, field.text))
            for field in self._initial
        ]
        self.as_raw = "as_raw" in self._posted

    @property
    def raw(self) -> str:
        """Until it is the one being edited, the JSON follows the fields."""
        if self.as_raw:
            return self._posted.get("raw", "")
        try:
            return _editable_json(self.arguments())
        except Invalid:
            return _editable_json(self._arguments)

    def arguments(self) -> JsonObject:
        if self.as_raw:
            edited = _parse("The JSON", self.raw)
            if not isinstance(edited, dict):
                raise Invalid("The arguments must be a JSON object.")
            return edited
        edited = dict(self._arguments)
        for initial, field in zip(self._initial, self.fields, strict=True):
            if field.text == initial.text:
                continue
            if field.widget == "text" and (field.text or field.required):
                edited[field.name] = field.text
            elif field.text.strip():
                edited[field.name] = _parse(field.name, field.text)
            else:
                edited.pop(field.name, None)
        return edited


def _field(
    name: str, input_name: str, part: JsonObject, arguments: JsonObject, parameters: JsonObject
) -> Field:
    value = arguments.get(name, _ABSENT)
    absent = value is _ABSENT
    text = "" if absent else _editable_json(value)
    required = name in parameters.get("required", ())
    field = Field(name, input_name, "json", text, str(part.get("description", "")), required)

    options = [True, False] if part.get("type") == "boolean" else part.get("enum", [])
    choices = tuple((_editable_json(option), payloads.as_text(option)) for option in options)
    if choices and (absent or text in dict(choices)):
        return replace(field, widget="choice", choices=choices)
    if part.get("type") in ("integer", "number") and (absent or type(value) in (int, float)):
        return replace(field, widget="number")
    # A browser would mangle or hide control characters, so text that has any is edited as JSON.
    if part.get("type") == "string" and (absent or (type(value) is str and reveal(value) == value)):
        return replace(field, widget="text", text="" if absent else value)
    return field


def _simplest(part: Json, schema: schemas.Schema) -> JsonObject:
    """See through a `$ref`, and through "this or null"."""
    if not isinstance(part, dict):
        return {}
    options = [option for option in part.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        part = options[0] | part
    target = schema.follow(part["$ref"]) if "$ref" in part else {}
    return {**(target if isinstance(target, dict) else {}), **part}


def _editable_json(value: Json) -> str:
    def escape(code_point: str) -> str:
        units = chr(int(code_point[2:], 16)).encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    indent = 2 if isinstance(value, dict | list) and value else None
    return reveal(payloads.dumps(value, indent=indent), escape)


def _parse(what: str, text: str) -> Json:
    try:
        return payloads.loads_strictly(text)
    except ValueError as error:
        raise Invalid(f"{what} cannot be read as a number or JSON value: {error}") from None


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")
