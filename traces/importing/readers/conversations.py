"""A list of messages in any provider's format, with the request or reply that is around it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from traces import payloads
from traces.formats import anthropic, gemini, openai_chat, openai_responses
from traces.formats.fields import declarations, first, moment, objects, others, text_of, word
from traces.formats.usage import usage_of
from traces.importing.readers import langchain, leftovers, parts, pydantic_ai, vercel
from traces.importing.readers.transcript import Transcript
from traces.messages import Entry, Instruction, Turn
from traces.payloads import Json, JsonObject


@dataclass(frozen=True)
class Dialect:
    """The reader of a framework's own messages."""

    format: str
    title: str
    knows: Callable[[JsonObject], bool]
    entries_of: Callable[[JsonObject], list[Entry]]
    about: Callable[[JsonObject], JsonObject]  # This gives the model and tokens of a reply.


DIALECTS = tuple(
    Dialect(format, title, module.knows, module.entries_of, module.about)
    for format, title, module in (
        ("langchain", "LangChain messages", langchain),
        ("pydantic-ai", "Pydantic AI histories", pydantic_ai),
        ("vercel", "Vercel UI messages", vercel),
    )
)
_FORMATS = {"gemini": gemini, "openai-responses": openai_responses, "anthropic": anthropic}
_HISTORIES = ("messages", "contents", "history", "traj", "events", "input", "prompt")
REPLIES = (
    *("output", "outputs", "completion", "response"),
    *("output_messages", "choices", "candidates"),
)
SESSION = ("sessionId", "session_id", "conversation_id", "thread_id")
_USAGE = ("usage", "usageMetadata", "usage_metadata")
_PROMPTS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt")


def message_in(item: Json) -> JsonObject | None:
    """The item if it is a message, or the message that it wraps, as a log's event does."""
    if objects(first(item, "messages", "history", "traj")):
        return None
    for inner in (item, *(first(item, key) for key in ("message", "content", "data", "payload"))):
        match inner := langchain.unwrapped(inner):
            case {"role": str()} | {"parts": list()} | {"type": "human" | "ai", "content": _}:
                return dict(inner)
            case {"type": "system" | "tool" | "function" | "remove", "content": _}:
                return dict(inner)
            case dict() if openai_responses.recognises(inner):
                return inner
    return None


def is_one_message(record: Json) -> bool:
    """Whether the record is a line of a log that has a message to a line."""
    return bool(message_in(record)) and not history_in(record)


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


def prompt_in(request: Json) -> str:
    """The system prompt, where a request has it apart from its messages."""
    return text_of(first(request, *_PROMPTS) or first(first(request, "config"), *_PROMPTS))


def entries_of(message: JsonObject) -> list[Entry]:
    if dialect := _dialect_of(message):
        return dialect.entries_of(message)
    return [entry for each in parts.as_chat(message) for entry in _read_message(each)]


def _dialect_of(message: JsonObject) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.knows(message)), None)


def _read_message(message: JsonObject) -> list[Entry]:
    # An item of the Responses format has no role, but the reader of spans gives everything one.
    if openai_responses.recognises(item := others(message, {"role"})) and "content" not in item:
        message = item
    elif isinstance(message.get("role"), str):
        message = message | {"role": message["role"].strip().lower()}
    reader = next((f for f in _FORMATS.values() if f.recognises(message)), openai_chat)
    entries: list[Entry] = reader.read_message(message)
    return entries


def read(request: JsonObject, history: list[Json], reply: Json = None) -> Transcript:
    items = _joined(history, reply_in(reply))
    messages = [message for item in items if (message := message_in(item))]
    known = (name for name, f in _FORMATS.items() if any(map(f.recognises, messages)))
    dialects = (dialect.format for dialect in map(_dialect_of, messages) if dialect)
    plain = next(known, "openai-responses" if "input" in request else "openai-chat")
    transcript = Transcript(next(dialects, plain))
    recording, config = transcript.recording, first(request, "config")
    if prompt := prompt_in(request):
        transcript.add(Instruction(prompt))
    recording.tools = declarations(first(request, "tools", "functions") or first(config, "tools"))
    recording.model = word(reply, "model", "modelVersion") or word(request, "model")
    recording.created_at = moment(first(reply, "created_at", "created"))
    used = usage_of(first(reply, *_USAGE))
    recording.input_tokens = used.input_tokens or 0
    recording.output_tokens = used.output_tokens or 0

    transcript.passed_over["other choice"] = len(objects(first(reply, "choices", "candidates"))[1:])
    transcript.passed_over["other event"] = len(items) - len(messages)
    _add_messages(transcript, items)
    return transcript


def _add_messages(transcript: Transcript, items: list[Json]) -> None:
    recording, before, told = transcript.recording, None, ""
    in_pieces = recording.source["format"] in _FORMATS
    for item, message in _with_messages(items):
        at = moment(first(item, "timestamp", "created_at", "createdAt"))
        entries, about = entries_of(message), _about_turn(message | item)
        if dialect := _dialect_of(message):
            about |= {key: value for key, value in dialect.about(message).items() if value}
        else:
            entries += leftovers.of_message(message, entries)
        recording.session = recording.session or word(item, *SESSION)
        for entry in entries:
            if isinstance(entry, Turn) and in_pieces and transcript.ends_in_turn:
                transcript.extend_turn(entry)
            elif isinstance(entry, Turn):
                transcript.add(entry, at, before, **about)
                about = {"model": about["model"]} if "model" in about else {}
            elif not (isinstance(entry, Instruction) and entry.text == told):
                transcript.add(entry, at)
        # Pydantic AI repeats its instructions in each request.
        told = word(message, "instructions") or told
        before = at


def _joined(history: list[Json], reply: list[Json]) -> list[Json]:
    """Some logs end the history with the reply already, and some begin the reply with it."""
    if reply and history[-len(reply) :] == reply:
        return history
    opening = word(message_in(reply[0]), "role", "type") if reply else ""
    repeats = opening in ("user", "human", "system") and len(reply) >= len(history)
    return reply if repeats else history + reply


def _with_messages(items: list[Json]) -> Iterator[tuple[JsonObject, JsonObject]]:
    """Pair each item with its message. Logs hold other events too."""
    for number, item in enumerate(items, 1):
        if message := message_in(item):
            yield item, message
        elif not objects([item]):
            raise ValueError(f"its message {number} is not an object")


def _about_turn(message: JsonObject) -> JsonObject:
    used = usage_of(first(message, *_USAGE))
    known = {"model": word(message, "model"), **vars(used)}
    return {key: value for key, value in known.items() if value}
