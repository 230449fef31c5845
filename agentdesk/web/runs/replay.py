"""The page from which a run is replayed."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.runtime import in_force, replays
from agentdesk.web.forms import Choice, Form, Text, as_typed
from agentdesk.web.pages import PageRequest, page, render_form
from traces import payloads, steps
from traces.actors import Ability, Actor
from traces.lifecycle.runs import require_content
from traces.models import Call, Run
from traces.payloads import JsonObject
from traces.replay import archive, lineage
from traces.vocabulary import Mode, Risk


class ReplayForm(Form):
    mode = Choice(replays.MODES, "Choose how to replay the run.")
    agent = Text(empty_value=None)
    model = Text(empty_value=None)
    system = forms.Field(required=False)
    input = forms.Field(required=False)

    def changes(self, shown: JsonObject) -> replays.Changes:
        """Only a dry replay changes the model or the texts. A text left as shown is no change."""
        data = self.cleaned_data
        if data["mode"] != Mode.DRY:
            return replays.Changes(data["agent"])
        texts = {
            name: as_typed(data[name])
            for name in ("system", "input")
            if data[name] is not None
            and data[name].splitlines() != payloads.encodable(shown[name]).splitlines()
        }
        return replays.Changes(data["agent"], data["model"], **texts)


@page("GET", "POST", needs=Ability.RUN)
def replay(request: PageRequest, run_id: str) -> HttpResponse:
    run, from_step = Run.objects.find(run_id, request.actor), request.GET.get("from_step")
    form, shown = ReplayForm.of(request), _describe(run, from_step, request.actor)
    if form.is_valid():
        with form.attempt():
            mode, changes = form.cleaned_data["mode"], form.changes(shown)
            made = replays.replay(run, mode, from_step, changes, actor=request.actor)
            return redirect("compare", made.id)
    return render_form(request, "runs/replay.html", form.error, **shown)


def _describe(run: Run, from_step: str | None, actor: Actor) -> JsonObject:
    require_content(run)
    config, old = in_force.seen_by(actor), archive.load_one(run.id)
    point = lineage.fork_point(old, lineage.position_of(run, from_step))
    before = (step.content for step in old.steps[: point - 1])
    said = [content.text for content in before if isinstance(content, steps.Message)]
    agent = config.agents.get(run.agent)
    live = [each for each in lineage.family(run) if each.mode == Mode.LIVE]
    effects = Call.objects.filter(run__in=live, attempts__gt=0).exclude(risk=Risk.L1)
    return {
        "run": run,
        "point": point if from_step else None,
        "agent": agent,
        "agents": list(filter(actor.may_run, config.agents)),
        "config": config,
        "needs_agent": not agent and replays.lacks_declarations(old),
        "system": agent.system if agent else old.system,
        "input": said[-1] if said else "",
        "has_message": bool(said),
        "effects": effects.order_by("started_at"),
    }
