"""What Langfuse's and LangSmith's traces share: each is a tree, which is kept as spans."""

from collections import Counter
from contextlib import suppress

from traces import payloads
from traces.formats.fields import first, moment
from traces.importing.readers import conversations, langchain, operations, spans
from traces.importing.readers.found import Tree
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer
from traces.payloads import Json, JsonObject
from traces.spans import Span
from traces.steps import Message
from traces.vocabulary import CallStatus

UNFINISHED = {"agentdesk.call.status": CallStatus.UNKNOWN.value}  # A tool's span has no end.


def identity(given: Json, size: int) -> str:
    """An id from OpenTelemetry stays as it is. These tools also allow ids of any other form."""
    with suppress(ValueError):
        return spans.identity(given, size, "")
    return payloads.sha256(given)[: size * 2] if given else ""


def times(start: Json, end: Json) -> tuple[float, float]:
    if (began := moment(start)) is None:
        raise ValueError("one of its parts has no valid start time")
    return began.timestamp(), max(began, moment(end) or began).timestamp()


def present(attributes: JsonObject) -> JsonObject:
    return {key: value for key, value in attributes.items() if value not in (None, "", [], {})}


def of_result(output: Json) -> JsonObject:
    """The attributes of a tool's span, if LangChain put its result into a message."""
    message = langchain.unwrapped(output)
    if first(message, "type") != "tool" or not langchain.knows(message):
        return {}
    (answer,) = (each for each in langchain.entries_of(message) if isinstance(each, Answer))
    return {
        "gen_ai.tool.call.id": answer.id,
        "gen_ai.tool.call.result": answer.value,
        "gen_ai.tool.status": "error" if answer.failed else None,
    }


def run_of(format: str, nodes: list[Span], passed_over: Counter[str]) -> Tree:
    """Where calls are recorded only in one node's messages, those messages are the run."""
    kinds = [operations.kind_of(node) for node in nodes]
    models = [node for node, kind in zip(nodes, kinds, strict=True) if kind == "model"]
    node = min(models or nodes, key=lambda each: (each.start, -each.end))
    if "tool" in kinds or len(models) > 1 or not (transcript := _conversation_in(node)):
        return Tree(format, nodes, passed_over)
    recording, used = transcript.recording, operations.about_turn(node)
    # Calls from before the user's last message are earlier traces'. A lone node keeps them.
    since = max(recording.contents(Message), default=0) if len(nodes) > 1 else 0
    if models and not any(call.outcome and call.turn > since for call in recording.calls):
        return Tree(format, nodes, passed_over)
    transcript.passed_over += passed_over + Counter({"other span": len(nodes) - 1})
    recording.source["format"], recording.agent = format, node.service
    recording.created_at, recording.ended_at = moment(node.start), moment(node.end)
    recording.model = used["model"] or recording.model
    recording.input_tokens = used["input_tokens"] or recording.input_tokens
    recording.output_tokens = used["output_tokens"] or recording.output_tokens
    recording.session, recording.user = (
        next(filter(None, (each.attributes.get(key) for each in nodes)), "")
        for key in ("session.id", "user.id")
    )
    if error := operations.error_of(node):
        transcript.fail(error)
    return Tree(format, nodes, passed_over, transcript.finish())


def _conversation_in(node: Span) -> Transcript | None:
    """There is none unless both the node's input and its output can be read as messages."""
    given, reply = operations.input_of(node), operations.output_of(node)
    request = given if isinstance(given, dict) else {"messages": given}
    if isinstance(reply, str):
        reply = {"role": "assistant", "content": reply}
    elif isinstance(reply, list) or first(reply, "messages"):
        reply = {"output": reply}
    history, said = conversations.history_in(request) or [], conversations.reply_in(reply)
    if (history or len(said) > 1) and (said or not reply):
        with suppress(ValueError):
            return conversations.read(request, history, reply)
    return None
