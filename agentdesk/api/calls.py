"""Routes for calls, and the requests and decisions that they wait on."""

from typing import Literal

from django.http import HttpResponse
from ninja import Query, Router

from agentdesk.advisers import actions as advisers
from agentdesk.api import held_calls, shapes
from agentdesk.api.authentication import ApiRequest, require_token_may_decide
from agentdesk.api.responses import answers, listed, once_changed, respond
from agentdesk.api.shapes import Listing, Paging, Waiting
from agentdesk.runtime import decisions
from approvals import inbox
from approvals.models import Request, RequestKind, RequestStatus
from traces import masking
from traces.actors import Ability, Role
from traces.models import Call
from traces.paging import page_of
from traces.text import one_line
from traces.vocabulary import Mode, Risk

router = Router(tags=["Calls and approvals"])


@router.get("/approvals", response=answers(Listing[shapes.Approval]))
def list_approvals(
    request: ApiRequest,
    paging: Query[Paging],
    status: RequestStatus | None = None,
    run: str | None = None,
    kind: RequestKind | None = None,
    mine: bool = False,
    tool: str = "",
    agent: str = "",
    risk: Risk | None = None,
    order: Literal["newest", "expires"] = "newest",
) -> HttpResponse:
    """Without `kind`, this lists calls and requests for help, but no questions.

    `mine` keeps those that you can still approve or answer.
    """
    kinds = [kind] if kind else [RequestKind.CALL, RequestKind.HELP]
    requests = inbox.mine(request.auth) if mine else Request.objects.visible_to(request.auth)
    requests = inbox.Filters(agent, tool, risk or "").requests(requests.of_kinds(*kinds))
    if status:
        requests = requests.filter(status=status)
    if run:
        requests = requests.filter(call__run=one_line(run))
    by = ["expires_at", "id"] if order == "expires" else ["-created_at", "-id"]
    found = page_of(requests.select_related("call", "asked"), by, paging.cursor, paging.limit)
    advice = advisers.of_requests(found.items)
    return listed(found, lambda each: shapes.Approval.of(each, advice[each.id]))


@router.post("/approvals/{slug:id}/decision", response=answers(shapes.Approval))
def decide(request: ApiRequest, id: str, body: shapes.NewDecision) -> HttpResponse:
    """The request stays `pending` until it has all the approvals that it needs.

    An account with the agent role can only pass on its end user's word, where that is allowed.
    """
    if request.auth.role != Role.AGENT:
        request.auth.require(Ability.CONFIRM)
    if body.decision == "approve":
        require_token_may_decide(request)
    decisions.decide(
        Request.objects.select_related("call__run").find(id, request.auth),
        approve=body.decision == "approve",
        digest=body.digest,
        reason=body.reason or "",
        arguments=body.arguments,
        actor=request.auth,
    )
    return as_it_is_now(request, id)


@router.post("/approvals/{slug:id}/help", response=answers(shapes.Approval))
def give_help(request: ApiRequest, id: str, body: shapes.NewHelp) -> HttpResponse:
    """Answer a request for help, or a question."""
    request.auth.require(Ability.CONFIRM)
    require_token_may_decide(request)
    asked = Request.objects.find(id, request.auth)
    decisions.help_run(asked, guidance=body.guidance, result=body.result, actor=request.auth)
    return as_it_is_now(request, id)


@router.get("/calls/{slug:id}", response=answers(shapes.Call))
def get_call(request: ApiRequest, id: str, waiting: Query[Waiting]) -> HttpResponse:
    # A single query cannot see half of an erasure.
    call = Call.objects.select_related("run", "outcome__attachment").find(id, request.auth)
    is_caller = call.run.started_by_id == request.auth.id and not request.auth.read_only
    if call.run.mode == Mode.EXTERNAL and is_caller:
        request.META[held_calls.CALL] = call.id
        if masking.current():
            with masking.lifted():  # The agent that made the call gets its true result.
                return get_call(request, id, waiting)
    return once_changed(request, Call, waiting, shapes.Call.of(call))


@router.post("/calls/{slug:id}/resolution", response=answers(shapes.Call))
def settle_call(request: ApiRequest, id: str, body: shapes.NewResolution) -> HttpResponse:
    """Say what became of an `unknown` call. `retry` proposes it afresh, as a new call."""
    request.auth.require(Ability.DECIDE)
    call = Call.objects.find(id, request.auth)
    require_token_may_decide(request)
    decisions.settle(call, body.outcome, body.reason, actor=request.auth)
    return respond(shapes.Call.of(Call.objects.find(id, request.auth)))


def as_it_is_now(request: ApiRequest, id: str) -> HttpResponse:
    found = Request.objects.select_related("call", "asked").find(id, request.auth)
    return respond(shapes.Approval.of(found, advisers.of_requests([found])[found.id]))
