"""Uploading files of runs, and downloading runs."""

from dataclasses import asdict

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from agentdesk.web.access import PageRequest, attachment, page
from traces.actors import Ability
from traces.importing import imports, run_exports
from traces.models import Run
from traces.refusals import Invalid
from traces.search import find, query


@page("GET", "POST", needs=Ability.IMPORT)
def import_runs(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        reports = [imports.Report(**each) for each in request.session.pop("imported", [])]
        return render(request, "runs/import.html", {"reports": reports})
    agent = request.POST.get("agent", "").strip()
    request.session["imported"] = [
        asdict(imports.import_file(upload, upload.name or "", agent=agent, actor=request.actor))
        for upload in request.FILES.getlist("files")
    ]
    request.session.save()  # After a second tap, this request's answer is never sent or finished.
    return redirect("import_runs")


@page("POST")
def export_runs(request: PageRequest) -> HttpResponseBase:
    """A POST, because an export goes on record."""
    if (format := request.POST.get("format", "")) not in list(run_exports.Format):
        raise Invalid(f"Choose a format: {', '.join(run_exports.Format)}.")
    name, ids = "runs", find.every_id(query.parse(request.POST.get("q", "")), request.actor)
    if "run" in request.POST:
        name = Run.objects.find(request.POST["run"], request.actor).id
        ids = iter([name])
    lines = run_exports.export(ids, run_exports.Format(format), actor=request.actor)
    return attachment(lines, f"{name}.{format}.jsonl", "application/jsonl")
