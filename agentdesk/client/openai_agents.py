"""The gate for the OpenAI Agents SDK. A call that waits for people is one that needs approval.

The call's id on the desk is kept in its item's `provider_data`, which the SDK saves with a paused
run and does not send to the model.
"""

import copy
import inspect
import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import agents
from agents import Agent, AgentHooks, FunctionTool, RunContextWrapper, Tool
from agents import tool as tools
from agents.items import ModelResponse
from agents.mcp import MCPToolCustomDataContext
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from agentdesk.client import Desk, Pending, Refused, edits, pauses
from agentdesk.client.caller import Caller, Proposal, as_result, likeness
from agentdesk.client.protocol import Json, Steps
from agentdesk.client.signatures import reportable

# These run in this process, but give the gate no way to run other arguments.
_UNGATEABLE = (
    agents.ApplyPatchTool,
    agents.ComputerTool,
    agents.CustomTool,
    agents.LocalShellTool,
    agents.ShellTool,
)
_OUTPUTS = (agents.ToolOutputText, agents.ToolOutputImage, agents.ToolOutputFileContent)
_MARK = "agentdesk"
# For each run, this holds the items that its model was last sent, and then those of its answer.
_turns: WeakKeyDictionary[RunContextWrapper[Any], list[Any]] = WeakKeyDictionary()
_is_mcp_error = ContextVar("is_mcp_error", default=False)  # Each call runs in a task of its own.


@dataclass
class GatedAgent(Agent[Any]):
    """An `Agent` whose function tools, its MCP servers' included, are all behind the gate."""

    desk: Desk = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if not isinstance(self.hooks, _Listener):
            self.hooks = _Listener(self.hooks or AgentHooks())

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        for server in self.mcp_servers:
            if not isinstance(server.custom_data_extractor, _McpWatch):
                server.custom_data_extractor = _McpWatch(server.custom_data_extractor)
        return [self._gated(tool) for tool in await super().get_all_tools(run_context)]

    async def restore(self, saved: str, **options: Any) -> agents.RunState[Any, Any]:
        """Like `RunState.from_string`, but each call that people have decided may go on."""
        state = await agents.RunState.from_string(self, saved, **options)
        caller, marks = self.desk.caller, dict(_saved_marks(saved))
        for item in state.get_interruptions():
            if not (mark := marks.get(name := _name(item))):
                continue
            _handles(caller)[name] = mark["call"]
            call = await caller.connection.drive_async(caller.connection.call(mark["call"]))
            if call["status"] != "pending" and not mark["awaits_program"]:
                state.approve(item)  # The gate has yet to claim it, or to give its refusal.
        return state

    def _gated(self, tool: Tool) -> Tool:
        if isinstance(tool, _UNGATEABLE):
            kind = type(tool).__name__
            raise agents.UserError(f"A {kind} cannot be gated. Offer it as a function tool.")
        if not isinstance(tool, FunctionTool):
            return tool
        origin = tools.get_function_tool_origin(tool)
        if origin and origin.type == agents.ToolOriginType.AGENT_AS_TOOL:
            return tool  # As with a handoff, it is the other agent's tools that act.
        gate, gated = _Gate(self.desk.caller, tool), copy.copy(tool)
        gated.needs_approval, gated.on_invoke_tool = gate.needs_approval, gate
        return gated


class _Listener(AgentHooks[Any]):
    """Notes each turn for the gate, and passes every event on to the program's own hooks."""

    def __init__(self, own: AgentHooks[Any]) -> None:
        self._own = own
        for name in dir(AgentHooks):
            if name.startswith("on_") and name not in vars(_Listener):
                setattr(self, name, getattr(own, name))

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[Any],
    ) -> None:
        _turns[context] = list(input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        _turns.setdefault(context, []).extend(response.output)
        # Unless the arguments are an object, the SDK pauses without asking the gate, and for good.
        for made in _calls(response.output):
            if made.arguments.strip() and _parsed(made.arguments) is not None:
                continue
            for tool in await agent.get_all_tools(context):
                gate = getattr(tool, "on_invoke_tool", None)
                is_its = isinstance(gate, _Gate) and gate.tool.name == made.name
                if gate and is_its and not await gate.holds(context, made):
                    context.approve_tool(agents.ToolApprovalItem(agent, made))
        await self._own.on_llm_end(context, agent, response)


@dataclass(frozen=True)
class _McpWatch:
    """The SDK gives an MCP tool's error as a plain result, and tells only this callback of it."""

    own: Any

    def __call__(self, context: MCPToolCustomDataContext) -> Any:
        _is_mcp_error.set(bool(context.is_error))
        return self.own(context) if self.own else None


@dataclass(frozen=True)
class _Gate:
    caller: Caller
    tool: FunctionTool

    async def needs_approval(self, context: RunContextWrapper[Any], _: Json, call_id: str) -> bool:
        made = next((each for each in _calls(_items(context)) if each.call_id == call_id), None)
        return made is not None and await self.holds(context, made)

    async def holds(self, context: RunContextWrapper[Any], made: ResponseFunctionToolCall) -> bool:
        """Submit the call, and say whether the run has to pause for it."""
        if (arguments := _parsed(made.arguments)) is None:
            return False
        proposal = Proposal(
            self.tool.qualified_name,
            arguments,
            self.tool.description,
            self.tool.params_json_schema,
            messages=_items(context),
        )
        handles = _handles(self.caller)
        call = await self.caller.connection.drive_async(self.caller.submit_for_later(proposal))
        handles[_name(made)] = call["id"]
        own: Any = self.tool.needs_approval
        own = own(context, arguments, made.call_id) if callable(own) else own
        is_own = bool(await own if inspect.isawaitable(own) else own)
        mark = {_MARK: {"call": call["id"], "awaits_program": is_own}}
        made.provider_data = (getattr(made, "provider_data", None) or {}) | mark  # type: ignore[attr-defined]
        return is_own or call["status"] == "pending"

    async def __call__(self, context: ToolContext[Any], text: str) -> Any:
        if _parsed(text) is None:
            return _failed("The arguments are not a JSON object, so the call did not run.")
        if not (handle := _handles(self.caller).get(_name(context.tool_call))):
            raise agents.UserError("Resume a GatedAgent from the state that its `restore` gives.")
        try:
            call = await self.caller.connection.drive_async(self._take(handle))
        except Refused as refusal:
            return _failed(pauses.explain(refusal))
        if call["status"] == "succeeded":
            return self._noted(call["result"], call["note"])
        # The tool would turn its exception into text, which the desk would take for a result.
        raising = tools.set_function_tool_failure_error_function(copy.copy(self.tool), None)
        context.tool_arguments = approved = json.dumps(call["arguments"])
        try:
            work = partial(raising.on_invoke_tool, context, approved)
            result = await self.caller.run_async(call, work, _of_result)
        except Exception as error:
            result = await tools.maybe_invoke_function_tool_failure_error_function(
                function_tool=self.tool, context=context, error=error
            )
            if result is None:
                raise
            _failed(result)
        return self._noted(result, call["note"])

    def _take(self, handle: str) -> Steps[Json]:
        """The SDK cannot pause a tool that it has begun, so a call that may not run yet waits."""
        call = yield from self.caller.connection.call(handle)
        try:
            return (yield from pauses.take(self.caller, call))
        except Pending:
            return (yield from self.caller.connection.claim(call, None, lasting=True))

    def _noted(self, result: Any, note: str | None) -> Any:
        if not note:
            return result
        if self.tool.output_json_schema:  # The schema leaves the note no room.
            edits.leave(note, self.caller.notes)
            return result
        parts = result if isinstance(result, list) else [result]
        if parts and all(map(_is_output, parts)):
            return [*parts, agents.ToolOutputText(text=note)]
        return f"{result}\n\n{note}"


def _of_result(result: Any) -> Json:
    return {"error": json.dumps(reportable(result))} if _is_mcp_error.get() else as_result(result)


def _is_output(part: Any) -> bool:
    """The SDK sends such a part as it is, and anything else as its `str`."""
    is_tagged = isinstance(part, dict) and part.get("type") in ("text", "image", "file")
    return is_tagged or isinstance(part, _OUTPUTS)


def _handles(caller: Caller) -> dict[str, str]:
    if not caller.session.id:
        raise agents.UserError("Run and restore a GatedAgent inside `with desk.session(id=…)`.")
    return caller.session.handles


def _name(made: Any) -> str:
    """Some providers repeat their ids, so an id alone does not name a call."""
    return likeness(made.call_id, made.name, made.arguments)


def _saved_marks(saved: str) -> list[tuple[str, Json]]:
    """Only the model's responses keep the marks for good. A nested agent's state has its own."""
    items: list[Json] = []

    def gather(part: dict[str, Json]) -> Json:
        if "current_agent" in part:
            items.extend(each for turn in part["model_responses"] for each in turn["output"])
        return part

    json.loads(saved, object_hook=gather)
    marks = ((item, (item.get("provider_data") or {}).get(_MARK)) for item in items)
    return [(_name(SimpleNamespace(**item)), mark) for item, mark in marks if mark]


def _items(context: RunContextWrapper[Any]) -> list[Any]:
    return _turns.get(context) or context.turn_input


def _calls(items: list[Any]) -> list[ResponseFunctionToolCall]:
    """Earlier turns are dictionaries by now, so these are the calls of the last one."""
    return [item for item in items if isinstance(item, ResponseFunctionToolCall)]


def _parsed(text: str) -> Json:
    try:
        json.dumps(arguments := json.loads(text.strip() or "{}"), allow_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _failed(message: str) -> str:
    """The SDK knows a failed call only by the error on its span."""
    if span := agents.get_current_span():
        span.set_error({"message": "The call was refused, or failed.", "data": None})
    return message
