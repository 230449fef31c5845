"""The caller's half of a call: it submits within a session, and reports how the work ended."""

import hashlib
import json
import logging
import math
import threading
import uuid
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from agentdesk.client import edits, endings, protocol
from agentdesk.client.protocol import Ask, Connection, DeskError, Json, Steps, Unreachable
from agentdesk.client.signatures import reportable, spoken

logger = logging.getLogger(__name__)
_MAX_DESCRIPTION = 10_000
_MAX_PARAMETERS = 100_000


@dataclass(eq=False)
class Session:
    id: str | None = None
    user: str | None = None
    context: Json = None
    messages: Sequence[Json] = ()
    run: str | None = None
    beginning: bool = False
    notes: deque[str] = field(default_factory=lambda: deque(maxlen=100))
    copies: Counter[str] = field(default_factory=Counter)  # These were sent without waiting.
    handles: dict[str, str] = field(default_factory=dict)  # A framework's calls have these ids.


@dataclass(frozen=True)
class Proposal:
    """A call as its caller means it. `session` and `messages` stand in for the open session's."""

    tool: str
    arguments: Json
    description: str | None = None
    parameters: Json = None
    defaults: Collection[str] = ()
    copy: int = 0
    session: str | None = None
    messages: Sequence[Json] = ()

    def body(self) -> Json:
        more: Json = {"defaults": sorted(self.defaults), "copy": self.copy}
        more["description"] = (self.description or "")[:_MAX_DESCRIPTION]
        with suppress(TypeError, ValueError):  # The call goes without a schema that is not JSON.
            if len(json.dumps(self.parameters, allow_nan=False)) <= _MAX_PARAMETERS:
                more["parameters"] = self.parameters
        given = {name: value for name, value in more.items() if value}
        return {"tool": self.tool, "arguments": self.arguments} | given


def as_result(result: Any) -> Json:
    return {"result": reportable(result)}


def as_failure(error: BaseException) -> Json:
    return protocol.outcome_of(error, endings.explain(error))


class Caller:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._session: ContextVar[Session | None] = ContextVar("session", default=None)
        self._open: list[Session] = []
        self._outside = Session()  # This holds the notes of calls made outside any session.

    @contextmanager
    def within(self, session: Session) -> Iterator[None]:
        reset = self._session.set(session)
        self._open.append(session)
        try:
            yield
        finally:
            self._session.reset(reset)
            self._open.remove(session)

    @property
    def session(self) -> Session:
        """Outside any session, each call has one of its own."""
        return self._session.get() or Session()

    @property
    def notes(self) -> deque[str]:
        return (self._session.get() or self._outside).notes

    def submit(self, proposal: Proposal, key: str | None = None) -> Steps[Json]:
        """A `key` that was sent before gets the answer that it got then."""
        if self._session.get() is None and self._open and not proposal.session:
            outside = "%s is outside the open session. A thread needs copy_context()."
            logger.warning(outside, proposal.tool)
        session = self.session
        while session.beginning:  # A parallel call is creating the session's run.
            yield 0.02
        session.beginning = session.run is None and not session.id
        body = proposal.body() | names(session.id or proposal.session, session.user)
        body |= {"run": session.run, "context": session.context}
        body["messages"] = spoken(proposal.messages or session.messages)
        ask = Ask("POST", "/calls", body, headers=protocol.trace_headers())
        try:
            call = yield from self.connection.ask(replace(ask, key=key or ask.key))
            session.run = None if session.id else call["run"]
        finally:
            session.beginning = False
        return call

    def submit_and_claim(self, proposal: Proposal, wait_s: float | None) -> Steps[Json]:
        call = yield from self.submit(proposal)
        return (yield from self.connection.claim(call, wait_s, lasting=bool(self.session.id)))

    def submit_for_later(self, proposal: Proposal) -> Steps[Json]:
        """Nobody waits on such a call, so only its number keeps a twin from joining it."""
        copies, alike = self.session.copies, likeness(proposal.tool, proposal.arguments)
        copies[alike] += 1
        # An approval lasts as long as its request only in a session with a name.
        name = None if self.session.id else uuid.uuid4().hex
        try:
            call = yield from self.submit(replace(proposal, copy=copies[alike] - 1, session=name))
        except Unreachable:  # The call may have arrived, so another try should join it.
            copies[alike] -= 1
            raise
        yield from self.connection.require_own(call)
        return call

    def run(
        self,
        call: Json,
        work: Callable[[], Any],
        of_result: Callable[[Any], Json] = as_result,
        of_error: Callable[[BaseException], Json] = as_failure,
    ) -> Any:
        """Do the work of a claimed call, and report it unless `of_result` gives no outcome."""
        try:
            result = work()
        except BaseException as error:
            self.connection.drive(self._report(call, of_error(error), error))
            raise
        if outcome := of_result(result):
            self.connection.drive(self._report(call, outcome))
        return result

    async def run_async(
        self,
        call: Json,
        work: Callable[[], Awaitable[Any]],
        of_result: Callable[[Any], Json] = as_result,
        of_error: Callable[[BaseException], Json] = as_failure,
    ) -> Any:
        try:
            result = await work()
        except Exception as error:
            await self.connection.drive_async(self._report(call, of_error(error), error))
            raise
        except BaseException as error:  # A task that is being cancelled may not await again.
            self.connection.drive(self._report(call, of_error(error), error))
            raise
        await self.connection.drive_async(self._report(call, of_result(result)))
        return result

    def _report(self, call: Json, outcome: Json, error: BaseException | None = None) -> Steps[None]:
        """If the desk is away, the program goes on, and a thread reports the outcome later."""
        # Whoever interrupts a program must not have to wait for a desk that is away.
        is_patient = error is None or isinstance(error, Exception)
        first = self.connection if is_patient else replace(self.connection, patience_s=0)
        if error is not None and call["note"]:
            edits.in_error(error, call["note"], self.notes)
        try:
            yield from first.report(call["id"], outcome)
        except Unreachable:
            logger.warning("%s ran, and will be reported once the desk is back.", call["id"])
            later = replace(self.connection, patience_s=math.inf)
            steps = later.report(call["id"], outcome)
            threading.Thread(target=later.drive, args=[steps], daemon=True).start()
        except DeskError as failure:
            logger.warning("%s ran, but its outcome could not be reported: %s", call["id"], failure)


def names(session: str | None, user: str | None) -> dict[str, str]:
    return {key: str(name) for key, name in {"session": session, "user": user}.items() if name}


def likeness(*parts: Json) -> str:
    """A digest that is the same for equal JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
