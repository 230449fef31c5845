"""A list of messages in any provider's format, with the request or reply that is around it."""

from collections.abc import Iterator

from traces import payloads
from traces.formats import anthropic, gemini, openai_chat, openai_responses
from traces.formats.fields import declarations, first, moment, objects, text_of, usage_of, word
from traces.messages import Entry, Instruction, Turn
from traces.payloads import Json, JsonObject
from traces.readers.transcript import Transcript

_FORMATS = {"gemini": gemini, "openai-responses": openai_responses, "anthropic": anthropic}
_HISTORIES = ("messages", "contents", "input", "history", "traj", "events")
_PROMPTS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt")


def message_in(item: Json) -> JsonObject | None:
    """The item if it is a message, or the message that it wraps, as a log's event does."""
    for inner in (item, first(item, "message"), first(item, "content"), first(item, "data")):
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
    """Data sets often keep the list as a string of JSON."""
    for key in (*_HISTORIES, *holder):
        value = holder.get(key)
        if key in _HISTORIES and isinstance(value, str):
            value = payloads.structured(value)
        if key not in ("choices", "candidates", "output") and are_messages(value):
            return list(value or ())
    prompt = first(holder, "input", "contents")
    if isinstance(prompt, str) and ("model" in holder or reply_in(holder)):
        return [{"role": "user", "content": prompt}]
    return None


def reply_in(holder: Json) -> list[Json]:
    """The messages of a provider's reply."""
    match holder:
        case {"choices": [only, *_]} | {"candidates": [only, *_]}:
            return [only] if message_in(only) else []
        case {"output": list(items)} if are_messages(items):
            return items
    return [holder] if first(holder, "role") in ("assistant", "model") else []


def entries_of(message: JsonObject) -> list[Entry]:
    reader = next((f for f in _FORMATS.values() if f.recognises(message)), openai_chat)
    entries: list[Entry] = reader.read_message(message)
    return entries


def read(request: JsonObject, history: list[Json], reply: Json = None) -> Transcript:
    items = history + reply_in(reply)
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
    sent, written = usage_of(first(reply, "usage", "usageMetadata", "usage_metadata"))
    recording.input_tokens, recording.output_tokens = sent or 0, written or 0

    in_pieces, before = recording.source["format"] != "openai-chat", None
    for item, message in _numbered(items):
        at = moment(first(item, "timestamp", "created_at"))
        for entry in entries_of(message):
            if isinstance(entry, Turn):
                if not (in_pieces and transcript.continues_turn(entry)):
                    transcript.add(entry, at, before, **_about_turn(message | item))
            else:
                transcript.add(entry, at)
        before = at
    return transcript


def _numbered(items: list[Json]) -> Iterator[tuple[JsonObject, JsonObject]]:
    """Each item with its message. Logs hold other events too, which are passed over."""
    for number, item in enumerate(items, 1):
        if message := message_in(item):
            yield item, message
        elif not objects([item]):
            raise ValueError(f"its message {number} is not an object")


def _about_turn(message: JsonObject) -> JsonObject:
    sent, written = usage_of(first(message, "usage", "usageMetadata", "usage_metadata"))
    known = {"model": word(message, "model"), "input_tokens": sent, "output_tokens": written}
    return {key: value for key, value in known.items() if value}
