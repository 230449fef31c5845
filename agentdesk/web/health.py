"""For machines that watch the desk: readiness, and Prometheus metrics."""

from collections.abc import Iterator

from django.conf import settings
from django.db import DatabaseError
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from kombu.exceptions import OperationalError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agentdesk.api.authentication import TokenAuth
from agentdesk.api.responses import refused
from agentdesk.celery import app
from agentdesk.runtime.models import Heartbeat, Notice
from approvals.models import Halt, Request
from traces.actors import Ability
from traces.models import AuditHead, Call, Run
from traces.refusals import Refusal
from traces.vocabulary import REAL_MODES, CallStatus, RunStatus

_OPEN = (CallStatus.PENDING, CallStatus.APPROVED, CallStatus.RUNNING, CallStatus.UNKNOWN)


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """With `?web`, only what the pages need: people can go on deciding while workers are down."""
    try:
        parts = {"database": True, "workers": bool(_workers())}
    except DatabaseError:
        parts = {"database": False, "workers": False}
    parts = (
        {"database": parts["database"]}
        if "web" in request.GET
        else parts | {"broker": _broker_answers()}
    )
    ready = all(parts.values())
    return JsonResponse(
        {"status": "ok" if ready else "not ready"} | parts, status=200 if ready else 503
    )


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        TokenAuth()(request).require(Ability.READ_ALL)
    except Refusal as refusal:
        return refused(request, refusal)
    return HttpResponse(generate_latest(_Figures()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures:
    """All from the database, so that every web process gives the same."""

    def collect(self) -> Iterator[Metric]:
        now, pending = timezone.now(), Request.objects.pending()
        for name, model, statuses, rows in (
            ("runs", "Runs", RunStatus, Run.objects.filter(mode__in=REAL_MODES)),
            ("open_calls", "Calls that have not ended", _OPEN, Call.objects.open()),
        ):
            family = GaugeMetricFamily(
                f"agentdesk_{name}", f"{model}, by status.", labels=["status"]
            )
            counted = dict(rows.values_list("status").annotate(Count("id")))
            for status in statuses:
                family.add_metric([status], counted.get(status, 0))
            yield family
        asked = pending.aggregate(first=Min("created_at"))["first"] or now
        due = [
            m.objects.filter(due_at__lte=now).aggregate(at=Min("due_at"))["at"] or now
            for m in (Run, Call)
        ]
        for name, meaning, value in (
            (
                "oldest_request_seconds",
                "How long the oldest request has waited.",
                (now - asked).total_seconds(),
            ),
            (
                "backlog_seconds",
                "How long the oldest due work has waited.",
                (now - min(due)).total_seconds(),
            ),
            ("workers", "Workers heard from lately.", _workers()),
            ("halts", "Halts and held tools.", Halt.objects.count()),
            (
                "unsent_notifications",
                "Notifications in the outbox.",
                Notice.objects.exclude(due_at=None).count(),
            ),
        ):
            yield GaugeMetricFamily(f"agentdesk_{name}", meaning, value)
        yield CounterMetricFamily(
            "agentdesk_audit_records", "Records in the audit log.", AuditHead.objects.get().seq
        )


def _workers() -> int:
    return Heartbeat.objects.filter(until__gt=timezone.now()).count()


def _broker_answers() -> bool:
    if not settings.REDIS_URL:
        return True
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0, timeout=2)
    except OperationalError:
        return False
    return True
