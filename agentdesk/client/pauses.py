"""What the frameworks' gates share. However often a call is resumed, its tool runs at most once."""

import uuid
from dataclasses import replace

from agentdesk.client.caller import Caller, Proposal, likeness
from agentdesk.client.protocol import Json, Refused, Steps

# A tool can make its framework pause, and is then run again from its start, as a new call.
PAUSED = {"error": "The tool paused before it had finished. It goes on as a new call."}


def find(caller: Caller, proposal: Proposal, place: Json) -> Steps[Json]:
    """Submit the call at most once, and return it as it is now.

    A framework that resumes makes the same tool call again, perhaps in another process. `place`
    tells that call from every other in its session, and is made of what the framework has saved.
    """
    session = caller.session.id or proposal.session or uuid.uuid4().hex
    proposal = replace(proposal, session=session)
    key = likeness(session, place, proposal.tool, proposal.arguments)
    while True:
        first = yield from caller.submit(proposal, key)
        call = yield from caller.connection.call(first["id"])
        if PAUSED["error"] not in (call["error"] or {}).get("message", ""):
            return call
        key = likeness(key)


def take(caller: Caller, call: Json) -> Steps[Json]:
    """Claim the call, or raise `Pending` or `Refused`.

    A call that an earlier resume ran comes back as `succeeded`, and must not run again.
    """
    try:
        return (yield from caller.connection.claim_now(call))
    except Refused as refusal:
        call = refusal.call
    while call["status"] == "running":
        call = yield from caller.connection.changed(call)
    if call["status"] != "succeeded":
        raise Refused(call)
    return call


def explain(refusal: Refused) -> str:
    """What the model is told. A call that failed after an edit did not fail as it was proposed."""
    call = refusal.call
    return f"{refusal}\n\n{call['note']}" if call["note"] and call["attempts"] else str(refusal)
