"""What the SDKs lack: limits on a whole reply's time and size, and refusing ambiguous JSON."""

import time
from collections.abc import Iterator

import httpx2

from traces import payloads
from traces.payloads import Json

MAX_REPLY_MB = 64


class TooLarge(Exception):
    """The reply is longer than `MAX_REPLY_MB`, and the rest of it has not been read."""


def bounded(timeout_s: float) -> httpx2.Client:
    """Make a client that limits a whole reply. httpx2 alone would wait out an endless drip."""

    def begin(request: httpx2.Request) -> None:
        request.extensions["deadline"] = time.monotonic() + timeout_s

    def bound(response: httpx2.Response) -> None:
        # The size counts after decompression, so that is done here, and not again by the SDK.
        packed = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        response.headers.pop("Content-Encoding", None)
        response.stream = _Bounded(packed, response.request.extensions["deadline"])

    limits = httpx2.Limits(max_connections=None)
    return httpx2.Client(event_hooks={"request": [begin], "response": [bound]}, limits=limits)


def parsed(text: str) -> Json:
    """Parse a reply. It may hold a call's arguments as JSON, so a repeated key is an error."""
    is_json = isinstance(payloads.loads_or_text(text), dict)
    return payloads.loads(text, object_pairs_hook=payloads.unique) if is_json else text


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, response: httpx2.Response, deadline: float) -> None:
        self._response, self._deadline = response, deadline

    def __iter__(self) -> Iterator[bytes]:
        room = MAX_REPLY_MB * 2**20
        for chunk in self._response.iter_bytes():
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("past the deadline")
            if (room := room - len(chunk)) < 0:
                raise TooLarge
            yield chunk

    def close(self) -> None:
        self._response.close()
