"""The OTLP/HTTP endpoint, which answers only once the spans are committed."""

import gzip
import io
import zlib
from collections.abc import Iterable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from agentdesk.api.authentication import TokenAuth
from traces import payloads
from traces.actors import Ability
from traces.importing import span_runs
from traces.importing.readers import protobuf, spans
from traces.refusals import Refusal

MAX_BYTES = 64 * 1024 * 1024  # The limit applies before and after decompression.
_PROTOBUF = "application/x-protobuf"


@csrf_exempt
@require_POST
def receive_traces(request: HttpRequest) -> HttpResponse:
    try:
        actor = TokenAuth()(request)
        actor.require(Ability.IMPORT)
        if request.content_type not in (_PROTOBUF, "application/json"):
            return _answer(request, 415, f"Send {_PROTOBUF} or application/json.")
        body = _body(request)
        if len(body) > MAX_BYTES:
            return _answer(request, 413, f"The body is larger than {MAX_BYTES >> 20} MB.")
        read = list(_spans(request, body))
    except Refusal as refusal:
        return _answer(request, refusal.status, str(refusal))
    except (ValueError, OSError, EOFError, zlib.error) as error:
        return _answer(request, 400, f"The body cannot be read: {error}")
    taken = span_runs.take((each for each in read if not isinstance(each, str)), actor=actor)
    faults = [each for each in read if isinstance(each, str)]
    faults += [each.why_refused for each in taken for _ in range(each.spans_refused)]
    return _answer(request, 200, faults[0] if faults else "", len(faults))


def _body(request: HttpRequest) -> bytes:
    sent = io.BytesIO(request.read())
    zipped = request.headers.get("Content-Encoding", "").lower() == "gzip"
    return (gzip.GzipFile(fileobj=sent) if zipped else sent).read(MAX_BYTES + 1)


def _spans(request: HttpRequest, body: bytes) -> Iterable[spans.Span | str]:
    if request.content_type == _PROTOBUF:
        return protobuf.spans_in(body)
    document = payloads.loads(body)
    if not isinstance(document, dict) or not isinstance(document.get("resourceSpans", []), list):
        raise ValueError("it must be an object with a list of resourceSpans")
    return spans.spans_in(document)


def _answer(request: HttpRequest, status: int, message: str, rejected: int = 0) -> HttpResponse:
    if request.content_type == _PROTOBUF:
        encoded = protobuf.answer(message, rejected, status == 200)
        return HttpResponse(encoded, _PROTOBUF, status)
    partial = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": message}}
    said = {"message": message} if status != 200 else partial if rejected else {}
    return JsonResponse(said, status=status)
