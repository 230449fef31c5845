"""Cases: adding them from a run, and reading, editing and removing one."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.experiments import suites
from agentdesk.experiments.cases import Expectation, Wanted
from agentdesk.experiments.models import Case, Suite
from agentdesk.web.experiments.suite_pages import to_suite
from agentdesk.web.forms import Choice, Flag, Form, Lines, Many, Text
from agentdesk.web.pages import PageRequest, page, render_form
from traces import payloads
from traces.actors import Ability
from traces.models import Run
from traces.refusals import Invalid
from traces.vocabulary import StepKind


class AddForm(Form):
    name = Text(strip=True)
    keys = Many()


@page("GET", "POST", needs=Ability.REVIEW)
def add_cases(request: PageRequest, run_id: str) -> HttpResponse:
    run, form = Run.objects.find(run_id, request.actor), AddForm.of(request)
    if form.is_valid():
        with form.attempt():
            added = suites.add_from_run(run=run, **form.cleaned_data, actor=request.actor)
            return to_suite(request, added)
    names = [suite.name for suite in Suite.objects.visible_to(request.actor).order_by("-at")]
    context = {"run": run, "labels": suites.labels_of(run).offered(), "names": names}
    context["has_turn"] = run.steps.filter(kind=StepKind.TURN, position__gt=run.inherited).exists()
    return render_form(request, "experiments/add.html", form.error, **context)


class CaseForm(Form):
    kind = Choice(Wanted, "Choose what the model should do.", required=False)
    tool = Text(strip=True)
    arguments = Lines()
    ignore = Text()
    note = Lines()
    remove = Flag()

    def expectation(self, old: Expectation) -> Expectation:
        typed = self.cleaned_data
        kind = typed["kind"] or old.kind
        if kind not in (Wanted.CALL, Wanted.NO_CALL):
            return Expectation(kind=kind)
        if not typed["tool"]:
            raise Invalid("Name the tool that the case is about.")
        try:
            arguments = payloads.loads_strictly(typed["arguments"])
        except ValueError as error:
            raise Invalid(f"The arguments are not valid JSON: {error}") from None
        if not isinstance(arguments, dict) and arguments != old.arguments:
            raise Invalid("The arguments must be a JSON object.")
        ignore = [*filter(None, map(str.strip, typed["ignore"].split(",")))]
        return Expectation(kind=kind, tool=typed["tool"], arguments=arguments, ignore=ignore)


@page("GET", "POST", needs=Ability.READ_ALL)
def case_page(request: PageRequest, case_id: str) -> HttpResponse:
    case, form = Case.objects.find(case_id, request.actor), CaseForm.of(request)
    if form.is_valid():
        request.actor.require(Ability.REVIEW)
        with form.attempt():
            if form.cleaned_data["remove"]:
                suites.remove_case(case, actor=request.actor)
                messages.success(request, "The case was removed.")
            else:
                expect = form.expectation(case.gist.expect)
                suites.edit_case(case, expect, form.cleaned_data["note"], actor=request.actor)
                messages.success(request, "The case was saved.")
            return redirect("suite", case.suite_id)
    return render_form(request, "experiments/case.html", form.error, case=case, kinds=list(Wanted))
