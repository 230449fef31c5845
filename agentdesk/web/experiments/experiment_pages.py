"""Experiments: starting one, following it, and comparing it with another."""

from dataclasses import replace

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.experiments import actions, plans, results, suites
from agentdesk.experiments.models import Suite
from agentdesk.experiments.plans import Change
from agentdesk.runtime import in_force
from agentdesk.web.experiments.suite_pages import PER_PAGE
from agentdesk.web.forms import Flag, Form, Lines, Number, Text
from agentdesk.web.pages import PageRequest, page, render_form, unchanged
from traces.actors import Ability, Actor
from traces.refusals import Invalid, Refusal


class ChangeForm(Form):
    system = Lines()
    model = Text()
    agent = Text()
    trials = Number(initial=0)
    estimate = Flag()


@page("GET", "POST", needs=Ability.REVIEW)
def start_experiment(request: PageRequest, name: str) -> HttpResponse:
    """`like` names an earlier experiment, from which the form starts."""
    actor, form, config = request.actor, ChangeForm.of(request), in_force.seen_by(request.actor)
    suite, like = suites.find(name, actor), request.GET.get("like")
    change = actions.change_of(actions.find(like, actor)) if like else Change()
    if form.is_valid():
        typed = form.cleaned_data
        change = Change(None, typed["model"], typed["agent"], typed["trials"])
        if typed["system"].strip() not in ("", _usual_prompt(suite, change, actor).strip()):
            change = replace(change, system=typed["system"])
        if not typed["estimate"]:
            with form.attempt():
                return redirect("experiment", actions.start(suite, change, actor=actor).id)
    context: dict[str, object] = {"suite": suite, "change": change, "config": config}
    context |= {"most": plans.MAX_TRIALS, "usual": _usual_prompt(suite, change, actor)}
    try:
        guess = actions.estimate(suite, change, actor)
        caveat = guess.with_bare_tools and results.bare_tools_caveat(guess.with_bare_tools)
        context |= {"guess": guess, "caveat": caveat}
    except Refusal as refusal:
        context |= {"guess": None, "caveat": str(refusal)}
    return render_form(request, "experiments/start.html", form.error, **context)


@page("GET", needs=Ability.READ_ALL)
def experiment_page(request: PageRequest, experiment_id: str) -> HttpResponse:
    experiment = actions.find(experiment_id, request.actor)
    report = results.report(experiment, request.actor)
    version = f"{experiment.status}-{report.done}"
    if request.htmx and request.GET.get("seen") == version:
        return unchanged()
    others = suites.experiments_on(experiment.suite, request.actor)
    only = request.GET.get("only", "")
    listed = report.where(only) if only in results.STANDINGS else report.judged
    context = {
        "experiment": experiment,
        "report": report,
        "version": version,
        "standings": results.STANDINGS,
        "shown": Paginator(listed, PER_PAGE).get_page(request.GET.get("page")),
        "others": others.exclude(pk=experiment.pk)[:20],
    }
    template = "experiment_body" if request.htmx else "experiment"
    return render(request, f"experiments/{template}.html", context)


@page("POST", needs=Ability.REVIEW)
def cancel_experiment(request: PageRequest, experiment_id: str) -> HttpResponse:
    actions.cancel(actions.find(experiment_id, request.actor), actor=request.actor)
    return redirect("experiment", experiment_id)


@page("GET", needs=Ability.READ_ALL)
def comparison(request: PageRequest, experiment_id: str, other_id: str) -> HttpResponse:
    """The earlier experiment is always on the left."""
    both = [actions.find(each, request.actor) for each in (experiment_id, other_id)]
    if both[0].suite_id != both[1].suite_id:
        raise Invalid("Only experiments on the same suite can be compared.")
    old, new = (results.report(each, request.actor) for each in sorted(both, key=lambda e: e.at))
    shown = Paginator(results.differences(old, new), PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "experiments/compare.html", {"old": old, "new": new, "shown": shown})


def _usual_prompt(suite: Suite, change: Change, actor: Actor) -> str:
    """The prompt that the cases have if the experiment names none, or "" if they have several."""
    config = in_force.seen_by(actor)
    cases = suites.cases_of(suite, actor).iterator(50)
    prompts = {plans.usual_prompt(case.spec, change, config) for case in cases}
    return prompts.pop() if len(prompts) == 1 else ""
