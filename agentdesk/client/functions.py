"""A program's own function behind the gate. It runs only with the arguments of a claim."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from types import MethodType
from typing import Any, Self

from agentdesk.client import edits
from agentdesk.client.caller import Caller, Proposal, as_result
from agentdesk.client.protocol import Json, Refused, Steps
from agentdesk.client.signatures import Invocation, docstring_of, schema_of

_MARK = "__agentdesk__"  # A wrapper keeps its `Gated` under this attribute.


@dataclass(frozen=True)
class Gated:
    """Where the function is async, each method gives something to await."""

    caller: Caller
    function: Callable[..., Any]
    name: str | None = None
    skip: Collection[str] = ()
    wait_s: float | None = None
    on_refusal: Callable[[Refused], Any] | None = None
    on_edit: edits.OnEdit | None = None

    def __post_init__(self) -> None:
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError("A generator cannot be gated: its work comes after it has returned.")

    @classmethod
    def of(cls, caller: Caller, function: Callable[..., Any]) -> Self:
        """A function that is gated already keeps its options, and is not gated twice."""
        gated: Self | None = getattr(function, _MARK, None)
        if gated is None:
            return cls(caller, function)
        if inspect.ismethod(function):
            gated = replace(gated, function=MethodType(gated.function, function.__self__))
        return replace(gated, caller=caller)

    def wrapper(self) -> Callable[..., Any]:
        def gated(*args: Any, **kwargs: Any) -> Any:
            invocation = Invocation(self.function, args, kwargs, self.skip)
            claim = self.caller.submit_and_claim(self._proposal(invocation), self.wait_s)
            return self._run(claim, invocation)

        async def gated_async(*args: Any, **kwargs: Any) -> Any:
            return await gated(*args, **kwargs)

        wrapper = wraps(self.function)(gated_async if self._is_async else gated)
        setattr(wrapper, _MARK, self)
        return wrapper

    def submit(self, args: Any, kwargs: Any) -> Any:
        proposal = self._proposal(Invocation(self.function, args, kwargs, self.skip))

        def steps() -> Steps[Json]:
            return (yield from self.caller.submit_for_later(proposal))["id"]

        connection = self.caller.connection
        return connection.drive_async(steps()) if self._is_async else connection.drive(steps())

    def resume(self, handle: str, skipped: dict[str, Any]) -> Any:
        if others := ", ".join(sorted(set(skipped) - set(self.skip))):
            raise TypeError(f"Only skipped parameters can be given again, not {others}.")

        def claim() -> Steps[Json]:
            call = yield from self.caller.connection.call(handle)
            if call["tool"] != self._tool:
                raise ValueError(f"{handle} is a call of {call['tool']}, not of {self._tool}.")
            return (yield from self.caller.connection.claim_now(call))

        return self._run(claim(), Invocation(self.function, (), skipped, self.skip, whole=False))

    @property
    def _tool(self) -> str:
        return self.name or self.function.__name__

    @property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @cached_property
    def _parameters(self) -> Json:
        """The hints are read at the first call, when the names in them have been defined."""
        return schema_of(self.function, self.skip)

    def _proposal(self, invocation: Invocation) -> Proposal:
        about = docstring_of(self.function), self._parameters
        return Proposal(self._tool, invocation.arguments, *about, invocation.defaults)

    def _run(self, claim: Steps[Json], invocation: Invocation) -> Any:
        if self._is_async:
            return self._run_async(claim, invocation)
        try:
            call = self.caller.connection.drive(claim)
        except Refused as refusal:
            return self._refused(refusal)
        result = self.caller.run(call, lambda: invocation.run(call["arguments"]), _unless_awaitable)
        if inspect.isawaitable(result):  # The function was a plain wrapper around an async one.
            return self._finish(call, lambda: result)
        return self._noted(call, result)

    async def _run_async(self, claim: Steps[Json], invocation: Invocation) -> Any:
        try:
            call = await self.caller.connection.drive_async(claim)
        except Refused as refusal:
            return self._refused(refusal)
        return await self._finish(call, lambda: invocation.run(call["arguments"]))

    async def _finish(self, call: Json, work: Callable[[], Any]) -> Any:
        return self._noted(call, await self.caller.run_async(call, work))

    def _refused(self, refusal: Refused) -> Any:
        if self.on_refusal is None:
            raise refusal
        return self.on_refusal(refusal)

    def _noted(self, call: Json, result: Any) -> Any:
        if not (note := call["note"]):
            return result
        if self.on_edit:
            return self.on_edit(result, note)
        return edits.in_result(result, note, self.caller.notes)


def _unless_awaitable(result: Any) -> Json:
    return None if inspect.isawaitable(result) else as_result(result)
