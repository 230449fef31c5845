"""Suites: the list, one suite's page, and making, loading, exporting and removing one."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.experiments import files, results, suites
from agentdesk.experiments.models import Case, Suite
from agentdesk.web.forms import Flag, Form, Text
from agentdesk.web.pages import PageRequest, page, render_form, saved_as
from traces.actors import Ability

PER_PAGE, _LATEST = 50, 10


@page("GET", needs=Ability.READ_ALL)
def suite_list(request: PageRequest) -> HttpResponse:
    cases = Case.objects.visible_to(request.actor).filter(is_current=True)
    sizes = dict(cases.values_list("suite").annotate(Count("id")))
    visible = Suite.objects.visible_to(request.actor)
    shown = Paginator(visible.order_by("-at"), 20).get_page(request.GET.get("page"))
    rows = [(suite, sizes.get(suite.name, 0), _latest(request, suite, 1)) for suite in shown]
    return render(request, "experiments/suites.html", {"rows": rows, "shown": shown})


@page("GET", needs=Ability.READ_ALL)
def suite_page(request: PageRequest, name: str) -> HttpResponse:
    suite = suites.find(name, request.actor)
    cases = Paginator(suites.cases_of(suite, request.actor).defer("scene"), PER_PAGE)
    context = {
        "suite": suite,
        "shown": cases.get_page(request.GET.get("page")),
        "reports": _latest(request, suite, _LATEST),
        "older": suites.experiments_on(suite, request.actor).defer("system")[_LATEST:],
    }
    return render(request, "experiments/suite.html", context)


class SearchForm(Form):
    name = Text(strip=True)
    q = Text()
    failed_calls = Flag()


@page("GET", "POST", needs=Ability.REVIEW)
def make_suite(request: PageRequest) -> HttpResponse:
    form = SearchForm.of(request)
    if form.is_valid():
        with form.attempt():
            return to_suite(request, suites.make(**form.cleaned_data, actor=request.actor))
    return render_form(request, "experiments/make.html", form.error)


class FileForm(Form):
    name = Text(strip=True)
    file = forms.FileField(
        error_messages={"required": "Choose a suite's file.", "empty": "That file is empty."}
    )


@page("GET", "POST", needs=Ability.REVIEW)
def load_suite(request: PageRequest) -> HttpResponse:
    form = FileForm.of(request)
    if form.is_valid():
        name, upload = form.cleaned_data["name"], form.cleaned_data["file"]
        with form.attempt():
            found = files.read(upload, upload.name)
            added = suites.add(name or found.name, found.cases, actor=request.actor)
            return to_suite(request, added)
    return render_form(request, "experiments/load.html", form.error)


@page("POST", needs=Ability.READ_ALL)
def export_suite(request: PageRequest, name: str) -> HttpResponse:
    suite = suites.find(name, request.actor)
    text, headers = files.export(suite, actor=request.actor), saved_as(f"{suite.name}.json")
    return HttpResponse(text, content_type="application/json", headers=headers)


@page("POST", needs=Ability.REVIEW)
def remove_suite(request: PageRequest, name: str) -> HttpResponse:
    suites.remove(suites.find(name, request.actor), actor=request.actor)
    messages.success(request, f"The suite {name} was removed.")
    return redirect("suites")


def to_suite(request: PageRequest, added: suites.Added) -> HttpResponse:
    is_whole = added.cases and not added.left_out
    messages.add_message(request, messages.SUCCESS if is_whole else messages.WARNING, added.summary)
    return redirect("suite", added.suite.name)


def _latest(request: PageRequest, suite: Suite, most: int) -> list[results.Report]:
    latest = suites.experiments_on(suite, request.actor)[:most]
    return [results.report(experiment, request.actor) for experiment in latest]
