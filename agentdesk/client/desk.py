"""`Desk`, which is all that a program needs to gate its functions and to follow runs."""

from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from agentdesk.client import edits, protocol
from agentdesk.client.caller import Caller, Session, names
from agentdesk.client.functions import Gated
from agentdesk.client.protocol import Event, Json, Refused, Result

Function = TypeVar("Function", bound=Callable[..., Any])
Given = ParamSpec("Given")


class Desk:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        """`patience_s` is how long the desk may be away before `Unreachable` is raised."""
        self._connection = protocol.connect(url, token, patience_s)
        self.caller = Caller(self._connection)  # It is for the frameworks' gates, not for programs.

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
        return Gated(self.caller, function, name, skip, wait_s, on_refusal, on_edit).wrapper()

    @overload
    def submit(
        self,
        function: Callable[Given, Coroutine[Any, Any, Any]],
        /,
        *args: Given.args,
        **kwargs: Given.kwargs,
    ) -> Coroutine[Any, Any, str]: ...
    @overload
    def submit(
        self, function: Callable[Given, Any], /, *args: Given.args, **kwargs: Given.kwargs
    ) -> str: ...
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Ask for a call without waiting. The handle that is returned is the call's id."""
        return Gated.of(self.caller, function).submit(args, kwargs)

    def resume(self, handle: str, function: Callable[..., Result], /, **skipped: Any) -> Result:
        """Run a submitted call, in any process. It raises `Pending` if that may not run yet."""
        result: Result = Gated.of(self.caller, function).resume(handle, skipped)
        return result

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

        With an `id`, a wait outlives its process, and the desk chooses the run: that of the
        current trace, or else the session's.
        """
        with self.caller.within(Session(str(id) if id else None, user, context, messages)):
            yield

    def notes(self) -> list[str]:
        """Take the session's notes of edits that no result could carry, to give to the model."""
        notes = self.caller.notes
        return [notes.popleft() for _ in range(len(notes))]

    def start(
        self,
        agent: str,
        input: str,
        context: Json = None,
        *,
        session: str | None = None,
        user: str | None = None,
        messages: Sequence[Json] = (),
    ) -> Json:
        """Start a run of one of the desk's own agents. `messages` is the history before `input`."""
        body = {"agent": agent, "input": input, "context": context}
        body |= {"messages": list(messages)} if messages else {}
        return self._connection.post("/runs", body | names(session, user))

    def send(self, run_id: str, input: str, *, interrupt: bool = False) -> Json:
        """Write to a run, and return it. `interrupt` cancels the calls that it is waiting on."""
        body = {"input": input, "interrupt": interrupt}
        return self._connection.post(f"/runs/{run_id}/messages", body)

    def events(self, run_id: str, *, after: str = "") -> Iterator[Event]:
        """Yield the run's text, steps and statuses as they come, until the run has ended.

        `after` is the id of the last event that the program has seen.
        """
        with closing(self._connection.stream(f"/runs/{run_id}/events", after)) as stream:
            for event in stream:
                yield event
                if event.kind == "status" and event.data["ended_at"]:
                    return

    def follow(self, run_id: str) -> Iterator[Json]:
        """Yield each step of the run as it comes, until the run has ended."""
        return (event.data for event in self.events(run_id) if event.kind == "step")

    def wait(self, run_id: str) -> Json:
        """Return the run once it has ended."""
        run = self._connection.get(path := f"/runs/{run_id}")
        while not run["ended_at"]:
            run = self._connection.get(path, wait=protocol.WAIT_S, status=run["status"])
        return run
