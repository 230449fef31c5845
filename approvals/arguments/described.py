"""What a caller says of its own function: a description, and the types of its arguments.

It is only the caller's word, so it gives reviewers a typed form and decides nothing. Of its schema
only each argument's type, choices and help are kept, which no caller can make costly to check.
"""

from approvals.arguments import schemas
from traces.payloads import Json, JsonObject
from traces.text import clip

MAX_DESCRIPTION, MAX_SCHEMA = 10_000, 100_000
_MAX_ARGUMENTS, _MAX_CHOICES, _MAX_HELP = 200, 300, 500
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_NULL = {"type": "null"}


def of(description: str, parameters: JsonObject) -> JsonObject:
    """Returns a part of a tool's declaration, which is empty if nothing usable was said."""
    found: JsonObject = {"description": description} if description.strip() else {}
    whole = schemas.resolved(parameters, parameters)
    known, required = whole.get("properties"), whole.get("required")
    if not isinstance(known, dict) or len(known) > _MAX_ARGUMENTS:
        return found
    schema = {
        "type": "object",
        "properties": {name: _argument(parameters, part) for name, part in known.items()},
        "required": [name for name in known if _lists(required, name)],
        "additionalProperties": whole.get("additionalProperties") is not False,
    }
    return found | {"parameters": schema}


def violations(parameters: JsonObject, before: JsonObject, edited: JsonObject) -> list[str]:
    """What an edit gets wrong. The caller's own values need not fit the types that it gave."""
    schema = schemas.compiled(parameters)
    already = schema.violations(before)
    return [each for each in schema.violations(edited) if each not in already]


def _argument(document: JsonObject, given: Json) -> JsonObject:
    part = schemas.resolved(document, given)
    typed: JsonObject = {"type": kind} if (kind := schemas.one_type(part)) in _TYPES else {}
    choices = part.get("enum")
    if isinstance(choices, list) and 0 < len(choices) <= _MAX_CHOICES:
        typed["enum"] = choices
    kinds, branches = (part.get(key) for key in ("type", "anyOf"))
    if typed and (_lists(kinds, "null") or _lists(branches, _NULL)):
        typed = {"anyOf": [typed, _NULL]}
    help = part.get("description")
    return typed | ({"description": clip(help, _MAX_HELP)} if isinstance(help, str) else {})


def _lists(items: Json, item: Json) -> bool:
    return isinstance(items, list) and item in items
