"""The gate for Pydantic AI. A call that waits for people ends the run as a deferred tool."""

import inspect
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from pydantic import ValidationError
from pydantic_ai import DeferredToolResults, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from agentdesk.client import Desk, Pending, Refused, edits, pauses
from agentdesk.client.caller import Proposal, as_failure, as_result, likeness
from agentdesk.client.protocol import Json
from agentdesk.client.signatures import reportable

# Under this key, a response's metadata says of each call that the gate deferred whether the
# program had approved it itself.
_DEFERRED = "agentdesk_deferred"


@dataclass
class Gate(AbstractCapability[Any]):
    """A capability for an agent whose `output_type` includes `DeferredToolRequests`."""

    desk: Desk

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self.desk)


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    """It stands inside every hook, so it sees the arguments that will run, and the true outcome."""

    desk: Desk

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        caller, turn = self.desk.caller, _last_turn(ctx.messages)
        proposal = _proposed(name, tool_args, ctx, tool)
        turn.metadata = turn.metadata or {}
        deferred = turn.metadata.setdefault(_DEFERRED, {})
        # To resume a call is not to give the approval that its tool may ask for itself.
        is_approved = deferred.get(ctx.tool_call_id, ctx.tool_call_approved)
        ctx = replace(ctx, tool_call_approved=is_approved)
        drive, place = caller.connection.drive_async, [str(turn.timestamp), ctx.tool_call_id]
        try:
            call = await drive(pauses.find(caller, proposal, place))
            call = await drive(pauses.take(caller, call))
        except Refused as refusal:
            raise ToolFailed(pauses.explain(refusal)) from None
        except Pending as pending:
            deferred[ctx.tool_call_id] = is_approved
            raise ApprovalRequired(pending.call) from None
        if call["status"] == "succeeded":
            return _noted(call["result"], call["note"])

        async def work() -> Any:
            is_same = likeness(call["arguments"]) == likeness(proposal.arguments)
            approved = tool_args if is_same else await _accepted(call["arguments"], ctx, tool)
            try:
                return await self.wrapped.call_tool(name, approved, ctx, tool)
            except (ApprovalRequired, CallDeferred):  # This pause is the program's to answer.
                deferred.pop(ctx.tool_call_id, None)
                raise

        return _noted(await caller.run_async(call, work, _of_result, _of_error), call["note"])


def deferred_results(messages: Sequence[ModelMessage]) -> DeferredToolResults:
    """What resumes a paused run. It lets each call ask the desk again, and approves nothing."""
    turn = _last_turn(messages)
    since = messages[messages.index(turn) + 1 :]
    answered = {getattr(part, "tool_call_id", None) for each in since for part in each.parts}
    deferred = (turn.metadata or {}).get(_DEFERRED, {})
    return DeferredToolResults(approvals={id: True for id in deferred if id not in answered})


def _proposed(
    name: str, args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> Proposal:
    calls = _last_turn(ctx.messages).tool_calls
    earlier = list(takewhile(lambda each: each.tool_call_id != ctx.tool_call_id, calls))
    made = calls[len(earlier)] if len(earlier) < len(calls) else ToolCallPart(name)
    content = (made.tool_name, made.args_as_dict())
    return Proposal(
        name,
        _shown(made, args, ctx, tool),
        tool.tool_def.description,
        tool.tool_def.parameters_json_schema,
        copy=sum((each.tool_name, each.args_as_dict()) == content for each in earlier),
        session=ctx.conversation_id,
        messages=list(_said(ctx.messages)),
    )


def _shown(
    made: ToolCallPart, args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> Json:
    """The model's own arguments, unless the program's hooks have changed them into `args`."""
    try:
        own, again = (reportable(_built(made.args_as_dict(), ctx, tool)) for _ in range(2))
    except ValidationError:  # A hook has repaired them.
        own, again = {}, {}
    shown = _steady(reportable(args), own, again)
    if shown == _steady(own, own, again):
        return made.args_as_dict()
    # The fields of a tool's only parameter are offered to the model as if they were parameters.
    offered = tool.tool_def.parameters_json_schema.get("properties", {})
    match list(shown.items()):
        case [(key, dict(fields))] if offered and key not in offered:
            return fields
    return shown


def _steady(value: Json, own: Json, again: Json) -> Json:
    """Leave out defaults that differ between two readings of a call, such as a random id."""
    match value, own, again:
        case dict(), dict(), dict():
            return {
                key: _steady(part, own.get(key), again.get(key))
                for key, part in value.items()
                if isinstance(part, dict | list) or own.get(key) == again.get(key)
            }
        case list(), list(), list() if len(value) == len(own) == len(again):
            return list(map(_steady, value, own, again))
    return value


def _built(arguments: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
    return tool.args_validator.validate_json(json.dumps(arguments), context=ctx.validation_context)


async def _accepted(edit: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
    """An edit has to pass the tool's own validator, as the model's arguments did."""
    try:
        args = _built(edit, ctx, tool)
    except ValidationError as error:  # Such an error has no room for the note of the edit.
        raise ToolFailed(str(error)) from error
    if tool.args_validator_func:
        with suppress(ApprovalRequired):  # The program answered that before the call came here.
            if inspect.isawaitable(checking := tool.args_validator_func(ctx, **args)):
                await checking
    return args


def _last_turn(messages: Sequence[ModelMessage]) -> ModelResponse:
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return message
    raise ValueError("These messages have no turn of the model, so there is nothing to resume.")


def _said(messages: Sequence[ModelMessage]) -> Iterator[Json]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart | TextPart):
            pieces = [part.content] if isinstance(part.content, str) else part.content
            texts = [each for each in pieces if isinstance(each, str)]
            yield {"role": "assistant" if isinstance(part, TextPart) else "user", "content": texts}


def _of_result(result: Any) -> Json:
    return as_result(result.return_value if isinstance(result, ToolReturn) else result)


def _of_error(error: BaseException) -> Json:
    if isinstance(error, CallDeferred):
        return {"no_answer": "The tool handed its work to something else, which has not answered."}
    return pauses.PAUSED if isinstance(error, ApprovalRequired) else as_failure(error)


def _noted(result: Any, note: str | None) -> Any:
    if not note:
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=_noted(result.return_value, note))
    if isinstance(result, str | dict):
        return edits.in_result(result, note, [])
    return [*result, note] if isinstance(result, list) else [result, note]
