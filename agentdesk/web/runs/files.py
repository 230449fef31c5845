"""Uploading files of runs, and downloading runs."""

from dataclasses import asdict

from django import forms
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from agentdesk.web.forms import Choice, Form, Many, Text
from agentdesk.web.pages import PageRequest, attachment, page
from traces.actors import Ability
from traces.importing import imports, run_exports
from traces.models import Run
from traces.search import finder, query


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class ImportForm(Form):
    files = Many(widget=_FilesInput)  # type: ignore[assignment]  # Form has a `files` too.
    agent = Text(strip=True)


@page("GET", "POST", needs=Ability.IMPORT)
def import_runs(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        reports = [imports.Report(**each) for each in request.session.pop("imported", [])]
        return render(request, "runs/import.html", {"reports": reports})
    data = ImportForm.of(request).cleaned()
    request.session["imported"] = [
        asdict(imports.import_file(upload, upload.name, agent=data["agent"], actor=request.actor))
        for upload in data["files"]
    ]
    # After a second tap the browser drops this request, so the middleware may never save.
    request.session.save()
    return redirect("import_runs")


class ExportForm(Form):
    format = Choice(run_exports.Format, f"Choose a format: {', '.join(run_exports.Format)}.")
    q = Text()
    run = forms.Field(required=False)


@page("POST")
def export_runs(request: PageRequest) -> HttpResponseBase:
    """An export takes a POST, because it goes on record."""
    data = ExportForm.of(request).cleaned()
    name, ids = "runs", finder.every_id(query.parse(data["q"]), request.actor)
    if data["run"] is not None:
        name = Run.objects.find(data["run"], request.actor).id
        ids = iter([name])
    lines = run_exports.export(ids, data["format"], actor=request.actor)
    return attachment(lines, f"{name}.{data['format']}.jsonl", "application/jsonl")
