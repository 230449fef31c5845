"""Routes for agents whose loop runs elsewhere. Each acts on the caller's own calls, unmasked."""

from functools import partial
from typing import Any

from django.http import HttpResponse
from django.utils import timezone
from ninja import Router
from pydantic import Field

from agentdesk.api import held_calls, shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.idempotency import KEY_HEADER, is_answered, once
from agentdesk.api.responses import answers, respond
from agentdesk.client import endings
from agentdesk.runtime import actions, external, rejoining
from agentdesk.runtime.external_runs import Address
from approvals.arguments import described
from traces import masking, payloads
from traces.formats.fields import text_of, word
from traces.models import Call
from traces.refusals import Invalid
from traces.spans import TraceContext
from traces.vocabulary import StepKind

router = Router(tags=["Agents that run elsewhere"])
_SPEAKERS = {"user": StepKind.MESSAGE, "assistant": StepKind.TURN}
_ARRIVED = "agentdesk.arrived_at"
_UNSURE_S = 0.15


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
    copy_number: int = Field(
        0, alias="copy", ge=0, description="Tells apart identical calls that you mean separately."
    )
    description: str | None = Field(
        None, max_length=described.MAX_DESCRIPTION, description="Of your function, for reviewers."
    )
    parameters: dict[str, Any] | None = Field(
        None, description="Your function's JSON Schema, from which reviewers get a typed form."
    )


class NewOutcome(shapes.Body):
    result: Any = None
    error: str | dict[str, Any] | None = Field(None, description="The tool said that it failed.")
    no_answer: str | None = Field(None, description="Why nobody knows whether it took effect.")


@router.post("/calls", response=answers(shapes.Call, 201), openapi_extra=KEY_HEADER)
@masking.unmasked
def submit_call(request: ApiRequest, body: NewCall) -> HttpResponse:
    """A call that the gate refuses is still made, with the status that says so.

    With a `traceparent` header, it joins the run of the account's other calls and spans there.
    In a `session`, it takes up the same call if that is still open and nobody is waiting for it.
    """
    submission, actor = _submission(request, body), request.auth
    # After a redeploy, the rest of the body may be worded otherwise.
    same = [body.session, body.tool, body.arguments, body.cwd] if body.session else None
    arrived_at = request.META.setdefault(_ARRIVED, timezone.now())
    try:
        may_join = body.session and not is_answered(request)
        if may_join and rejoining.abandoned(submission, arrived_at, actor=actor):
            return once(request, partial(rejoining.take_up, submission, arrived_at), 201, same)
    except rejoining.Unsure:
        request.META[held_calls.AGAIN] = _UNSURE_S
        return HttpResponse()
    checked = external.check(submission, actor=actor)
    return once(request, partial(external.submit, checked), 201, same)


@router.post("/calls/{slug:id}/claim", response=answers(shapes.Call))
@masking.unmasked
def claim_call(request: ApiRequest, id: str) -> HttpResponse:
    """Run the arguments in this answer, and only if it is a 200."""
    call = external.claim(Call.objects.find(id, request.auth), actor=request.auth)
    return respond(shapes.Call.of(call))


@router.post("/calls/{slug:id}/result", response=answers(shapes.Call))
@masking.unmasked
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
@masking.unmasked
def withdraw_call(request: ApiRequest, id: str) -> HttpResponse:
    external.withdraw(call := Call.objects.find(id, request.auth), actor=request.auth)
    return respond(shapes.Call.of(call))


def _submission(request: ApiRequest, body: NewCall) -> external.Submission:
    if len(payloads.dumps(body.parameters)) > described.MAX_SCHEMA:
        raise Invalid(f"The parameters may take up to {described.MAX_SCHEMA:,} characters as JSON.")
    said = [
        (_SPEAKERS[m.role], text)
        for m in body.messages
        if m.role in _SPEAKERS and (text := text_of(m.content))
    ]
    within = TraceContext.of(request.headers.get("traceparent"))
    names = actions.names_of(body.session, body.user)
    return external.Submission(
        body.tool,
        body.arguments,
        Address(body.run, body.agent, body.context, within.trace or None, **names),
        span=within.span,
        conversation=said,
        cwd=body.cwd or "",
        defaults=body.defaults,
        copy=body.copy_number,
        described=described.of(body.description or "", body.parameters or {}),
    )
