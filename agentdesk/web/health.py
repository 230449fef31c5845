"""The readiness probe."""

from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from traces.models import AuditHead


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        AuditHead.objects.exists()
    except DatabaseError:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})
