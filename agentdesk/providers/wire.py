"""What the SDKs lack: a deadline for the whole reply, and the refusal of ambiguous JSON."""

import time
from collections.abc import Iterator

import httpx2

from traces import payloads
from traces.payloads import Json


def bounded(timeout_s: float) -> httpx2.Client:
    """httpx2 times each read alone, so a drip of keep-alives would never time out."""

    def begin(request: httpx2.Request) -> None:
        request.extensions["deadline"] = time.monotonic() + timeout_s

    def bound(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream = _Bounded(response.stream, response.request.extensions["deadline"])

    limits = httpx2.Limits(max_connections=None)
    return httpx2.Client(event_hooks={"request": [begin], "response": [bound]}, limits=limits)


def parsed(text: str) -> Json:
    """Some providers send a call's arguments as JSON inside the reply, so no key may repeat."""
    is_json = isinstance(payloads.loads_or_text(text), dict)
    return payloads.loads(text, object_pairs_hook=payloads.unique) if is_json else text


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("past the deadline")
            yield chunk

    def close(self) -> None:
        self._stream.close()
