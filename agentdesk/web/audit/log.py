"""The auditor's pages: the log, executions and the reconciliation, and their downloads."""

from dataclasses import replace

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from agentdesk.runtime import in_force, upkeep
from agentdesk.web.audit import subjects
from agentdesk.web.forms import Choice, Form
from agentdesk.web.pages import PageRequest, attachment, page
from traces import masking
from traces.actors import Ability
from traces.audit import executions as executed
from traces.audit import exports, offline, selection, signing
from traces.audit.events import Event
from traces.audit.filters import Filters
from traces.audit.verification import verify_newest
from traces.paging import page_of
from traces.vocabulary import Risk

ROWS_PER_PAGE = 50
_CHECKED_ON_EVERY_VISIT = 300
_DOWNLOADS = {
    "audit.jsonl": exports.records_as_lines,
    "audit.csv": exports.records_as_csv,
    "executions.jsonl": exports.executions_as_lines,
    "executions.csv": exports.executions_as_csv,
    "evidence.jsonl": exports.evidence,
}


@page("GET", needs=Ability.AUDIT)
def audit_log(request: PageRequest) -> HttpResponse:
    filters = _filters(request)
    found = page_of(selection.records(filters), ["-seq"], request.GET.get("cursor"), ROWS_PER_PAGE)
    linked = subjects.of(found.items, request.actor)
    return _render(request, "log", filters, page=found, actions=sorted(Event), subjects=linked)


@page("GET", needs=Ability.AUDIT)
def executions(request: PageRequest) -> HttpResponse:
    filters = replace(_filters(request), action="")
    found = page_of(executed.matching(filters), ["-seq"], request.GET.get("cursor"), ROWS_PER_PAGE)
    rows = executed.read([record.fields for record in found.items if record.fields])
    return _render(request, "executions", filters, page=found, executions=rows)


@page("GET", needs=Ability.AUDIT)
def reconciliation(request: PageRequest) -> HttpResponse:
    asked = _filters(request)
    period = Filters(since=asked.since, until=asked.until)
    return _render(request, "reconciliation", period, found=selection.reconcile(period))


class DownloadForm(Form):
    file = Choice(_DOWNLOADS, f"Choose one of {', '.join(_DOWNLOADS)}.")


@page("POST", needs=Ability.AUDIT)
def download(request: PageRequest) -> HttpResponseBase:
    """A download takes a POST, because it goes on record."""
    name = DownloadForm.of(request).cleaned()["file"]
    kind = "text/csv; charset=utf-8" if name.endswith(".csv") else "application/jsonl"
    lines = _DOWNLOADS[name](_filters(request), actor=request.actor)
    if name == "evidence.jsonl":  # It has the true values, or its seals would not hold.
        lines = masking.each(lines, masking.lifted)
    return attachment(lines, name, kind)


@page("GET", needs=Ability.AUDIT)
def public_key(request: PageRequest) -> HttpResponseBase:
    pem = signing.public_pem(exports.own_key())
    return attachment(iter([pem]), "agentdesk-key.pem", "application/x-pem-file")


def _filters(request: PageRequest) -> Filters:
    return selection.as_recorded(Filters.read(request.GET.dict(), timezone.get_current_timezone()))


def _render(request: PageRequest, tab: str, filters: Filters, **context: object) -> HttpResponse:
    audit, own = in_force.current().config.audit, signing.public_key(exports.own_key())
    context |= {"tab": tab, "risks": list(Risk), "key_id": signing.key_id(own), "audit": audit}
    context |= {"filters": filters, "zone": timezone.get_current_timezone_name(), "broken": None}
    try:
        context["checkpoints"] = signed = upkeep.latest_checkpoint(audit)
        context["first"], context["head"] = verify_newest(_CHECKED_ON_EVERY_VISIT, signed)
    except offline.Broken as broken:
        context["broken"] = broken
    return render(request, f"audit/{tab}.html", context)
