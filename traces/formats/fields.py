"""Reading other people's JSON, in which one field has several spellings and any may be absent."""

import math
from contextlib import suppress
from datetime import UTC, datetime

from traces import payloads
from traces.messages import Aside, Declaration, Entry, Instruction, ProposedCall, UserMessage
from traces.payloads import Json, JsonObject


def first(holder: Json, *keys: str) -> Json:
    """The value of the first key that has one."""
    if not isinstance(holder, dict):
        return None
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def word(holder: Json, *keys: str) -> str:
    """The value of the first key that has one, as text. It is empty if no key has."""
    value = first(holder, *keys)
    return "" if value is None else payloads.as_text(value)


def objects(value: Json) -> list[JsonObject]:
    """The objects in a list. Anything that is not a list holds none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def others(fields: JsonObject, known: set[str]) -> JsonObject:
    """The fields that have a value and are not among the `known` ones."""
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def text_of(content: Json) -> str:
    """A message's content, whether it is a string or parts. Media is named, not kept."""
    match content:
        case list(parts):
            return "\n".join(filter(None, map(text_of, parts)))
        case {"text": str(text)} | {"refusal": str(text)} | {"type": "text", "content": str(text)}:
            return text
        case {"parts": list(parts)}:
            return text_of(parts)
        case {"type": str(kind)}:
            return f"[{kind}]"
    return "" if content is None else payloads.as_text(content)


def result_of(content: Json) -> Json:
    """A tool's result, out of the text parts that it may be wrapped in."""
    parts = objects(content)
    wrapped = parts and all(word(part, "type").endswith("text") for part in parts)
    return text_of(content) if wrapped else content


def said_by(role: Json, text: str) -> list[Entry]:
    """Read a message that is not the model's."""
    if not text:
        return []
    return [Instruction(text) if role in ("system", "developer") else UserMessage(text)]


def providers_tool(part: JsonObject) -> Aside:
    """A tool that the provider ran by itself is no call of the agent's, so it is only noted."""
    return Aside(f"The provider's own tool: {payloads.as_text(part)}")


def error_text(error: Json) -> str:
    """An error's message, or the whole error if it has none."""
    return word(error, "message") or payloads.as_text(error)


def proposal(name: Json, arguments: Json, call_id: Json = None) -> ProposedCall:
    if not isinstance(name, str):
        raise ValueError("one of its tool calls names no function")
    spelled = arguments if isinstance(arguments, str) else payloads.dumps(arguments)
    return ProposedCall(name, spelled, str(call_id or ""))


def declarations(tools: Json) -> list[Declaration]:
    found = []
    for tool in objects(payloads.structured(tools)):
        found += declarations(first(tool, "functionDeclarations", "function_declarations"))
        tool = first(tool, "function") or tool
        names = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
        schema = payloads.structured(first(tool, *names))
        if name := word(tool, "name"):
            parameters = schema if isinstance(schema, dict) else {"type": "object"}
            found.append(Declaration(name, word(tool, "description"), parameters))
    return found


def number(value: Json) -> float | None:
    """A finite number, which may be written as text, or else None."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value) if math.isfinite(float(value)) else None
    return None


def tokens(value: Json) -> int | None:
    """A count that a database column can hold, which may be written as text, or else None."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 11:
        value = int(value)
    is_count = type(value) in (int, float) and 0 <= value < 2**31 and value == int(value)
    return int(value) if is_count else None


def moment(value: Json) -> datetime | None:
    """Read ISO 8601, as UTC if it has no zone; or seconds, or any finer unit, since 1970."""
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            read = datetime.fromisoformat(value)
            seconds = (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()
        else:
            seconds = next((s for n in range(4) if (s := float(value) / 1000**n) < 1e10), 0)
        if 1e6 < seconds < 1e10:
            return datetime.fromtimestamp(seconds, UTC)
    return None
