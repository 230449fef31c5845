"""The gate for LangGraph. A call that waits for people interrupts the graph."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from agentdesk.client import Desk, Pending, Refused, pauses
from agentdesk.client.caller import Proposal, as_failure, as_result
from agentdesk.client.protocol import Json, Steps


class Gate(AgentMiddleware[Any, Any, Any]):
    """Middleware for `create_agent`. A `ToolNode` takes its two methods under the same names."""

    def __init__(self, desk: Desk) -> None:
        self._caller = desk.caller

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        call = self._caller.connection.drive(self._take(request))
        if isinstance(call, ToolMessage):
            return call
        approved = _approved(request, call)
        result = self._caller.run(call, lambda: handler(approved), _of_result, _of_error)
        return _noted(result, request, call["note"])

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        call = await self._caller.connection.drive_async(self._take(request))
        if isinstance(call, ToolMessage):
            return call
        approved = _approved(request, call)
        work = self._caller.run_async(call, lambda: handler(approved), _of_result, _of_error)
        return _noted(await work, request, call["note"])

    def _take(self, request: ToolCallRequest) -> Steps[Json]:
        """Return the claimed call, or the message that answers a call which will not run now."""
        call = yield from pauses.find(self._caller, *_proposed(request))
        while True:
            try:
                call = yield from pauses.take(self._caller, call)
                break
            except Refused as refusal:
                return _answer(request, pauses.explain(refusal), "error")
            except Pending as pending:
                # This returns if the graph was resumed with a value, which is no decision.
                interrupt(pending.call)
        if call["status"] == "succeeded":
            return _noted(_answer(request, call["result"], "success"), request, call["note"])
        return call


def _proposed(request: ToolCallRequest) -> tuple[Proposal, Json]:
    """The proposal, and the place in the thread at which the model made it."""
    state, made, config = request.state, request.tool_call, request.runtime.config
    if not isinstance(state, list):
        state = (state if isinstance(state, dict) else vars(state)).get("messages", [])
    turns = [each for each in state if isinstance(each, AIMessage)]
    turn = turns[-1] if turns else AIMessage("")
    position = _position(request, turn)
    contents = [(each["name"], each["args"]) for each in turn.tool_calls[: position + 1]]
    declared = convert_to_openai_function(request.tool) if request.tool else {}
    thread = config.get("configurable", {}).get("thread_id")
    proposal = Proposal(
        made["name"],
        made["args"],
        declared.get("description"),
        declared.get("parameters"),
        copy=contents[:-1].count(contents[-1]) if contents else 0,
        session=None if thread is None else str(thread),
        messages=state,
    )
    # Where the state gives the turn no id, only the graph's step tells it from the others.
    when = turn.id or [len(turns), config.get("metadata", {}).get("langgraph_step")]
    return proposal, [when, made["id"], position]


def _position(request: ToolCallRequest, turn: AIMessage) -> int:
    """Which of the turn's calls this is. Some providers give them all one id, or none."""
    made = request.tool_call
    same_id = [n for n, each in enumerate(turn.tool_calls) if each["id"] == made["id"]]
    if len(same_id) < 2:
        return same_id[0] if same_id else 0
    # A call that was sent as a task of its own is a copy, but the tasks are numbered in order.
    match request.runtime.config.get("metadata", {}).get("langgraph_path"):
        case [_, int(number), *_]:
            return number
    return next((n for n in same_id if turn.tool_calls[n] is made), same_id[0])


def _approved(request: ToolCallRequest, call: Json) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": call["arguments"]})


def _answer(request: ToolCallRequest, content: Json, status: str) -> ToolMessage:
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    made = request.tool_call
    return ToolMessage(text, name=made["name"], tool_call_id=made["id"], status=status)


def _of_result(result: Any) -> Json:
    if not isinstance(result, ToolMessage):
        return as_result(result)
    return {"error": str(result.text)} if result.status == "error" else as_result(result.content)


def _of_error(error: BaseException) -> Json:
    if isinstance(error, ParentCommand):  # The tool has finished, and hands over to another graph.
        return as_result(error.args[0])
    return pauses.PAUSED if isinstance(error, GraphInterrupt) else as_failure(error)


def _noted(result: Any, request: ToolCallRequest, note: str | None) -> Any:
    """Add the note to this call's message, which a command may hold among its updates."""
    match result:
        case ToolMessage(content=content) if (
            note and result.tool_call_id == request.tool_call["id"]
        ):
            block = {"type": "text", "text": note}
            content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, block]
            return result.model_copy(update={"content": content})
        case Command():
            return replace(result, update=_noted(result.update, request, note))
        case dict() if note:
            return {key: _noted(value, request, note) for key, value in result.items()}
        case list() if note:
            return [_noted(each, request, note) for each in result]
    return result
