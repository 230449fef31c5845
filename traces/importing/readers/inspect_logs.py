"""Inspect's evaluation logs. Each sample, in each epoch, is one run."""

from functools import partial

from traces import payloads
from traces.formats.fields import (
    declarations,
    error_text,
    first,
    moment,
    number,
    objects,
    proposal,
    providers_tool,
    said_by,
    text_of,
    tokens,
    word,
)
from traces.importing.readers import leftovers
from traces.importing.readers.found import MAX_RUN_DEPTH, Found
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer, Aside, Entry, Turn
from traces.payloads import Json, JsonObject
from traces.recording import Recording
from traces.text import clip
from traces.vocabulary import CallStatus

_ATTACHMENT = "attachment://"
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def knows(record: JsonObject) -> bool:
    is_log = first(record.get("eval"), "task") and ("version" in record or "samples" in record)
    return bool(is_log) or _is_sample(record)


def runs_in(records: list[JsonObject]) -> list[Found]:
    found = []
    for record in records:
        samples = [record] if _is_sample(record) else record.get("samples")
        if not (samples and isinstance(samples, list)):
            return [Found.refused("", ValueError("it is an Inspect log without samples"))]
        for each in samples:
            read = partial(_read, record.get("eval"), each)
            found.append(Found(f"sample {word(each, 'id')[:40]}", _identity(each), read, (each,)))
    return found


def _identity(sample: Json) -> Json:
    """A log's two forms spell a sample differently. One that was scored again is another run."""
    scores = [first(each, "value") for each in _mapping(first(sample, "scores")).values()]
    return [sample["uuid"], scores] if first(sample, "uuid") else sample


def _is_sample(record: JsonObject) -> bool:
    return {"id", "epoch", "target", "messages"} <= set(record)


def _read(spec: Json, sample: Json) -> Recording:
    if not isinstance(sample, dict):
        raise ValueError("it is not an object")
    payloads.shallow(sample, MAX_RUN_DEPTH)
    sample = payloads.map_leaves(sample, partial(_resolved, sample.get("attachments")))
    transcript, messages = Transcript("inspect"), _messages(sample)
    events = objects(sample.get("events") or first(sample.get("transcript"), "events"))
    _add_messages(transcript, messages, events)
    if limit := sample.get("limit"):
        said = f"The sample reached its {word(limit, 'type')} limit of {word(limit, 'limit')}."
        transcript.add(Aside(said))
    if error := sample.get("error"):
        transcript.fail(error_text(error))
    transcript.passed_over["earlier attempt"] += len(objects(sample.get("error_retries")))

    transcript.require_steps()
    recording = transcript.recording
    recording.agent = word(spec, "task")
    recording.model = word(sample.get("output"), "model") or word(spec, "model")
    times = [
        sample.get("started_at"),
        *(e.get("timestamp") for e in events),
        first(spec, "created"),
    ]
    recording.created_at = next(filter(None, map(moment, times)), None)
    recording.ended_at = moment(sample.get("completed_at"))
    for used in map(_usage, _mapping(sample.get("model_usage")).values()):
        recording.input_tokens += used.get("input_tokens", 0)
        recording.output_tokens += used.get("output_tokens", 0)
    scores = {name: first(each, "value") for name, each in _mapping(sample.get("scores")).items()}
    recording.reward = _reward(next(iter(scores.values()), None))
    labels = {"sample": sample.get("id"), "epoch": sample.get("epoch")}
    labels |= {"target": clip(word(sample, "target"), 200), "eval_id": word(spec, "eval_id")}
    labels |= {f"score_{name}": payloads.finite(value) for name, value in scores.items()}
    recording.context = {name: value for name, value in labels.items() if value not in (None, "")}
    return transcript.finish()


def _resolved(attachments: Json, leaf: Json) -> Json:
    if isinstance(leaf, str) and leaf.startswith(_ATTACHMENT):
        return word(attachments, leaf.removeprefix(_ATTACHMENT)) or leaf
    return leaf


def _mapping(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _messages(sample: JsonObject) -> list[JsonObject]:
    """A sample that failed early has only its input, and a solver may keep no reply."""
    given = sample.get("input")
    messages = objects(sample.get("messages")) or objects(given)
    messages = messages or [{"role": "user", "content": given}]
    if any(each.get("role") == "assistant" for each in messages):
        return messages
    return messages + objects([_reply_in(sample)])


def _reply_in(holder: JsonObject) -> Json:
    choices = objects(first(holder.get("output"), "choices"))
    return choices[0].get("message") if choices else None


def _add_messages(
    transcript: Transcript, messages: list[JsonObject], events: list[JsonObject]
) -> None:
    """Events lend the messages their times and tokens. The other events are counted."""
    by_id = {
        (kind, word(_reply_in(event) if kind == "model" else event, "id")): event
        for event in events
        if (kind := word(event, "event")) in ("model", "tool")
    }
    recording, used = transcript.recording, set()
    for message in messages:
        is_result = message.get("role") == "tool"
        key = (
            ("tool", word(message, "tool_call_id")) if is_result else ("model", word(message, "id"))
        )
        event = by_id.get(key, {}) if key[1] else {}
        used.add(id(event))
        recording.tools = recording.tools or declarations(event.get("tools"))
        about = {"model": word(message, "model")} | _usage(first(event.get("output"), "usage"))
        began, ended = moment(event.get("timestamp")), moment(event.get("completed"))
        for entry in _entries(message):
            transcript.add(entry, ended or began, began if ended else None, **about)
    for event in (event for event in events if id(event) not in used):
        kind = word(event, "event")
        transcript.passed_over[f"{kind if kind in ('model', 'tool') else 'other'} event"] += 1


def _entries(message: JsonObject) -> list[Entry]:
    role, content = leftovers.role_of(message), message.get("content")
    if role == "tool":
        error, text = message.get("error"), text_of(content)
        said = "\n".join(filter(None, [word(error, "message") or text_of(error), text]))
        unrun = CallStatus.REJECTED if word(error, "type") == "approval" else None
        call_id, tool = word(message, "tool_call_id"), word(message, "function")
        return [Answer(said, call_id, tool, bool(error), unrun), *leftovers.of_parts(content)]
    if role != "assistant":
        return [*said_by(role, text_of(content)), *leftovers.of_parts(content)]
    thoughts = [part for part in objects(content) if part.get("type") == "reasoning"]
    theirs = [part for part in objects(content) if part.get("type") == "tool_use"]
    if isinstance(content, list):
        content = [part for part in content if part not in thoughts + theirs]
    calls = tuple(
        proposal(call.get("function"), call.get("arguments"), call.get("id"))
        for call in objects(message.get("tool_calls"))
    )
    readable = [part.get("summary" if part.get("redacted") else "reasoning") for part in thoughts]
    return [
        *map(providers_tool, theirs),
        Turn(text_of(content), calls, reasoning=text_of(readable) or word(message, "reasoning")),
        *leftovers.of_parts(content),
    ]


def _usage(usage: Json) -> JsonObject:
    """Inspect counts cached tokens apart. Older logs do not for all providers, as totals show."""
    if not isinstance(usage, dict):
        return {}
    keys = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    sent, written, read, stored = (tokens(usage.get(key)) or 0 for key in keys)
    is_included = tokens(usage.get("total_tokens")) == sent + written and read + stored <= sent
    return {
        "input_tokens": sent if is_included else sent + read + stored,
        "output_tokens": written,
        "cached_tokens": read,
        "cache_write_tokens": stored,
        "reasoning_tokens": tokens(usage.get("reasoning_tokens")) or 0,
    }


def _reward(value: Json) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    return number(value)
