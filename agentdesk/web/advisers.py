"""The pages of advisers: how each has compared with people, and trials of drafts."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.advisers import actions, agreement
from agentdesk.advisers.models import Consultation, Trial
from agentdesk.config import Adviser
from agentdesk.runtime import in_force
from agentdesk.settings_file import writer
from agentdesk.web.forms import Form, Lines, Number, Text
from agentdesk.web.pages import PageRequest, page, render_form, unchanged
from traces.actors import Ability
from traces.refusals import NotFound
from traces.text import one_line


@page("GET", needs=Ability.READ_ALL)
def adviser_list(request: PageRequest) -> HttpResponse:
    advisers = in_force.current().config.advisers
    context = {
        "advisers": [(name, each, _record(request, name)) for name, each in advisers.items()],
        "trials": Trial.objects.visible_to(request.actor).order_by("-at")[:20],
    }
    return render(request, "advisers/list.html", context)


@page("GET", needs=Ability.READ_ALL)
def adviser_page(request: PageRequest, name: str) -> HttpResponse:
    """An adviser that has left the settings keeps its page, since old cards link to it."""
    adviser, record = in_force.current().config.advisers.get(name), _record(request, name)
    if not (adviser or record.cases):
        raise NotFound("There is no such adviser.")
    return render(
        request, "advisers/adviser.html", {"name": name, "adviser": adviser, "record": record}
    )


class TrialForm(Form):
    model = Text()
    tools = Text()
    instructions = Lines()
    most = Number(initial=0)


@page("GET", "POST", needs=Ability.DECIDE)
def start_trial(request: PageRequest) -> HttpResponse:
    """`like` names an adviser or an earlier trial, from which the form starts."""
    form, config = TrialForm.of(request), in_force.current().config
    like = request.GET.get("like", "")
    earlier = Trial.objects.visible_to(request.actor).filter(pk=one_line(like)).first()
    draft = earlier.adviser if earlier else config.advisers.get(like, Adviser(model=""))
    if form.is_valid():
        typed = form.cleaned_data
        tools = typed["tools"].replace(",", " ").split() or ["*"]
        draft = Adviser(model=typed["model"], tools=tools, instructions=typed["instructions"])
        with form.attempt():
            trial = actions.start_trial(draft, typed["most"], actor=request.actor)
            return redirect("trial", trial.id)
    context = {"draft": draft, "models": list(config.models), "most": actions.MAX_TRIED}
    return render_form(request, "advisers/start_trial.html", form.error, **context)


@page("GET", needs=Ability.READ_ALL)
def trial_page(request: PageRequest, trial_id: str) -> HttpResponse:
    trial = Trial.objects.find(trial_id, request.actor)
    record = _record(request, trial.id)
    if request.htmx and request.GET.get("seen") == str(record.waiting):
        return unchanged()
    table = writer.adviser("policy", trial.adviser)
    template = f"advisers/{'trial_body' if request.htmx else 'trial'}.html"
    return render(request, template, {"trial": trial, "record": record, "table": table})


def _record(request: PageRequest, adviser: str) -> agreement.Agreement:
    return agreement.of(Consultation.objects.visible_to(request.actor).filter(adviser=adviser))
