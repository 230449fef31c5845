"""A run as server-sent events.

The desk keeps nothing for a reader. Each event's id says all that its reader has by then, and what
is still to send follows from that and the run as it is stored, so any process can resume a stream.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import astuple, dataclass

from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse

from agentdesk.api import long_polls, shapes
from agentdesk.api.authentication import ApiRequest, actor_by_now
from agentdesk.api.long_polls import PROGRESS
from agentdesk.api.responses import as_json
from agentdesk.runtime import privacy
from traces import masking, payloads, steps
from traces.masks import Mask
from traces.models import Run, Step
from traces.refusals import Refusal
from traces.vocabulary import RunStatus, StepKind

HEADER = "Last-Event-ID"
MEDIA_TYPE = "text/event-stream"
OPENAPI = {
    "parameters": [{"in": "header", "name": HEADER, "schema": {"type": "string"}}],
    "responses": {200: {"content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}},
}
_HEADERS = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
_STEPS_AT_ONCE = 50
_KEEP_ALIVE_S = 10
_ID = re.compile(r"(run_\w+)\.([0-9]{1,9})\.([0-9]{1,9})\.([0-9a-f]*)\.([0-9a-f]*)")


@dataclass
class _Reader:
    """What a reader has been sent. Each method yields events, and moves the reader past them."""

    run: str
    position: int = 0  # It has the steps up to this one.
    characters: int = 0  # It has this much text of the next turn, which has this checksum.
    text: str = ""
    standing: str = ""  # This is the checksum of the last status that it had.

    def catch_up(self, run: Run, lifted: Mask | None) -> Iterator[str]:
        """Steps that were added after `run` was loaded are left for the next look.

        Where a mask was `lifted` for the run's caller, it still covers all but the conversation.
        """
        new = run.steps.filter(position__gt=self.position, position__lte=run.step_count)
        found = list(new.select_related("call").order_by("position")[:_STEPS_AT_ONCE])
        for step in found:
            if lifted:
                step.body = lifted.record(step.body) | _conversation_in(step)
            yield from self._step(step)
        if len(found) < _STEPS_AT_ONCE or self.position == run.step_count:
            self.position = run.step_count
            if not run.draft:
                yield from self._text("")
            yield from self._status(run)
            yield from self._text(run.draft)

    def has_all_of(self, run: Run) -> bool:
        return self.position == run.step_count and self.standing == _status_checksum(run)

    def _step(self, step: Step) -> Iterator[str]:
        if step.kind == StepKind.TURN:
            turn = step.holding(steps.ModelTurn)
            yield from self._text("" if turn.given else turn.text)
        elif step.kind in (StepKind.ERROR, StepKind.MESSAGE):
            yield from self._text("")  # Neither is recorded while a turn is still being written.
        self.position = step.position
        if step.kind == StepKind.TURN:
            self.characters, self.text = 0, ""
        yield self._event("step", shapes.Step.of(step))

    def _text(self, whole: str) -> Iterator[str]:
        """Bring the reader's text of the next turn to `whole`, taking back any that is wrong."""
        if self.characters and _checksum(whole[: self.characters]) != self.text:
            self.characters, self.text = 0, ""
            yield self._event("text", {"text": "", "reset": True})
        if piece := whole[self.characters :]:
            self.characters, self.text = len(whole), _checksum(whole)
            yield self._event("text", {"text": piece})

    def _status(self, run: Run) -> Iterator[str]:
        if self.standing != (now := _status_checksum(run)):
            self.standing = now
            yield self._event("status", shapes.Run.of(run))

    def _event(self, name: str, data: object) -> str:
        return f"id: {'.'.join(map(str, astuple(self)))}\nevent: {name}\ndata: {as_json(data)}\n\n"


def stream(request: ApiRequest, run: Run) -> HttpResponseBase:
    reader = _reader_at(run, request.headers.get(HEADER, ""))
    if run.ended_at and reader.has_all_of(run):
        return HttpResponse(status=204)  # This tells an EventSource to stop reconnecting.
    chunks = _chunks(request, reader, privacy.is_caller(request.auth, run))
    return StreamingHttpResponse(chunks, content_type=MEDIA_TYPE, headers=_HEADERS)


def _chunks(request: HttpRequest, reader: _Reader, is_caller: bool) -> Iterator[str]:
    """The handler does the waiting between two chunks, so no thread is held meanwhile."""
    runs = Run.objects.select_related("answer", "started_by").annotate(progress=PROGRESS)
    is_over = False
    while not is_over:
        lifted = masking.current() if is_caller else None
        with masking.lifted() if lifted else nullcontext():
            try:
                run = runs.find(reader.run, actor_by_now(request))
            except Refusal:
                return  # The reader is told why when it reconnects.
            chunk = "".join(reader.catch_up(run, lifted)) or ": still here\n\n"
        if reader.has_all_of(run):
            is_over = bool(run.ended_at) or long_polls.closed.is_set()
            if not is_over:
                seen = vars(run)["progress"]
                request.META[long_polls.WAIT] = (Run, run.id, seen, _KEEP_ALIVE_S, PROGRESS)
        yield chunk


def _conversation_in(step: Step) -> payloads.JsonObject:
    """What a front end shows its end user: what was said, and a call that they may confirm."""
    match step.content:
        case steps.Message(text=text) | steps.ModelTurn(text=text):
            return {"text": text}
        case steps.Notice(text=text, queued=True):
            return {"text": text}
        case steps.Asking(user_may_confirm=True) as asked:
            return {"arguments": asked.arguments, "preview": asked.preview}
    return {}


def _reader_at(run: Run, last_id: str) -> _Reader:
    if not last_id:
        return _Reader(run.id)
    if not (parts := _ID.fullmatch(last_id)) or parts[1] != run.id:
        raise Refusal(f"The {HEADER} is not the id of one of this run's events.")
    return _Reader(run.id, int(parts[2]), int(parts[3]), parts[4], parts[5])


def _status_checksum(run: Run) -> str:
    """A run may move on and come to rest again between two looks, which is news too."""
    rest = run.step_count if run.ended_at else run.call_count * (run.status == RunStatus.WAITING)
    return _checksum(f"{run.status} {run.paused_for} {rest}")


def _checksum(text: str) -> str:
    return hashlib.sha256(payloads.dumps(text).encode()).hexdigest()[:12]
