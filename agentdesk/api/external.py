"""Routes for agents whose loop runs elsewhere."""

from functools import partial
from typing import Any

from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from agentdesk.api import shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.idempotency import KEY_HEADER, once
from agentdesk.api.responses import answers, respond
from agentdesk.client import endings
from agentdesk.runtime import actions, external
from agentdesk.runtime.external_runs import Address
from traces import payloads
from traces.formats.fields import text_of, word
from traces.models import Call
from traces.refusals import Invalid
from traces.spans import TraceContext
from traces.vocabulary import StepKind

router = Router(tags=["Agents that run elsewhere"])
_SPEAKERS = {"user": StepKind.MESSAGE, "assistant": StepKind.TURN}


class NewCall(shapes.Named):
    tool: str = Field(max_length=1000)
    arguments: dict[str, Any] | str = {}
    defaults: list[str] = Field([], description="Arguments that are only the tool's own defaults.")
    run: str | None = Field(None, description="One of your own external runs; else a new one.")
    agent: str | None = Field(None, description="For an account that is tied to none.")
    context: dict[str, Any] | None = None
    cwd: str | None = Field(None, max_length=4096, description="The folder that it will run in.")
    messages: list[shapes.Said] = Field(
        [], max_length=external.MAX_MESSAGES, description="What led to the call."
    )


class NewOutcome(shapes.Body):
    result: Any = None
    error: str | dict[str, Any] | None = Field(None, description="The tool said that it failed.")
    no_answer: str | None = Field(None, description="Why nobody knows whether it took effect.")


@router.post("/calls", response=answers(shapes.Call, 201), openapi_extra=KEY_HEADER)
def submit_call(request: ApiRequest, body: NewCall) -> HttpResponse:
    """A call that the gate refuses is still made, with the status that says so.

    With a `traceparent` header, it joins the run of the account's other calls and spans there.
    """
    said = [
        (_SPEAKERS[m.role], text)
        for m in body.messages
        if m.role in _SPEAKERS and (text := text_of(m.content))
    ]
    within = TraceContext.of(request.headers.get("traceparent"))
    names = actions.names_of(body.session, body.user)
    address = Address(body.run, body.agent, body.context, within.trace or None, **names)
    submission = external.Submission(
        body.tool, body.arguments, address, within.span, said, body.cwd or "", body.defaults
    )
    checked = external.check(submission, actor=request.auth)
    return once(request, partial(external.submit, checked), 201)


@router.post("/calls/{slug:id}/claim", response=answers(shapes.Call))
def claim_call(request: ApiRequest, id: str) -> HttpResponse:
    """Run the arguments in this answer, and only if it is a 200."""
    call = external.claim(Call.objects.find(id, request.auth), actor=request.auth)
    return respond(shapes.Call.of(call))


@router.post("/calls/{slug:id}/result", response=answers(shapes.Call))
def report_outcome(request: ApiRequest, id: str, body: NewOutcome) -> HttpResponse:
    call = Call.objects.find(id, request.auth)
    given = [each for each in (body.result, body.error, body.no_answer) if each is not None]
    if not body.model_fields_set or len(given) > 1:
        raise Invalid("Give one of result, error and no_answer.")
    ending = endings.sort(endings.Report(body.error is not None, body.no_answer is not None))
    said = body.result
    if ending != endings.Ending.RESULT:
        said = word(given[0], "message") or payloads.as_text(given[0])
    external.report(call, ending, said, actor=request.auth)
    return respond(shapes.Call.of(Call.objects.find(id, request.auth)))


@router.post("/calls/{slug:id}/cancel", response=answers(shapes.Call))
def withdraw_call(request: ApiRequest, id: str) -> HttpResponse:
    external.withdraw(call := Call.objects.find(id, request.auth), actor=request.auth)
    return respond(shapes.Call.of(call))
