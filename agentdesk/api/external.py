"""Routes for agents whose loop runs elsewhere."""

from functools import partial

from django.http import HttpResponse
from ninja import Router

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


@router.post("/calls", response=answers(shapes.Call, 201), openapi_extra=KEY_HEADER)
def submit_call(request: ApiRequest, body: shapes.NewCall) -> HttpResponse:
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
def report_outcome(request: ApiRequest, id: str, body: shapes.NewOutcome) -> HttpResponse:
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
