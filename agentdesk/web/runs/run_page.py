"""The run page, which follows a live run by polling."""

from collections import defaultdict

from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.web.access import PageRequest, page, unchanged
from agentdesk.web.display.links import step_url
from agentdesk.web.runs import staleness
from traces import erasure, history, lifecycle, payloads
from traces.actors import Ability
from traces.analysis.summary import summarize
from traces.analysis.timeline import timeline
from traces.formats import openai_chat
from traces.models import Call, Run, Step
from traces.payloads import JsonObject
from traces.refusals import Invalid, NotFound, Refusal
from traces.search import find, query
from traces.vocabulary import CallStatus, FailureClass, StepKind, Verdict

STEPS_PER_PAGE = 50
_LEAD_IN = 12  # steps that are shown before the one that a link names
_MATCHES_SHOWN, _MESSAGES_SHOWN = 50, 200


@page("GET")
def run_page(request: PageRequest, run_id: str) -> HttpResponse:
    return render_run(request, Run.objects.find(run_id, request.actor))


def render_run(request: PageRequest, run: Run, status: int = 200, **more: object) -> HttpResponse:
    if run.erased_at:
        shown = {"run": run, "runs": erasure.replays_of(run)} | more
        return render(request, "runs/erased.html", shown, status=status)
    at = min(_number(request, "at"), run.step_count)
    after = 0 if at <= STEPS_PER_PAGE else at - _LEAD_IN
    open_calls = _open_calls(run)
    context = _summary(run, open_calls) | _steps(run, open_calls, after)
    context |= _matches(request, run) | more
    context |= {"classes": list(FailureClass), "earlier": after - STEPS_PER_PAGE + _LEAD_IN + 1}
    return render(request, "runs/run.html", context, status=status)


@page("GET")
def run_matches(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    return render(request, "runs/run_matches.html", _matches(request, run))


@page("POST", needs=Ability.REVIEW)
def review(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    verdict, kind = request.POST.get("verdict", ""), request.POST.get("failure_class", "")
    try:
        if verdict not in list(Verdict) or kind not in ("", *FailureClass):
            raise Invalid("Mark the run as good or bad.")
        failure_class = FailureClass(kind) if kind and verdict == Verdict.BAD else None
        note = request.POST.get("note", "")
        staleness.require_seen(request, run, staleness.REVIEWS)
        run = lifecycle.review(run, Verdict(verdict), note, failure_class, actor=request.actor)
    except Refusal as refusal:
        return render_run(request, run, refusal.status, error=refusal)
    return redirect(step_url(run.id, run.step_count))


@page("GET")
def sent_to_model(request: PageRequest, run_id: str, position: int) -> HttpResponse:
    step = _find_step(request, run_id, position)
    sent = history.conversation(step.run, before=position)
    if "download" in request.GET:
        text = payloads.dumps(openai_chat.write_request(sent), indent=2)
        return HttpResponse(
            text, "application/json", headers=_saved_as(f"{step.public_id}-sent.json")
        )
    shown = [(type(message).__name__, message) for message in sent.messages[-_MESSAGES_SHOWN:]]
    context = {"run": step.run, "step": step, "sent": sent, "shown": shown}
    return render(request, "runs/sent.html", context | {"earlier": len(sent.messages) - len(shown)})


@page("GET")
def run_summary(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    open_calls = _open_calls(run)
    if request.GET.get("seen") == _version(run, open_calls):
        return unchanged()
    return render(request, "runs/run_summary.html", _summary(run, open_calls))


@page("GET")
def run_steps(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    context = _steps(run, _open_calls(run), _number(request, "after"))
    if (
        context["live"]
        and not context["steps"]
        and request.GET.get("drafted") == context["drafted"]
    ):
        return unchanged()
    return render(request, "runs/run_steps.html", context)


@page("GET")
def step_in_full(request: PageRequest, run_id: str, position: int) -> HttpResponse:
    step = _find_step(request, run_id, position)
    context = {"run": step.run, "step": step, "proposed": _proposed(run_id, position - 1, position)}
    return render(request, "runs/step.html", context | {"full": True})


@page("GET")
def download(request: PageRequest, run_id: str, position: int) -> HttpResponse:
    """A result that is text downloads as that text, and anything else as JSON."""
    step = _find_step(request, run_id, position)
    value = step.whole_result if {"result", "excerpt"} & set(step.body) else step.body
    is_text = isinstance(value, str) and payloads.encodable(value) == value
    name = f"{step.public_id}.{'txt' if is_text else 'json'}"
    return HttpResponse(
        value if is_text else payloads.dumps(payloads.finite(value)),
        content_type="text/plain; charset=utf-8" if is_text else "application/json",
        headers=_saved_as(name),
    )


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _matches(request: PageRequest, run: Run) -> JsonObject:
    words = request.GET.get("q", "").strip()
    try:
        needles = query.parse(words).wanted
    except Invalid as error:
        return {"run": run, "words": words, "search_error": error}
    found = find.within(run, needles, _MATCHES_SHOWN + 1) if needles else []
    more = len(found) > _MATCHES_SHOWN
    return {"run": run, "words": words, "snippets": found[:_MATCHES_SHOWN], "more_matches": more}


def _summary(run: Run, open_calls: list[Call]) -> JsonObject:
    waiting = (CallStatus.PENDING, CallStatus.UNKNOWN)
    return {
        "run": run,
        "version": _version(run, open_calls),
        "live": _is_live(run, open_calls),
        "needs_people": [call for call in open_calls if call.status in waiting],
        "summary": summarize(run),
        "timeline": timeline(run),
    }


def _steps(run: Run, open_calls: list[Call], after: int) -> JsonObject:
    """Read `open_calls` first, so that the last steps of a run that ends now are included."""
    later = run.steps.filter(position__gt=after).select_related("call").order_by("position")
    steps = list(later[:STEPS_PER_PAGE])
    last = steps[-1].position if steps else after
    return {
        "run": run,
        "live": _is_live(run, open_calls),
        "steps": steps,
        "proposed": _proposed(run.id, after, last),
        "after": after,
        "last": last,
        "drafted": payloads.sha256(run.draft)[:8],
        "left": max(0, run.step_count - last),
        "longest": max([1, *(s.duration_ms or 0 for s in steps if s.kind != StepKind.DECISION)]),
    }


def _proposed(run_id: str, after: int, last: int) -> dict[int, list[Call]]:
    """The calls of those steps, by the id of their turn."""
    by_turn = defaultdict(list)
    calls = Call.objects.filter(turn__run=run_id, turn__position__range=(after + 1, last))
    for call in calls.filter(follows=None).order_by("number"):
        by_turn[call.turn_id].append(call)
    return by_turn


def _open_calls(run: Run) -> list[Call]:
    return list(Call.objects.filter(run=run).open().order_by("-risk", "number"))


def _is_live(run: Run, open_calls: list[Call]) -> bool:
    return run.ended_at is None or bool(open_calls)


def _version(run: Run, open_calls: list[Call]) -> str:
    running = sum(call.status == CallStatus.RUNNING for call in open_calls)
    return f"{run.step_count}-{run.status}-{running}"


def _find_step(request: PageRequest, run_id: str, position: int) -> Step:
    step = Run.objects.find(run_id, request.actor).steps.filter(position=position).first()
    if step is None:
        raise NotFound("This run has no such step.")
    return step


def _number(request: PageRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
