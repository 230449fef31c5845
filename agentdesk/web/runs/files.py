"""Uploading files of runs, and downloading runs."""

from django import forms
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from agentdesk.uploads import actions
from agentdesk.uploads.models import Upload
from agentdesk.web.forms import Choice, Form, Many, Text
from agentdesk.web.pages import PageRequest, attachment, page, unchanged
from traces.actors import Ability
from traces.importing import run_exports
from traces.importing.readers.table import KNOWN_FORMATS
from traces.models import Run
from traces.search import finder, query

_LISTED = 50


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class ImportForm(Form):
    files = Many(widget=_FilesInput)  # type: ignore[assignment]  # Form has a `files` too.
    agent = Text(strip=True)


@page("GET", "POST", needs=Ability.IMPORT)
def import_runs(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        uploads = Upload.objects.visible_to(request.actor).select_related("started_by")
        context = {"uploads": uploads.order_by("-at")[:_LISTED], "formats": KNOWN_FORMATS}
        return render(request, "runs/import.html", context)
    data = ImportForm.of(request).cleaned()
    return redirect("upload", actions.receive(data["files"], data["agent"], actor=request.actor).id)


@page("GET", needs=Ability.IMPORT)
def upload_page(request: PageRequest, upload_id: str) -> HttpResponse:
    upload = Upload.objects.find(upload_id, request.actor)
    if request.htmx and request.GET.get("seen") == upload.stage:
        return unchanged()
    template = f"runs/{'upload_body' if request.htmx else 'upload'}.html"
    return render(request, template, {"upload": upload})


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
