"""`Desk`, which puts a program's own functions behind the gate."""

import inspect
import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, TypeVar, overload

from agentdesk.client import edits, endings, protocol
from agentdesk.client.protocol import Ask, Connection, DeskError, Json, Refused, Steps, Unreachable
from agentdesk.client.signatures import Invocation, reportable, spoken

logger = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(eq=False)
class _Session:
    context: Json = None
    messages: Sequence[Json] = ()
    names: dict[str, str] = field(default_factory=dict)  # It may name itself and its user.
    run: str | None = None
    beginning: bool = False
    notes: deque[str] = field(default_factory=lambda: deque(maxlen=100))


class Desk:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        """`patience_s` is how long the desk may be away before `Unreachable` is raised."""
        self._connection = connect(url, token, patience_s)
        self._session: ContextVar[_Session | None] = ContextVar("session", default=None)
        self._open: list[_Session] = []
        self._outside = _Session()  # This holds the notes of calls made outside any session.

    @overload
    def gated(self, function: Function, /) -> Function: ...
    @overload
    def gated(
        self,
        /,
        *,
        name: str | None = None,
        skip: Collection[str] = (),
        wait_s: float | None = None,
        on_refusal: Callable[[Refused], Any] | None = None,
        on_edit: edits.OnEdit | None = None,
    ) -> Callable[[Function], Function]: ...
    def gated(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        skip: Collection[str] = (),
        wait_s: float | None = None,
        on_refusal: Callable[[Refused], Any] | None = None,
        on_edit: edits.OnEdit | None = None,
    ) -> Any:
        """Run the function only once the desk lets it, with the arguments that were approved."""
        if function is None:
            handlers: Json = {"on_refusal": on_refusal, "on_edit": on_edit}
            return partial(self.gated, name=name, skip=skip, wait_s=wait_s, **handlers)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator cannot be gated: its work comes after it has returned.")
        claim = partial(self._claim, name or function.__name__, wait_s)
        connection = self._connection

        def refused(refusal: Refused) -> Any:
            if on_refusal is None:
                raise refusal
            return on_refusal(refusal)

        @wraps(function)
        def gated(*args: Any, **kwargs: Any) -> Any:
            invocation = Invocation(function, args, kwargs, skip)
            try:
                call = connection.drive(claim(invocation))
            except Refused as refusal:
                return refused(refusal)
            try:
                result = invocation.run(call["arguments"])
            except BaseException as error:
                connection.drive(self._report_error(call, error))
                raise
            if inspect.isawaitable(result):  # The function was a plain wrapper around an async one.
                return finish(call, lambda: result)
            connection.drive(self._report(call, {"result": reportable(result)}))
            return noted(call, result)

        async def finish(call: Json, begin: Callable[[], Any]) -> Any:
            try:
                result = await begin()
            except Exception as error:
                await connection.drive_async(self._report_error(call, error))
                raise
            except BaseException as error:  # A task that is being cancelled may not await again.
                connection.drive(self._report_error(call, error))
                raise
            await connection.drive_async(self._report(call, {"result": reportable(result)}))
            return noted(call, result)

        def noted(call: Json, result: Any) -> Any:
            if not (note := call["note"]):
                return result
            return on_edit(result, note) if on_edit else edits.in_result(result, note, self._notes)

        @wraps(function)
        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            invocation = Invocation(function, args, kwargs, skip)
            try:
                call = await connection.drive_async(claim(invocation))
            except Refused as refusal:
                return refused(refusal)
            return await finish(call, lambda: invocation.run(call["arguments"]))

        return gated_async if inspect.iscoroutinefunction(function) else gated

    @contextmanager
    def session(
        self,
        *,
        id: str | None = None,
        user: str | None = None,
        context: Json = None,
        messages: Sequence[Json] = (),
    ) -> Iterator[None]:
        """Gated calls in the block share one run, and each reads `messages` afresh.

        With an `id`, the desk chooses the run: that of the current trace, or else the session's.
        """
        reset = self._session.set(session := _Session(context, messages, _names(id, user)))
        self._open.append(session)
        try:
            yield
        finally:
            self._session.reset(reset)
            self._open.remove(session)

    def notes(self) -> list[str]:
        """Take the session's notes of edits that no result could carry, to give to the model."""
        return [self._notes.popleft() for _ in range(len(self._notes))]

    @property
    def _notes(self) -> deque[str]:
        return (self._session.get() or self._outside).notes

    def start(
        self,
        agent: str,
        input: str,
        context: Json = None,
        *,
        session: str | None = None,
        user: str | None = None,
    ) -> Json:
        """Start a run of one of the desk's own agents."""
        body = {"agent": agent, "input": input, "context": context}
        return self._connection.post("/runs", body | _names(session, user))

    def follow(self, run_id: str) -> Iterator[Json]:
        """Yield each step of the run as it comes, until the run has ended."""
        get = self._connection.get
        page, seen, run = {"limit": 200}, set[str](), get(f"/runs/{run_id}")
        while True:
            steps = get(f"/runs/{run_id}/steps", **page)
            yield from (step for step in steps["items"] if step["id"] not in seen)
            seen = {step["id"] for step in steps["items"]}
            if steps["next"]:
                page = page | {"cursor": steps["next"]}
            elif run["ended_at"]:
                return
            else:
                run = get(f"/runs/{run_id}", wait=1)

    def wait(self, run_id: str) -> Json:
        """Return the run once it has ended."""
        run = self._connection.get(path := f"/runs/{run_id}")
        while not run["ended_at"]:
            run = self._connection.get(path, wait=protocol.WAIT_S, status=run["status"])
        return run

    def _claim(self, tool: str, wait_s: float | None, invocation: Invocation) -> Steps[Json]:
        if self._session.get() is None and self._open:
            logger.warning("%s is outside the open session. A thread needs copy_context().", tool)
        session = self._session.get() or _Session()
        while session.beginning:  # A parallel call is creating the session's run.
            yield 0.02
        session.beginning = session.run is None
        body: Json = {"tool": tool, "arguments": invocation.arguments, "run": session.run}
        body |= {"defaults": sorted(invocation.defaults)} if invocation.defaults else {}
        body |= {"context": session.context, "messages": spoken(session.messages)} | session.names
        try:
            submission = Ask("POST", "/calls", body, headers=protocol.trace_headers())
            call = yield from self._connection.ask(submission)
            session.run = None if "session" in session.names else call["run"]
        finally:
            session.beginning = False
        return (yield from self._connection.claim(call, wait_s))

    def _report_error(self, call: Json, error: BaseException) -> Steps[None]:
        outcome = protocol.outcome_of(error, endings.explain(error))
        if call["note"]:
            edits.in_error(error, call["note"], self._notes)
        # Whoever interrupts a program must not have to wait for a desk that is away.
        return self._report(call, outcome, patient=isinstance(error, Exception))

    def _report(self, call: Json, outcome: Json, *, patient: bool = True) -> Steps[None]:
        """If the desk is away, the program goes on, and a thread reports the outcome later."""
        first = self._connection if patient else replace(self._connection, patience_s=0)
        try:
            yield from first.report(call["id"], outcome)
        except Unreachable:
            logger.warning("%s ran, and will be reported once the desk is back.", call["id"])
            later = replace(self._connection, patience_s=math.inf)
            steps = later.report(call["id"], outcome)
            threading.Thread(target=later.drive, args=[steps], daemon=True).start()
        except DeskError as failure:
            logger.warning("%s ran, but its outcome could not be reported: %s", call["id"], failure)


def _names(session: str | None, user: str | None) -> dict[str, str]:
    return {key: str(name) for key, name in {"session": session, "user": user}.items() if name}


def connect(url: str | None, token: str | None, patience_s: float) -> Connection:
    url = url or os.environ.get("AGENTDESK_URL") or "http://127.0.0.1:8000"
    if not (token := token or os.environ.get("AGENTDESK_TOKEN")):
        raise DeskError("Give a token, or set AGENTDESK_TOKEN.")
    return Connection(url.rstrip("/"), token.strip(), patience_s)
