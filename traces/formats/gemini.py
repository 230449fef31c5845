"""Gemini's contents, in the API's camelCase or the SDK's snake_case."""

from traces import payloads
from traces.formats.fields import first, objects, proposal, said_by, word
from traces.messages import Answer, Entry, Turn
from traces.payloads import Json, JsonObject

_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_CODE = ("executableCode", "executable_code", "codeExecutionResult", "code_execution_result")


def recognises(message: JsonObject) -> bool:
    return message.get("parts") is not None


def read_message(message: JsonObject) -> list[Entry]:
    listed = message["parts"] if isinstance(message["parts"], list) else [message["parts"]]
    parts = objects([{"text": part} if isinstance(part, str) else part for part in listed])
    responses = (first(part, "functionResponse", "function_response") for part in parts)
    answers = [_answer(response) for response in responses if response]
    turn = read_turn(parts)
    if message.get("role") not in ("model", "assistant"):
        return [*answers, *said_by(message.get("role"), turn.text)]
    return [turn, *answers] if turn != Turn() else list(answers)


def read_turn(parts: list[JsonObject]) -> Turn:
    calls = [call for part in parts if (call := first(part, "functionCall", "function_call"))]
    return Turn(
        "".join(_text(part) for part in parts if not part.get("thought")),
        tuple(proposal(first(c, "name"), first(c, "args"), first(c, "id")) for c in calls),
        reasoning="".join(_text(part) for part in parts if part.get("thought")),
    )


def _text(part: JsonObject) -> str:
    if media := first(part, *_MEDIA):
        return f"[{word(media, 'mimeType', 'mime_type') or 'file'}]"
    if code := first(part, *_CODE):
        return f"\n```\n{payloads.as_text(first(code, 'code', 'output') or code)}\n```\n"
    return word(part, "text")


def _answer(response: Json) -> Answer:
    value = first(response, "response")
    failed = bool(first(value, "error"))
    return Answer(value, word(response, "id"), word(response, "name"), failed)
