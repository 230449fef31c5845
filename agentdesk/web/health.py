"""The readiness check and the Prometheus metrics, for machines that watch the desk."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from kombu.exceptions import OperationalError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agentdesk.api.authentication import TokenAuth
from agentdesk.api.responses import refused
from agentdesk.celery import app
from agentdesk.database import patience
from agentdesk.runtime import backlog
from agentdesk.runtime.models import Notice
from approvals.models import Halt, Request
from traces.actors import Ability, Actor
from traces.models import AuditHead, Call, Run
from traces.models.team import hidden_from
from traces.refusals import Refusal
from traces.vocabulary import OPEN, REAL_MODES, RunStatus

_PATIENCE_S = 2


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """`?web` checks only the database, since people can go on deciding while workers are down."""
    try:
        with patience.of(_PATIENCE_S):
            parts = {"database": True, "workers": bool(backlog.workers())}
    except DatabaseError:
        parts = {"database": False, "workers": False}
    if "web" in request.GET:
        del parts["workers"]
    else:
        parts["broker"] = _broker_answers()
    if all(parts.values()):
        return JsonResponse({"status": "ok"} | parts)
    return JsonResponse({"status": "not ready"} | parts, status=503)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        (actor := TokenAuth()(request)).require(Ability.READ_ALL)
    except Refusal as refusal:
        return refused(request, refusal)
    return HttpResponse(generate_latest(_Figures(actor)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures:
    """Every figure comes from the database, so that all web processes report the same."""

    def __init__(self, reader: Actor) -> None:
        self._reader = reader

    def collect(self) -> Iterator[Metric]:
        reader = self._reader
        runs, calls = Run.objects.visible_to(reader), Call.objects.visible_to(reader)
        yield _by_status("runs", "Runs", RunStatus, runs.filter(mode__in=REAL_MODES))
        yield _by_status("open_calls", "Calls that have not ended", OPEN, calls.open())
        waited = _seconds_since(Request.objects.visible_to(reader).pending(), "created_at")
        yield _gauge("oldest_request_seconds", "How long the oldest request has waited.", waited)
        behind = max(_seconds_since(rows, "due_at") for rows in (runs, calls))
        yield _gauge("backlog_seconds", "How long the oldest due work has waited.", behind)
        yield _gauge("workers", "Workers heard from lately.", backlog.workers())
        yield _gauge("halts", "Halts and held tools.", Halt.objects.visible_to(reader).count())
        unsent = Notice.objects.visible_to(reader).exclude(due_at=None).count()
        yield _gauge("unsent_notifications", "Notifications in the outbox.", unsent)
        if hidden_from(reader):  # The length of the log would tell how busy the teams are.
            return
        records = AuditHead.objects.get().seq
        yield CounterMetricFamily("agentdesk_audit_records", "Records in the audit log.", records)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"agentdesk_{name}", meaning, value)


def _by_status(name: str, meaning: str, statuses: Iterable[str], rows: QuerySet[Any]) -> Metric:
    family = GaugeMetricFamily(f"agentdesk_{name}", f"{meaning}, by status.", labels=["status"])
    counted = dict(rows.values_list("status").annotate(Count("id")))
    for status in statuses:
        family.add_metric([status], counted.get(status, 0))
    return family


def _seconds_since(rows: QuerySet[Any], column: str) -> float:
    """The age of the earliest time in the column, or 0 if none of its times has passed."""
    now = timezone.now()
    earliest = rows.filter(**{f"{column}__lte": now}).aggregate(at=Min(column))["at"] or now
    return (now - earliest).total_seconds()


def _broker_answers() -> bool:
    if not settings.REDIS_URL:
        return True
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0, timeout=2)
    except OperationalError:
        return False
    return True
