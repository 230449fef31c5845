"""The tools that MCP clients see. A call that waits too long answers with a handle instead."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from mcp import MCPError, types

from agentdesk.api import held_calls, lanes, long_polls
from agentdesk.runtime import external, in_force
from agentdesk.runtime.gate import offers
from traces import history, payloads
from traces.actors import Actor
from traces.formats import portable
from traces.models import WANTED_FOR, Call
from traces.payloads import JsonObject
from traces.refusals import NotFound, Refusal
from traces.spans import TraceContext
from traces.text import one_line
from traces.vocabulary import CallStatus, ErrorType

WAIT, CANCEL = "agentdesk_wait", "agentdesk_cancel"
_HANDLE = {"type": "object", "properties": {"handle": {"type": "string"}}, "required": ["handle"]}
_OWN_TOOLS = {
    WAIT: "Wait further for a call that answered 'pending', and get its result.",
    CANCEL: "Withdraw a call that answered 'pending', so that it never runs.",
}


@dataclass
class Caller:
    actor: Actor
    gone: asyncio.Event = field(default_factory=asyncio.Event)
    call: Call | None = None  # The client is waiting for this call.


def offered(actor: Actor) -> list[types.Tool]:
    tools = offers.offered(in_force.current().config, actor.agent, offers.Caller.MCP)
    declared = [tool.declaration(name) for name, tool in tools.items()]
    listed = [(d.name, d.description, portable.parameters(d.parameters)) for d in declared]
    listed += [(name, description, _HANDLE) for name, description in _OWN_TOOLS.items()]
    return [types.Tool(name=n, description=d, input_schema=schema) for n, d, schema in listed]


async def call_tool(
    caller: Caller, name: str, arguments: JsonObject, within: TraceContext
) -> types.CallToolResult:
    def begin() -> float:
        caller.call = _find(caller.actor, name, arguments, within)
        return in_force.current().config.server.hold_s

    try:
        deadline = time.monotonic() + await lanes.CALLS.run(begin)
    except Refusal as refusal:
        return _said(str(refusal), is_error=True)
    while True:
        call, answer = await lanes.USUAL.run(lambda: _look(caller))
        left_s = deadline - time.monotonic()
        if answer or left_s <= 0 or caller.gone.is_set() or long_polls.closed.is_set():
            return answer or _pending(call)
        if call.status == CallStatus.APPROVED:  # Renew `want` before it lapses.
            left_s = min(left_s, WANTED_FOR.total_seconds() / 2)
        with held_calls.holding(call.id):
            await long_polls.changed(Call, call.id, call.status, left_s)


def lost_sight(caller: Caller, why: str) -> types.CallToolResult:
    """Answer without the database. A call that is on record goes on, so it gets its handle."""
    if caller.call:
        return _handle(caller.call, f"{why} The call may or may not have run.")
    return _said(f"{why} Make the same call again later.", is_error=True)


def withdraw(caller: Caller) -> None:
    with suppress(Refusal):  # A call that has begun or ended cannot be withdrawn.
        if caller.call:
            external.withdraw(caller.call, actor=caller.actor)
            _deliver(caller.call)


def _find(actor: Actor, name: str, arguments: JsonObject, within: TraceContext) -> Call:
    if name not in _OWN_TOOLS:
        call = external.submit_or_join(name, arguments, within, actor=actor)
        if call.error_type == ErrorType.UNKNOWN_TOOL and call.error:
            _deliver(call)
            raise MCPError(types.INVALID_PARAMS, payloads.encodable(call.error["message"]))
        return call
    own = Call.objects.filter(run__started_by=actor.id, run__attended=True)
    if (handled := own.filter(pk=one_line(str(arguments.get("handle")))).first()) is None:
        raise NotFound("There is no call with that handle.")
    if name == CANCEL:
        external.withdraw(_latest(handled), actor=actor)
    return handled


def _look(caller: Caller) -> tuple[Call, types.CallToolResult | None]:
    assert caller.call
    call = caller.call = _latest(caller.call)
    if caller.gone.is_set():
        return call, None
    if call.status == CallStatus.APPROVED:
        external.want(call)
    if not call.ended_at:
        return call, None
    _deliver(call)
    told = history.told(call)
    return call, _said(told.text, is_error=told.is_error)


def _latest(call: Call) -> Call:
    """A fallback or a second attempt takes the place of the call before it."""
    return Call.objects.filter(turn=call.turn_id).latest("number")


def _deliver(call: Call) -> None:
    """The client has its answer, so the same call made again is a new one."""
    Call.objects.filter(turn=call.turn_id).update(join_key=None)


def _pending(call: Call) -> types.CallToolResult:
    state = {
        CallStatus.PENDING: "It is waiting for a person's decision, and has not run.",
        CallStatus.UNKNOWN: "It gave no answer, and a person must say whether it took effect.",
    }.get(CallStatus(call.status), "It has not ended yet.")
    return _handle(call, state)


def _handle(call: Call, state: str) -> types.CallToolResult:
    advice = f"Call {WAIT} with this handle to wait further, or {CANCEL} to withdraw it."
    pending = {"status": "pending", "handle": call.id, "message": f"{state} {advice}"}
    return _said(payloads.dumps(pending)).model_copy(update={"structured_content": pending})


def _said(text: str, *, is_error: bool = False) -> types.CallToolResult:
    content = types.TextContent(type="text", text=payloads.encodable(text))
    return types.CallToolResult(content=[content], is_error=is_error)
