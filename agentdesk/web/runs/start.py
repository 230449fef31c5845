"""The page on which a run is started."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.config import Config
from agentdesk.runtime import actions, in_force
from agentdesk.web.forms import Form, Lines, Text
from agentdesk.web.pages import PageRequest, page, render_form
from traces import payloads
from traces.actors import Ability


class StartForm(Form):
    agent = Text()
    input = Lines()
    context = Text(strip=True, empty_value="{}")

    def clean_context(self) -> payloads.JsonObject:
        try:
            context = payloads.loads_strictly(self.cleaned_data["context"])
        except ValueError as error:
            raise forms.ValidationError(f"The context is not valid JSON: {error}") from None
        if not isinstance(context, dict):
            example = '{"customer": "c-42"}'
            raise forms.ValidationError(f"The context must be a JSON object, such as {example}.")
        return context


@page("GET", "POST", needs=Ability.RUN)
def start(request: PageRequest) -> HttpResponse:
    form, actor = StartForm.of(request), request.actor
    if form.is_valid():
        with form.attempt():
            data = form.cleaned_data
            run = actions.start_run(data["agent"], data["input"], data["context"], actor=actor)
            return redirect("run", run.id)
    config = in_force.seen_by(actor)
    usable = {name: each for name, each in config.agents.items() if each.model in config.models}
    agents = {name: each for name, each in usable.items() if actor.may_run(name)}
    examples = {name: _examples(config, name) for name in agents}
    context = {"agents": agents, "config": config, "examples": examples}
    return render_form(request, "runs/start.html", form.error, **context)


def _examples(config: Config, agent: str) -> list[str]:
    """Agents may share a scripted model, so scenes that call another's tools are left out."""
    others = config.tools.keys() - config.tools_of(agent).keys()
    return [
        scene.example
        for scene in config.models[config.agents[agent].model or ""].scenes
        if scene.example and not any(c.tool in others for turn in scene.turns for c in turn.calls)
    ]
