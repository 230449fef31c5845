"""The gate for Pydantic AI. A call that waits for people ends the run as a deferred tool."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import DeferredToolResults, RunContext, ToolDefinition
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

from agentdesk.client import Desk, Pending, Refused, edits, pauses
from agentdesk.client.caller import Proposal, as_failure, as_result
from agentdesk.client.protocol import Json

_DEFERRED = "agentdesk_deferred"  # A response's metadata lists the calls that the gate deferred.


@dataclass
class Gate(AbstractCapability[Any]):
    """A capability for an agent whose `output_type` includes `DeferredToolRequests`."""

    desk: Desk

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        caller, turn = self.desk.caller, _last_turn(ctx.messages)
        siblings = [(each.tool_call_id, each.tool_name, each.args) for each in turn.tool_calls]
        proposal = Proposal(
            call.tool_name,
            call.args_as_dict(),
            tool_def.description,
            tool_def.parameters_json_schema,
            copy=pauses.copy_number(call.tool_call_id, siblings),
            session=ctx.conversation_id,
            messages=list(_said(ctx.messages)),
        )
        drive, place = caller.connection.drive_async, [str(turn.timestamp), call.tool_call_id]
        try:
            taken = await drive(
                pauses.take(caller, await drive(pauses.find(caller, proposal, place)))
            )
        except Refused as refusal:
            raise ToolFailed(pauses.explain(refusal)) from None
        except Pending as pending:
            turn.metadata = turn.metadata or {}
            turn.metadata.setdefault(_DEFERRED, {})[call.tool_call_id] = pending.call["id"]
            raise ApprovalRequired(pending.call) from None
        if taken["status"] == "succeeded":
            return _noted(taken["result"], taken["note"])

        async def work() -> Any:
            approved = json.dumps(taken["arguments"])
            if approved == json.dumps(proposal.arguments):
                return await handler(args)
            assert ctx.tool_manager and ctx.tool_manager.tools
            validator = ctx.tool_manager.tools[call.tool_name].args_validator
            return await handler(validator.validate_json(approved, context=ctx.validation_context))

        return _noted(await caller.run_async(taken, work, _of_result, _of_error), taken["note"])


def deferred_results(messages: Sequence[ModelMessage]) -> DeferredToolResults:
    """What resumes a paused run. It lets each call ask the desk again, and approves nothing."""
    turn = _last_turn(messages)
    since = messages[messages.index(turn) + 1 :]
    answered = {getattr(part, "tool_call_id", None) for each in since for part in each.parts}
    deferred = (turn.metadata or {}).get(_DEFERRED, {})
    return DeferredToolResults(approvals={id: True for id in deferred if id not in answered})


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
