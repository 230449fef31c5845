"""GenAI events that are sent as OTLP log records. Each joins the span that it names."""

from collections.abc import Iterator

from traces import payloads
from traces.formats.fields import moment, objects, word
from traces.importing.readers.spans import attributes_of, identity, value_of
from traces.payloads import Json, JsonObject
from traces.spans import Span

NOT_KEPT = "only GenAI events that name their trace and span are kept"


def events_in(document: JsonObject) -> Iterator[Span | str]:
    """A record that is not kept gives the reason instead."""
    for batch in objects(document.get("resourceLogs")):
        for scope in objects(batch.get("scopeLogs")):
            for record in objects(scope.get("logRecords")):
                yield event(
                    (record.get("traceId"), record.get("spanId")),
                    word(record, "eventName"),
                    [record.get("timeUnixNano"), record.get("observedTimeUnixNano")],
                    attributes_of(record.get("attributes")),
                    value_of(record.get("body")),
                )


def event(
    ids: tuple[Json, Json], name: str, times: list[Json], attributes: JsonObject, body: Json
) -> Span | str:
    """A record has no id, so its content gives it one, by which a second copy is known."""
    name, body = name or word(attributes, "event.name"), payloads.structured(body)
    at = next(filter(None, map(moment, times)), None)
    try:
        trace, span = identity(ids[0], 16, "trace"), identity(ids[1], 8, "span")
    except ValueError:
        return NOT_KEPT
    if not name.startswith("gen_ai."):
        return NOT_KEPT
    if at is None:
        return "it has no valid time"
    said = body if isinstance(body, dict) else {"content": body} if body else {}
    try:
        about = payloads.shallow(attributes | said)
    except ValueError as error:
        return str(error)
    own = payloads.sha256([span, name, list(map(str, times)), about])[:32]
    return Span(trace, own, span, name, at.timestamp(), at.timestamp(), about, is_event=True)
