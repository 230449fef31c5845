"""The OTLP/HTTP endpoints, which answer only once the spans or events are committed."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from agentdesk.api.authentication import TokenAuth
from agentdesk.api.responses import with_headers_of
from traces import masking, payloads
from traces.actors import Ability
from traces.importing import span_runs
from traces.importing.readers import logs, protobuf, spans
from traces.payloads import JsonObject
from traces.refusals import Refusal
from traces.spans import Span

MAX_BYTES = 64 * 1024 * 1024  # The limit applies before and after decompression.
_PROTOBUF = "application/x-protobuf"


class Signal(NamedTuple):
    """Spans or events: their keys in OTLP's JSON, and readers that give each one or its fault."""

    listed_as: str
    rejected_as: str
    from_protobuf: Callable[[bytes], Iterable[Span | str]]
    from_json: Callable[[JsonObject], Iterable[Span | str]]


TRACES = Signal("resourceSpans", "rejectedSpans", protobuf.spans_in, spans.spans_in)
LOGS = Signal("resourceLogs", "rejectedLogRecords", protobuf.events_in, logs.events_in)


@csrf_exempt
@require_POST
@masking.unmasked
def receive(request: HttpRequest, signal: Signal) -> HttpResponse:
    try:
        actor = TokenAuth()(request)
        actor.require(Ability.IMPORT)
        if request.content_type not in (_PROTOBUF, "application/json"):
            return _answer(request, 415, f"Send {_PROTOBUF} or application/json.")
        body = _body(request)
        if len(body) > MAX_BYTES:
            return _answer(request, 413, f"The body is larger than {MAX_BYTES >> 20} MB.")
        read = list(_read(request, body, signal))
    except Refusal as refusal:
        return with_headers_of(refusal, _answer(request, refusal.status, str(refusal)))
    except (ValueError, OSError, EOFError, zlib.error) as error:
        return _answer(request, 400, f"The body cannot be read: {error}")
    taken = span_runs.receive((each for each in read if not isinstance(each, str)), actor=actor)
    faults = [each for each in read if isinstance(each, str)]
    faults += [each.why_refused for each in taken for _ in range(each.spans_refused)]
    return _answer(request, 200, faults[0] if faults else "", {signal.rejected_as: len(faults)})


def _body(request: HttpRequest) -> bytes:
    sent = request.read()
    match request.headers.get("Content-Encoding", "").lower():
        case "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(sent)).read(MAX_BYTES + 1)
        case "deflate":
            body = (inflater := zlib.decompressobj()).decompress(sent, MAX_BYTES + 1)
            if not inflater.eof and len(body) <= MAX_BYTES:
                raise ValueError("it ends before its compressed data does")
            return body
        case "" | "identity":
            return sent
    raise ValueError("its Content-Encoding must be gzip or deflate")


def _read(request: HttpRequest, body: bytes, signal: Signal) -> Iterable[Span | str]:
    if request.content_type == _PROTOBUF:
        return signal.from_protobuf(body)
    document = payloads.loads(body)
    if not isinstance(document, dict) or not isinstance(document.get(signal.listed_as, []), list):
        raise ValueError(f"it must be an object with a list of {signal.listed_as}")
    return signal.from_json(document)


def _answer(
    request: HttpRequest, status: int, message: str, rejected: Mapping[str, int] = {}
) -> HttpResponse:
    number = sum(rejected.values())
    if request.content_type == _PROTOBUF:
        return HttpResponse(protobuf.answer(message, number, status == 200), _PROTOBUF, status)
    partial = dict.fromkeys(rejected, str(number)) | {"errorMessage": message}
    said = {"message": message} if status != 200 else {"partialSuccess": partial} if number else {}
    return JsonResponse(said, status=status)
