"""The route for the audit log."""

from django.http import HttpResponse
from ninja import Query, Router

from agentdesk.api import shapes
from agentdesk.api.plumbing import ApiRequest, answers, listing
from traces.actors import Ability
from traces.audit import log

router = Router(tags=["Audit"])


@router.get("/audit", response=answers(shapes.Listing[shapes.AuditRecord]))
def list_audit_records(
    request: ApiRequest,
    paging: Query[shapes.Paging],
    run: str | None = None,
    actor: str | None = None,
    action: str | None = None,
    tool: str | None = None,
) -> HttpResponse:
    request.auth.require(Ability.AUDIT)
    records = log.matching(run=run, actor=actor, action=action, tool=tool)
    return listing(records, ["-seq"], paging, shapes.AuditRecord.of)
