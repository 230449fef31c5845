"""Routes that give masked values in the clear. Each use of one goes on the audit log."""

from django.http import HttpResponse
from ninja import Query, Router

from agentdesk.api import calls, runs, shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.responses import answers
from agentdesk.api.shapes import Listing, Paging
from agentdesk.runtime import privacy
from approvals.models import Request
from traces import masking
from traces.models import Run

router = Router(tags=["Masked values"])


@router.post("/approvals/{slug:id}/reveal", response=answers(shapes.Approval))
def reveal_request(request: ApiRequest, id: str) -> HttpResponse:
    """The request with its true values, for whoever may decide it and for admins."""
    with privacy.reveal_request(Request.objects.find(id, request.auth), actor=request.auth):
        return calls.as_it_is_now(request, id)


@router.post("/runs/{slug:id}/reveal", response=answers(Listing[shapes.Step]))
def reveal_run(request: ApiRequest, id: str, paging: Query[Paging]) -> HttpResponse:
    """The run's steps with their true values, for admins."""
    privacy.reveal_run(Run.objects.find(id, request.auth), actor=request.auth)
    with masking.lifted():
        return runs.list_steps(request, id, paging)
