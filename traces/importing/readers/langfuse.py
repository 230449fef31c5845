"""Langfuse's traces and observations, as its pages download them and its API gives them."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

from traces import payloads
from traces.formats.fields import first, objects, tokens, word
from traces.importing.readers import conversations, trees
from traces.importing.readers.found import Found, Tree
from traces.payloads import Json, JsonObject
from traces.spans import Span

_TRACE, _START = ("traceId", "trace_id"), ("startTime", "start_time")
_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def knows_whole(record: JsonObject) -> bool:
    """Whether the record is a trace with its observations."""
    return any(map(_is_observation, objects(_observations_of(record))))


def knows_part(record: JsonObject) -> bool:
    """Whether the record is an observation, or a trace whose observations lie elsewhere."""
    return _is_observation(record) or _is_trace(record)


def runs_in(records: list[JsonObject]) -> list[Found]:
    traces: dict[str, JsonObject] = {}
    observations: dict[str, list[Json]] = defaultdict(list)
    current = ""
    for record in (each for outer in records for each in (*objects(outer.get("traces")), outer)):
        if _is_observation(record) or not (_is_trace(record) or knows_whole(record)):
            listed = [record]
        else:
            current, listed = word(_trace_of(record), "id"), _observations_of(record)
            traces[current] = record
        for each in listed:
            current = word(each, *_TRACE) or current
            observations[current].append(each)
    found = []
    for key in observations | {key: [] for key in traces if key or not observations}:
        record, own = traces.get(key, {}), observations[key]
        parts = (record, _trace_of(record), *(o for o in own if first(o, "type") == "GENERATION"))
        read = partial(_read, key, record, own)
        found.append(Found(f"trace {key[:64]}", [record, own], read, parts))
    return found


def _is_observation(record: JsonObject) -> bool:
    is_placed = first(record, *_TRACE) and first(record, *_START)
    return record.get("type") in _TYPES and "id" in record and bool(is_placed)


def _is_trace(record: JsonObject) -> bool:
    trace = _trace_of(record)
    is_ours = not trace.keys().isdisjoint(("htmlPath", "html_path", "bookmarked"))
    return is_ours and {"id", "timestamp", "input"} <= set(trace)


def _trace_of(record: JsonObject) -> JsonObject:
    return record["trace"] if isinstance(record.get("trace"), dict) else record


def _observations_of(record: JsonObject) -> list[Json]:
    """A download lists them twice, and those inside the trace lack their input and output."""
    listed = record.get("observations") or _trace_of(record).get("observations")
    return listed if isinstance(listed, list) else []


def _read(key: str, record: JsonObject, listed: list[Json]) -> Tree:
    trace, own = _trace_of(record), list(filter(_is_observation, objects(listed)))
    name = word(trace, "name") or next((word(each, "traceName", "trace_name") for each in own), "")
    nodes = [_span(key, each, name) for each in own]
    whole = trees.present(
        _labels(trace)
        | {
            "langfuse.observation.input": _decoded(trace.get("input")),
            "langfuse.observation.output": _decoded(trace.get("output")),
            "langfuse.trace.metadata": _decoded(trace.get("metadata")),
            "langfuse.trace.tags": trace.get("tags"),
            "langfuse.trace.scores": trace.get("scores") or record.get("scores"),
        }
    )
    roots = [node for node in nodes if not node.parent]
    if len(roots) == 1:
        joined = replace(roots[0], attributes=whole | roots[0].attributes)
        nodes = [joined if node is roots[0] else node for node in nodes]
    elif whole or not nodes:
        starts = [node.start for node in nodes]
        start, end = trees.times(trace.get("timestamp") or min(starts, default=None), None)
        start, end = min([start, *starts]), max([end, *(node.end for node in nodes)])
        root = Span(trees.identity(key, 16), trees.identity([key], 8), "", name, start, end, whole)
        nodes = [replace(node, parent=node.parent or root.id) for node in nodes]
        nodes.append(replace(root, service=name))
    # The API's list of traces gives only the ids of their observations.
    ids = {word(each, "id") for each in own}
    missing = len(listed) - len(own) - sum(isinstance(each, str) and each in ids for each in listed)
    return trees.run_of("langfuse", nodes, Counter({"missing observation": missing}))


def _span(trace: str, observation: JsonObject, service: str) -> Span:
    kind, metadata = observation["type"].lower(), _decoded(observation.get("metadata"))
    given, output = _decoded(observation.get("input")), _decoded(observation.get("output"))
    end = first(observation, "endTime", "end_time")
    error = word(observation, "statusMessage", "status_message") or "error"
    error = error if observation.get("level") == "ERROR" else ""
    attributes = _labels(observation) | {
        "langfuse.observation.type": kind,
        "langfuse.observation.input": given,
        "langfuse.observation.output": output,
        "langfuse.observation.metadata": metadata,
        "langfuse.observation.cost_details": first(observation, "costDetails", "cost_details"),
    }
    if kind == "generation":
        attributes |= _of_generation(observation, given, output)
    elif kind == "tool":
        attributes |= trees.of_result(output) if end or output or error else trees.UNFINISHED
    elif kind == "agent":
        attributes["gen_ai.agent.name"] = word(observation, "name")
    # Of a span that it was sent, Langfuse keeps the other attributes here.
    original = _decoded(first(metadata, "attributes"))
    parent = first(observation, "parentObservationId", "parent_observation_id")
    return Span(
        trees.identity(trace, 16),
        trees.identity(observation["id"] or [observation], 8),
        trees.identity(parent, 8),
        word(observation, "name"),
        *trees.times(first(observation, *_START), end),
        (original if isinstance(original, dict) else {}) | trees.present(attributes),
        service,
        error,
    )


def _labels(holder: JsonObject) -> JsonObject:
    session, user = word(holder, "sessionId", "session_id"), word(holder, "userId", "user_id")
    return {"session.id": session, "user.id": user}


def _of_generation(observation: JsonObject, given: Json, output: Json) -> JsonObject:
    attributes = {
        "gen_ai.request.model": word(observation, "model", "providedModelName"),
        "gen_ai.usage.input_tokens": _count(observation, "input", "prompt"),
        "gen_ai.usage.output_tokens": _count(observation, "output", "completion"),
        "gen_ai.system_instructions": conversations.prompt_in(given),
        "gen_ai.tool.definitions": first(given, "tools"),
    }
    # The integration with LangChain lists the declarations of tools as messages from them.
    if declared := [each for each in objects(given) if _is_declaration(each)]:
        attributes["gen_ai.tool.definitions"] = [each["content"] for each in declared]
        attributes["langfuse.observation.input"] = [e for e in given if not _is_declaration(e)]
    if calls := [each for each in objects(output) if "toolName" in each]:
        parts = [call | {"type": "tool-call"} for call in calls]
        attributes["langfuse.observation.output"] = {"role": "assistant", "content": parts}
    elif any(block.get("type") in ("text", "tool_use") for block in objects(output)):
        attributes["langfuse.observation.output"] = {"role": "assistant", "content": output}
    elif isinstance(output, dict) and not conversations.reply_in(output):
        if objects(output.get("tool_calls")) and "role" not in output:
            attributes["langfuse.observation.output"] = output | {"role": "assistant"}
        elif conversations.message_in(output):
            attributes["langfuse.observation.output"] = [output]
    return attributes


def _is_declaration(message: Json) -> bool:
    content = first(message, "content")
    is_declared = first(content, "input_schema") or first(first(content, "function"), "name")
    return first(message, "role") == "tool" and bool(is_declared) and "tool_call_id" not in message


def _count(observation: JsonObject, side: str, older: str) -> int | None:
    """Langfuse counts cached and reasoning tokens apart, under names that hold their side."""
    details = _decoded(first(observation, "usageDetails", "usage_details"))
    own = (
        [tokens(n) for key, n in details.items() if side in key or key == f"{older}_tokens"]
        if isinstance(details, dict)
        else []
    )
    if any(each is not None for each in own):
        return sum(each or 0 for each in own)
    flat = first(observation, f"{side}Usage", f"{older}Tokens", f"{older}_tokens")
    return tokens(first(observation.get("usage"), side) or flat) or None


def _decoded(value: Json) -> Json:
    """An export holds input and output as JSON text, which it may have encoded twice."""
    if isinstance(value, str) and value.startswith('"'):
        value = payloads.loads_or_text(value)
    return payloads.structured(value)
