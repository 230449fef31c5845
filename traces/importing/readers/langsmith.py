"""LangSmith's runs, listed flat or nested in `child_runs`. The runs of one trace are one run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from traces import payloads
from traces.formats.fields import first, objects, tokens, word
from traces.formats.usage import usage_of
from traces.importing.readers import conversations, langchain, trees
from traces.importing.readers.found import Found, Tree
from traces.payloads import Json, JsonObject
from traces.spans import Span

_ID, _MODELS = ("id", "run_id"), ("llm", "chat_model")
_CHILDREN = ("child_runs", "children", "runs")  # People's export scripts use the other two.
_OPERATIONS = ("post", "patch")  # The SDK posts a run as it starts, and patches it as it ends.


def knows(record: JsonObject) -> bool:
    return _is_run(record) or _is_patch(record) or any(map(_is_run, objects(record.get("post"))))


def runs_in(records: list[JsonObject]) -> list[Found]:
    runs: dict[str, JsonObject] = defaultdict(dict)
    for piece in (piece for record in filter(knows, records) for piece in _pieces(record)):
        run = runs[word(piece, *_ID)]
        run |= {key: value for key, value in piece.items() if value is not None or key not in run}
    traces = defaultdict(list)
    for run in runs.values():
        traces[_trace_of(run, runs)].append(run)
    found, others = list[Found](), sum(not knows(record) for record in records)
    for key, own in traces.items():
        parts = tuple(
            run for run in own if run.get("run_type") in _MODELS or word(run, *_ID) == key
        )
        read = partial(_read, key, own, 0 if found else others)
        found.append(Found(f"trace {key[:64]}", own, read, parts))
    return found


def _is_run(record: JsonObject) -> bool:
    is_whole = word(record, *_ID) and first(record, "start_time")
    return bool(word(record, "run_type") and (is_whole or objects(record.get("child_runs"))))


def _is_patch(record: JsonObject) -> bool:
    return record.get("operation") == "patch" and {"id", "end_time"} <= set(record)


def _pieces(record: JsonObject) -> Iterator[JsonObject]:
    if _is_run(record) or _is_patch(record):
        yield from _flattened(record, 0)
        return
    for piece in (each for key in _OPERATIONS for each in objects(record.get(key))):
        # A patch may lack its run's id, with which its dotted order ends.
        yield {"id": word(piece, "dotted_order").rpartition("Z")[2]} | piece


def _flattened(run: JsonObject, depth: int) -> Iterator[JsonObject]:
    yield run
    children = (child for key in _CHILDREN for child in objects(run.get(key)))
    for child in children if depth < payloads.MAX_DEPTH else ():
        is_linked = child.get("parent_run_id")
        linked = child if is_linked else child | {"parent_run_id": first(run, *_ID)}
        yield from _flattened(linked, depth + 1)


def _trace_of(run: JsonObject, runs: dict[str, JsonObject]) -> str:
    for _ in range(payloads.MAX_DEPTH):  # Parents may form a cycle.
        if run.get("trace_id") or word(run, "parent_run_id") not in runs:
            break
        run = runs[word(run, "parent_run_id")]
    return word(run, "trace_id", "parent_run_id", *_ID)


def _read(trace: str, runs: list[JsonObject], others: int) -> Tree:
    if not all(word(run, *_ID) for run in runs):
        raise ValueError("one of its runs has no id")
    root = next((run for run in runs if not run.get("parent_run_id")), runs[0])
    nodes = [_span(trace, run, word(root, "name")) for run in runs]
    named = {
        payloads.as_text(child)
        for run in runs
        if isinstance(children := run.get("child_run_ids"), list)
        for child in children
    }
    missing = len(named - {word(run, *_ID) for run in runs})
    return trees.run_of(
        "langsmith", nodes, Counter({"missing child run": missing, "other line": others})
    )


def _span(trace: str, run: JsonObject, service: str) -> Span:
    kind, metadata = word(run, "run_type").lower(), first(run.get("extra"), "metadata")
    given, output = payloads.structured(run.get("inputs")), payloads.structured(run.get("outputs"))
    error = word(run, "error") or ("error" if run.get("status") == "error" else "")
    attributes = {
        "langsmith.span.kind": kind,
        "input.value": _alone(given, "input"),
        "output.value": _alone(output, "output"),
        # A run's own `session_id` is its project.
        "session.id": word(metadata, "thread_id", "session_id", "conversation_id"),
        "user.id": word(metadata, "user_id"),
        "langsmith.metadata": metadata,
        "langsmith.tags": run.get("tags"),
        "langsmith.feedback": run.get("feedback_stats"),
    }
    if kind in _MODELS:
        attributes |= _of_model(run, given, output)
    elif kind == "tool":
        has_ended = bool(run.get("end_time") or output or error)
        attributes |= trees.of_result(attributes["output.value"]) if has_ended else trees.UNFINISHED
    elif kind == "retriever":
        attributes["gen_ai.retrieval.documents"] = [
            {"content": word(first(each, "kwargs") or each, "page_content", "pageContent")}
            for each in objects(first(output, "documents", "output"))
        ]
    return Span(
        trees.identity(trace, 16),
        trees.identity(word(run, *_ID), 8),
        trees.identity(run.get("parent_run_id"), 8),
        word(run, "name"),
        *trees.times(run.get("start_time"), run.get("end_time")),
        trees.present(attributes),
        service,
        error,
    )


def _alone(holder: Json, key: str) -> Json:
    """LangSmith wraps an input or an output that is not an object."""
    return holder[key] if isinstance(holder, dict) and set(holder) == {key} else holder


def _of_model(run: JsonObject, given: Json, output: Json) -> JsonObject:
    """LangChain sends a batch of conversations, and makes a run of each, so each list has one."""
    attributes: JsonObject = {}
    match given:
        case {"messages": [list(messages)]}:
            attributes["input.value"] = given | {"messages": messages}
        case {"prompts": [str(prompt)]}:
            attributes["input.value"] = prompt
    message = None
    match output:
        case {"generations": [[generation, *_], *_]} | {"generations": [generation, *_]}:
            message = conversations.message_in(first(generation, "message"))
            attributes["output.value"] = [message] if message else word(generation, "text")
    about, extra = langchain.about(message or {}), run.get("extra")
    metadata = first(extra, "metadata")
    reported = first(output, "usage_metadata", "usage") or first(metadata, "usage_metadata")
    used = usage_of(reported or first(first(output, "llm_output"), "token_usage"))
    asked = first(extra, "invocation_params")
    model = word(metadata, "ls_model_name") or word(asked, "model", "model_name")
    counts = run.get("token_usage") or run
    sent, written = (tokens(first(counts, f"{side}_tokens")) for side in ("prompt", "completion"))
    return attributes | {
        "gen_ai.request.model": about["model"] or word(output, "model") or model,
        "gen_ai.usage.input_tokens": sent or about["input_tokens"] or used.input_tokens,
        "gen_ai.usage.output_tokens": written or about["output_tokens"] or used.output_tokens,
        "gen_ai.system_instructions": conversations.prompt_in(given),
        "gen_ai.tool.definitions": first(asked, "tools") or first(given, "tools"),
    }
