"""The page from which a run is replayed."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import in_force, replays
from agentdesk.web.access import PageRequest, page
from traces import payloads
from traces.actors import Ability
from traces.models import Call, Run
from traces.payloads import JsonObject
from traces.refusals import Invalid, Refusal
from traces.replay import archive, lineage
from traces.vocabulary import Mode, Risk, StepKind


@page("GET", "POST", needs=Ability.RUN)
def replay(request: PageRequest, run_id: str) -> HttpResponse:
    run, from_step = Run.objects.find(run_id, request.actor), request.GET.get("from_step")
    shown, status = _describe(run, from_step), 200
    if request.method == "POST":
        try:
            if (mode := request.POST.get("mode", "")) not in replays.MODES:
                raise Invalid("Choose how to replay the run.")
            changes = _changes(request, Mode(mode), shown)
            made = replays.replay(run, Mode(mode), from_step, changes, actor=request.actor)
            return redirect("compare", made.id)
        except Refusal as refusal:
            shown["error"], status = refusal, refusal.status
    return render(request, "runs/replay.html", shown, status=status)


def _describe(run: Run, from_step: str | None) -> JsonObject:
    config, old = in_force.current().config, archive.load_one(run.id)
    point = lineage.fork_point(old, lineage.position_of(run, from_step))
    said = [step.body["text"] for step in old.steps[: point - 1] if step.kind == StepKind.MESSAGE]
    agent = config.agents.get(run.agent)
    live = [each for each in lineage.family(run) if each.mode == Mode.LIVE]
    effects = Call.objects.filter(run__in=live, attempts__gt=0).exclude(risk=Risk.L1)
    return {
        "run": run,
        "point": point if from_step else None,
        "agent": agent,
        "agents": list(config.agents),
        "models": list(config.models),
        "system": agent.system if agent else old.system,
        "input": said[-1] if said else "",
        "effects": effects.order_by("started_at"),
    }


def _changes(request: PageRequest, mode: Mode, shown: JsonObject) -> replays.Changes:
    def changed(name: str) -> str | None:
        """Browsers send every line ending as CRLF."""
        typed, given = request.POST.get(name), payloads.encodable(shown[name])
        if typed is None or typed.splitlines() == given.splitlines():
            return None
        return typed.replace("\r\n", "\n")

    agent = request.POST.get("agent") or None
    if mode != Mode.DRY:
        return replays.Changes(agent)
    model = request.POST.get("model") or None
    return replays.Changes(agent, model, changed("system"), changed("input"))
