"""The run page, which follows a live run by polling."""

from itertools import islice

from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from traces import actions, erasure, history, payloads
from traces.actors import Ability
from traces.display.links import step_url
from traces.formats import openai_chat
from traces.models import Run, Step
from traces.payloads import JsonObject
from traces.refusals import Invalid, NotFound, Refusal
from traces.search import find, query
from traces.timeline import timeline
from traces.views.access import PageRequest, page, unchanged
from traces.vocabulary import (
    ESCALATION,
    NEVER_RAN,
    CallStatus,
    FailureClass,
    RunStatus,
    StepKind,
    Verdict,
)

STEPS_PER_PAGE = 60
_LEAD_IN = 12  # steps that are shown before the one that a link names
_CALLS_IN_SUMMARY = 12
_MATCHES_SHOWN, _MESSAGES_SHOWN = 50, 200


@page("GET")
def run_page(request: PageRequest, run_id: str) -> HttpResponse:
    return render_run(request, Run.objects.find(run_id, request.actor))


def render_run(request: PageRequest, run: Run, status: int = 200, **more: object) -> HttpResponse:
    if run.erased_at:
        shown = {"run": run, "runs": erasure.replays_of(run)} | more
        return render(request, "traces/erased.html", shown, status=status)
    at = min(_number(request, "at"), run.step_count)
    after = 0 if at <= STEPS_PER_PAGE else at - _LEAD_IN
    context = _summary(run) | _steps(run, after) | _matches(request, run) | more
    context |= {"classes": list(FailureClass), "earlier": after - STEPS_PER_PAGE + _LEAD_IN + 1}
    return render(request, "traces/run.html", context, status=status)


@page("GET")
def run_matches(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    return render(request, "traces/run_matches.html", _matches(request, run))


@page("POST", needs=Ability.REVIEW)
def review(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    verdict, kind = request.POST.get("verdict", ""), request.POST.get("failure_class", "")
    try:
        if verdict not in list(Verdict) or kind not in ("", *FailureClass):
            raise Invalid("Mark the run as good or bad.")
        failure_class = FailureClass(kind) if kind and verdict == Verdict.BAD else None
        note = request.POST.get("note", "")
        run = actions.review(run, Verdict(verdict), note, failure_class, actor=request.actor)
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
    return render(
        request, "traces/sent.html", context | {"earlier": len(sent.messages) - len(shown)}
    )


@page("GET")
def run_summary(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    if request.GET.get("seen") == _version(run):
        return unchanged()
    return render(request, "traces/run_summary.html", _summary(run))


@page("GET")
def run_steps(request: PageRequest, run_id: str) -> HttpResponse:
    context = _steps(Run.objects.find(run_id, request.actor), _number(request, "after"))
    if (
        context["live"]
        and not context["steps"]
        and request.GET.get("drafted") == context["drafted"]
    ):
        return unchanged()
    return render(request, "traces/run_steps.html", context)


@page("GET")
def step_in_full(request: PageRequest, run_id: str, position: int) -> HttpResponse:
    step = _find_step(request, run_id, position)
    return render(request, "traces/step.html", {"run": step.run, "step": step, "full": True})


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
    found = list(islice(find.within(run, needles), _MATCHES_SHOWN + 1)) if needles else []
    more = len(found) > _MATCHES_SHOWN
    return {"run": run, "words": words, "snippets": found[:_MATCHES_SHOWN], "more_matches": more}


def _with_calls(steps: QuerySet[Step]) -> QuerySet[Step]:
    """Steps with all that their templates read."""
    return steps.select_related("call").prefetch_related("proposed_calls")


def _summary(run: Run) -> JsonObject:
    own = run.calls.filter(turn__position__gt=run.inherited) if run.inherited else run.calls.all()
    calls = own.order_by("-risk", "number")
    ran = Q(attempts__gt=0) if run.is_real else ~Q(status__in=NEVER_RAN)
    refused = ~ran & Q(ended_at__isnull=False) & ~Q(tool=ESCALATION)
    counts = calls.aggregate(ran=Count("id", filter=ran), refused=Count("id", filter=refused))
    messages = run.steps.filter(kind=StepKind.MESSAGE).order_by("position")
    first = messages.first()
    last = messages.last() if run.round > 1 else None  # each later message begins a round
    errors = run.steps.filter(kind=StepKind.ERROR, call=None).order_by("position")
    stopped = errors.last() if run.status == RunStatus.FAILED else None
    return {
        "run": run,
        "version": _version(run),
        "live": _is_live(run),
        "input": first,
        "last_message": last if last != first else None,
        "stopped": stopped,
        "needs_people": calls.open().filter(status__in=[CallStatus.PENDING, CallStatus.UNKNOWN]),
        "ran": calls.filter(ran)[:_CALLS_IN_SUMMARY],
        "more_ran": max(0, counts["ran"] - _CALLS_IN_SUMMARY),
        "refused": calls.filter(refused)[:_CALLS_IN_SUMMARY],
        "more_refused": max(0, counts["refused"] - _CALLS_IN_SUMMARY),
        "failures": _failures(run, stopped),
        "timeline": timeline(run),
        "replays": run.replays.order_by("-created_at")[:10],
    }


def _failures(run: Run, stopped: Step | None) -> list[tuple[FailureClass, int, int]]:
    """Each class with its count and the position of its first step, the earliest first."""
    grouped = (
        run.calls.filter(outcome__isnull=False).exclude(error_type="").values_list("error_type")
    )
    found = list(grouped.annotate(Count("id"), Min("outcome__position")))
    found += [(run.stop_reason, 1, stopped.position)] if stopped else []
    classes = [
        (kind, sum(number for _, number, _ in rows), min(position for _, _, position in rows))
        for kind in FailureClass
        if (rows := [row for row in found if row[0] in kind.errors])
    ]
    return sorted(classes, key=lambda each: each[2])


def _steps(run: Run, after: int) -> JsonObject:
    live = _is_live(run)  # read first, so that the last steps of a run that ends now are included
    later = run.steps.filter(position__gt=after).order_by("position")
    steps = list(_with_calls(later)[:STEPS_PER_PAGE])
    last = steps[-1].position if steps else after
    remaining = max(0, run.step_count - last)
    return {
        "run": run,
        "live": live,
        "steps": steps,
        "after": after,
        "last": last,
        "drafted": payloads.sha256(run.draft)[:8],
        "left": remaining,
        "longest": max([1, *(s.duration_ms or 0 for s in steps if s.kind != StepKind.DECISION)]),
    }


def _is_live(run: Run) -> bool:
    return run.ended_at is None or run.calls.open().exists()


def _version(run: Run) -> str:
    running = run.calls.open().filter(status=CallStatus.RUNNING).count()
    return f"{run.step_count}-{run.status}-{running}"


def _find_step(request: PageRequest, run_id: str, position: int) -> Step:
    step = Run.objects.find(run_id, request.actor).steps.filter(position=position).first()
    if step is None:
        raise NotFound("This run has no such step.")
    return step


def _number(request: PageRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0
