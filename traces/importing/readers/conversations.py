"""A list of messages in any provider's format, with the request or reply that is around it."""

from collections.abc import Iterator

from traces import payloads
from traces.formats import anthropic, gemini, openai_chat, openai_responses
from traces.formats.fields import declarations, first, moment, objects, text_of, word
from traces.formats.usage import usage_of
from traces.importing.readers import parts
from traces.importing.readers.transcript import Transcript
from traces.messages import Entry, Instruction, Turn
from traces.payloads import Json, JsonObject

_FORMATS = {"gemini": gemini, "openai-responses": openai_responses, "anthropic": anthropic}
_HISTORIES = ("messages", "contents", "history", "traj", "events", "input", "prompt")
REPLIES = (
    *("output", "outputs", "completion", "response"),
    *("output_messages", "choices", "candidates"),
)
_PROMPTS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt")


def message_in(item: Json) -> JsonObject | None:
    """The item if it is a message, or the message that it wraps, as a log's event does."""
    if objects(first(item, "messages", "history", "traj")):
        return None
    for inner in (item, *(first(item, key) for key in ("message", "content", "data", "payload"))):
        match inner:
            case {"role": str()} | {"parts": list()} | {"type": "human" | "ai", "content": _}:
                return dict(inner)
            case {"type": "system" | "tool", "content": _}:
                return dict(inner)
            case dict() if openai_responses.recognises(inner):
                return inner
    return None


def are_messages(value: Json) -> bool:
    return isinstance(value, list) and any(map(message_in, value))


def history_in(holder: JsonObject) -> list[Json] | None:
    """Find the messages under a usual name, perhaps as a JSON string, or else the only list."""
    usual = (payloads.structured(holder.get(key)) for key in _HISTORIES)
    if history := next(filter(are_messages, usual), None):
        return list(history)
    lists = [value for key, value in holder.items() if key not in REPLIES and are_messages(value)]
    if len(lists) == 1:
        return list(lists[0])
    prompt = first(holder, "input", "contents", "prompt")
    if isinstance(prompt, str) and ("model" in holder or reply_in(holder)):
        return [{"role": "user", "content": prompt}]
    return [prompt] if message_in(prompt) else None


def reply_in(holder: Json) -> list[Json]:
    match holder:
        case {"choices": [only, *_]} | {"candidates": [only, *_]}:
            return [only] if message_in(only) else []
    if first(holder, "role") in ("assistant", "model"):
        return [holder]
    for said in (first(holder, key) for key in REPLIES):
        if are_messages(said := first(said, "messages") or said):
            return list(said)
    return []


def entries_of(message: JsonObject) -> list[Entry]:
    return [entry for each in parts.as_chat(message) for entry in _read_message(each)]


def _read_message(message: JsonObject) -> list[Entry]:
    if isinstance(message.get("role"), str):
        message = message | {"role": message["role"].strip().lower()}
    reader = next((f for f in _FORMATS.values() if f.recognises(message)), openai_chat)
    entries: list[Entry] = reader.read_message(message)
    return entries


def read(request: JsonObject, history: list[Json], reply: Json = None) -> Transcript:
    items = _joined(history, reply_in(reply))
    messages = [message for item in items if (message := message_in(item))]
    known = (name for name, f in _FORMATS.items() if any(map(f.recognises, messages)))
    transcript = Transcript(
        next(known, "openai-responses" if "input" in request else "openai-chat")
    )
    recording, config = transcript.recording, first(request, "config")
    if prompt := text_of(first(request, *_PROMPTS) or first(config, *_PROMPTS)):
        transcript.add(Instruction(prompt))
    recording.tools = declarations(first(request, "tools", "functions") or first(config, "tools"))
    recording.model = word(reply, "model", "modelVersion") or word(request, "model")
    recording.created_at = moment(first(reply, "created_at", "created"))
    used = usage_of(first(reply, "usage", "usageMetadata", "usage_metadata"))
    recording.input_tokens = used.input_tokens or 0
    recording.output_tokens = used.output_tokens or 0

    in_pieces, before = recording.source["format"] != "openai-chat", None
    for item, message in _with_messages(items):
        at, about = moment(first(item, "timestamp", "created_at")), _about_turn(message | item)
        for entry in entries_of(message):
            if isinstance(entry, Turn) and in_pieces and transcript.ends_in_turn:
                transcript.extend_turn(entry)
            else:
                transcript.add(entry, at, before, **about)
        before = at
    return transcript


def _joined(history: list[Json], reply: list[Json]) -> list[Json]:
    """Some logs end the history with the reply already, and some begin the reply with it."""
    if reply and history[-len(reply) :] == reply:
        return history
    opening = word(message_in(reply[0]), "role", "type") if reply else ""
    repeats = opening in ("user", "human", "system") and len(reply) >= len(history)
    return reply if repeats else history + reply


def _with_messages(items: list[Json]) -> Iterator[tuple[JsonObject, JsonObject]]:
    """Pair each item with its message. Logs hold other events too, which are passed over."""
    for number, item in enumerate(items, 1):
        if message := message_in(item):
            yield item, message
        elif not objects([item]):
            raise ValueError(f"its message {number} is not an object")


def _about_turn(message: JsonObject) -> JsonObject:
    used = usage_of(first(message, "usage", "usageMetadata", "usage_metadata"))
    known = {"model": word(message, "model"), **vars(used)}
    return {key: value for key, value in known.items() if value}
