"""Gemini's contents, in the API's camelCase or the SDK's snake_case."""

import re
from collections.abc import Iterable
from dataclasses import replace

from traces import payloads
from traces.formats import flaws, pieces
from traces.formats.exchanges import Exchange, OnText, Unfinished, arguments_of, exchanges
from traces.formats.fields import first, objects, proposal, said_by, word
from traces.formats.usage import usage_of
from traces.messages import Answer, Conversation, Declaration, Entry, Flaw, Reply, Turn, UserMessage
from traces.payloads import Json, JsonObject

NAME = "gemini"
_MODES = {"none": "NONE", "required": "ANY"}
# Google says to send this in place of a signature, for a call that another model made.
_UNSIGNED = "skip_thought_signature_validator"
# These finish reasons are the provider's refusals, so the model is not asked again.
_BLOCKED = re.compile("SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|LANGUAGE|ESCALATION|PUP_")
MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_CODE = ("executableCode", "executable_code", "codeExecutionResult", "code_execution_result")


def declare(tool: Declaration) -> JsonObject:
    return {
        "name": tool.name,
        "description": tool.description,
        "parametersJsonSchema": tool.parameters,
    }


def write_request(conversation: Conversation) -> JsonObject:
    contents: list[JsonObject] = []
    for each in exchanges(conversation):
        if isinstance(each, UserMessage):
            contents.append({"role": "user", "parts": [{"text": each.text}]})
        else:
            contents += _write_exchange(each)
    request: JsonObject = {"contents": [content for content in contents if content["parts"]]}
    if conversation.system:
        request["systemInstruction"] = {"parts": [{"text": conversation.system}]}
    if conversation.tools:
        request["tools"] = [{"functionDeclarations": list(map(declare, conversation.tools))}]
        if (choice := conversation.tool_choice) != "auto":
            named = {} if choice in _MODES else {"allowedFunctionNames": [choice]}
            request["toolConfig"] = {
                "functionCallingConfig": {"mode": _MODES.get(choice, "ANY")} | named
            }
    if conversation.answer_schema:
        request["generationConfig"] = {
            "responseMimeType": "application/json",
            "responseJsonSchema": conversation.answer_schema,
        }
    return request


def read_reply(body: Json) -> Reply:
    match body:
        case {"candidates": [dict(candidate), *_]}:
            parts = objects(first(candidate.get("content"), "parts"))
            reason, message = word(candidate, "finishReason"), word(candidate, "finishMessage")
            stopped = f"The reply stopped on {reason or 'nothing'}. {message}".strip()
            otherwise = Flaw(stopped) if _BLOCKED.search(reason) else flaws.garbled(stopped)
            flaw = {"STOP": None, "MAX_TOKENS": flaws.CUT_OFF}.get(reason, otherwise)
        case {"promptFeedback": {"blockReason": reason}}:
            parts, flaw = [], Flaw(f"The provider blocked the prompt: {reason}.")
        case _:
            raise ValueError("it holds no candidate")
    turn = replace(read_turn(parts), opaque={NAME: parts})
    return Reply(turn, word(body, "modelVersion"), usage_of(body.get("usageMetadata")), flaw)


def assemble(events: Iterable[JsonObject], on_text: OnText) -> JsonObject:
    body, candidate, parts = JsonObject(), JsonObject(), list[JsonObject]()
    for event in events:
        body |= event
        candidate |= (piece := next(iter(objects(event.get("candidates"))), {}))
        for part in objects(first(piece.get("content"), "parts")):
            on_text("" if part.get("thought") else word(part, "text"))
            # Pieces of text are joined, unless they are signed.
            if parts and set(parts[-1]) == set(part) <= {"text", "thought"}:
                pieces.extend(parts[-1], part, ("text",))
            elif "text" not in part:
                is_echo = first(part.get("functionCall"), "id") and part in parts
                parts += [] if is_echo else [part]
            elif part != {"text": ""}:
                parts.append(part | {"text": pieces.Text([word(part, "text")])})
    parts = list(map(pieces.joined, parts))
    if not candidate.get("finishReason") and not first(body.get("promptFeedback"), "blockReason"):
        raise Unfinished
    return body | {"candidates": [candidate | {"content": {"parts": parts}}] if candidate else []}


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
    if media := first(part, *MEDIA):
        return f"[{word(media, 'mimeType', 'mime_type') or 'file'}]"
    if code := first(part, *_CODE):
        return f"\n```\n{payloads.as_text(first(code, 'code', 'output') or code)}\n```\n"
    return word(part, "text")


def _answer(response: Json) -> Answer:
    value = first(response, "response")
    failed = bool(first(value, "error"))
    return Answer(value, word(response, "id"), word(response, "name"), failed)


def _write_exchange(exchange: Exchange) -> list[JsonObject]:
    turn = exchange.turn
    plain: list[JsonObject] = [{"text": turn.text}] if turn.text else []
    for slot, call in enumerate(turn.calls):
        signature = {} if slot else {"thoughtSignature": _UNSIGNED}
        plain.append({"functionCall": {"name": call.name, "args": arguments_of(call)}} | signature)
    parts = objects(turn.opaque.get(NAME)) or plain
    made = [part["functionCall"] for part in parts if part.get("functionCall")]
    responses = []
    for own, (_, result) in zip(made, exchange.results, strict=False):
        told = payloads.structured(result.text) if result.is_error else None
        wrapped = {"error" if result.is_error else "output": result.text}
        response = told if first(told, "error") else wrapped
        named = {key: own[key] for key in ("id", "name") if key in own}
        responses.append({"functionResponse": named | {"response": response}})
    return [{"role": "model", "parts": parts}, {"role": "user", "parts": responses}]
