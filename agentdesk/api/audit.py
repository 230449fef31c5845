"""The route that lists audit records."""

from django.http import HttpResponse
from ninja import Query, Router

from agentdesk.api import shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.responses import answers, listing
from traces.actors import Ability
from traces.audit import selection
from traces.audit.filters import Filters

router = Router(tags=["Audit"])


@router.get("/audit", response=answers(shapes.Listing[shapes.AuditRecord]))
def list_audit_records(
    request: ApiRequest, paging: Query[shapes.Paging], asked: Query[shapes.AuditFilters]
) -> HttpResponse:
    request.auth.require(Ability.AUDIT)
    records = selection.records(selection.as_recorded(Filters.read(asked.model_dump())))
    return listing(records, ["-seq"], paging, shapes.AuditRecord.of)
