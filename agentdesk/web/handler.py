"""Django's ASGI handler, made to borrow threads from `lanes` and to drop readers that stall.

Django's own gives each request a thread and a database connection until its last byte is sent.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from django.core.handlers.asgi import ASGIHandler
from django.db import OperationalError
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from agentdesk.api import held_calls, lanes, long_polls, witness
from agentdesk.web import errors
from traces import sightings
from traces.refusals import Unavailable
from traces.sightings import Sightings

logger = logging.getLogger(__name__)
STALLED_S = 30
_RECORDING = "agentdesk.recording"


class Handler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)  # All of it runs on the view's own thread.

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope = {**scope, _RECORDING: (recording := list[asyncio.Task[None]]())}
        await self.handle(scope, receive, send)
        await asyncio.gather(*recording)

    async def run_get_response(self, request: HttpRequest) -> HttpResponseBase:
        lane = lanes.for_request(request.method or "", request.path)
        try:
            lane.require_room()
        except Unavailable as refusal:
            return errors.unavailable(request, refusal)
        answer = partial(self._answer, request, seen := Sightings())
        response = await lane.run(answer)
        while pause_s := request.META.pop(held_calls.AGAIN, None):
            await asyncio.sleep(pause_s)
            response = await lane.run(answer)
        if await _waited(request):
            response = await lane.run(answer)
        await _witness(request, response.status_code, seen)
        if isinstance(response, StreamingHttpResponse):
            response.streaming_content = _pulled(request, iter(response), lane)
        return response

    def _answer(self, request: HttpRequest, seen: Sightings) -> HttpResponseBase:
        with sightings.collected(seen):
            return self.get_response(request)

    async def send_response(self, response: HttpResponseBase, send: Any) -> None:
        async def send_in_time(message: Any) -> None:
            async with asyncio.timeout(STALLED_S):
                await send(message)

        # The server closes a connection whose response was left unfinished, so its client knows.
        try:
            await super().send_response(response, send_in_time)
        except TimeoutError:
            logger.warning("A client read nothing for %s s, and was disconnected.", STALLED_S)
        except OperationalError as error:
            logger.warning("A response was cut short, as it could not use the database: %s", error)


async def _witness(request: Any, status: int, seen: Sightings) -> None:
    """The answer does not wait for its record, unless records are far behind."""
    if (noted := witness.of_note(request, status, seen)) or status in witness.REFUSED:
        record = lanes.RECORDS.run(partial(witness.record_request, request, status, noted))
        try:
            lanes.RECORDS.require_room()
        except Unavailable:
            await record
        else:
            request.scope[_RECORDING].append(asyncio.create_task(record))


async def _waited(request: HttpRequest) -> bool:
    """Wait for the change that the view has asked to wait for, if it has."""
    if wait := request.META.pop(long_polls.WAIT, None):
        with held_calls.holding(request.META.get(held_calls.CALL)):
            await long_polls.changed(*wait)
    return bool(wait)


async def _pulled(
    request: HttpRequest, chunks: Iterator[bytes], lane: lanes.Lane
) -> AsyncIterator[bytes]:
    """Each chunk is made only once the reader has taken the one before."""
    while (chunk := await lane.run(lambda: next(chunks, None))) is not None:
        yield chunk
        await _waited(request)
