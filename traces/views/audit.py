"""The audit log as sentences, under a fresh check of its newest records."""

from django.http import HttpResponse
from django.shortcuts import render

from traces.actors import Ability
from traces.audit import log
from traces.audit.events import Event, sentence
from traces.audit.verify import verify
from traces.paging import page_of
from traces.text import one_line
from traces.views.access import PageRequest, page

RECORDS_PER_PAGE = 50
_CHECKED_ON_EVERY_VISIT = 500


@page("GET", needs=Ability.AUDIT)
def audit_log(request: PageRequest) -> HttpResponse:
    filters = {
        key: one_line(request.GET.get(key, "")) for key in ("actor", "action", "tool", "run")
    }
    found = page_of(log.matching(**filters), ["-seq"], request.GET.get("cursor"), RECORDS_PER_PAGE)
    context = {
        "page": found,
        "records": [(record, sentence(record.fields)) for record in found.items],
        "filters": filters,
        "filtered": any(filters.values()),
        "actions": sorted(Event),
        "verdict": verify(newest=_CHECKED_ON_EVERY_VISIT),
    }
    return render(request, "traces/audit.html", context)
