"""The run list and the run page, which follows a live run by polling."""

from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from traces import payloads
from traces.models import Run, Step
from traces.paging import page_of
from traces.payloads import JsonObject
from traces.refusals import NotFound
from traces.views.access import PageRequest, page, unchanged
from traces.vocabulary import CallStatus, RunStatus, StepKind

RUNS_PER_PAGE = 50
STEPS_PER_PAGE = 100
_CALLS_IN_SUMMARY = 12


@page("GET")
def run_list(request: PageRequest) -> HttpResponse:
    runs = Run.objects.visible_to(request.actor).select_related("started_by")
    status = request.GET.get("status", "")
    if status in list(RunStatus):
        runs = runs.filter(status=status)
    found = page_of(runs, ["-created_at", "-id"], request.GET.get("cursor"), RUNS_PER_PAGE)
    context = {"page": found, "status": status, "statuses": list(RunStatus)}
    return render(request, "traces/runs.html", context)


@page("GET")
def run_page(request: PageRequest, run_id: str) -> HttpResponse:
    return render_run(request, Run.objects.find(run_id, request.actor))


def render_run(request: PageRequest, run: Run, status: int = 200, **more: object) -> HttpResponse:
    at = min(_number(request, "at"), run.step_count)
    after = 0 if at <= STEPS_PER_PAGE else at - STEPS_PER_PAGE // 5
    context = _summary(run) | _steps(run, after) | more
    return render(request, "traces/run.html", context, status=status)


@page("GET")
def run_summary(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    if request.GET.get("seen") == _version(run):
        return unchanged()
    return render(request, "traces/run_summary.html", _summary(run))


@page("GET")
def run_steps(request: PageRequest, run_id: str) -> HttpResponse:
    context = _steps(Run.objects.find(run_id, request.actor), _number(request, "after"))
    if context["live"] and not context["steps"]:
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
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _with_calls(steps: QuerySet[Step]) -> QuerySet[Step]:
    """Steps with all that their templates read."""
    return steps.select_related("call").prefetch_related("proposed_calls")


def _summary(run: Run) -> JsonObject:
    calls = run.calls.order_by("-risk", "number")
    ran, refused = Q(attempts__gt=0), Q(attempts=0, ended_at__isnull=False)
    counts = calls.aggregate(ran=Count("id", filter=ran), refused=Count("id", filter=refused))
    failed = run.status == RunStatus.FAILED
    messages = run.steps.filter(kind=StepKind.MESSAGE).order_by("position")
    return {
        "run": run,
        "version": _version(run),
        "live": _is_live(run),
        "input": messages.first(),
        "last_message": messages.last() if run.round > 1 else None,
        "stopped": run.steps.filter(call=None).order_by("position").last() if failed else None,
        "needs_people": calls.open().filter(status__in=[CallStatus.PENDING, CallStatus.UNKNOWN]),
        "ran": calls.filter(ran)[:_CALLS_IN_SUMMARY],
        "more_ran": max(0, counts["ran"] - _CALLS_IN_SUMMARY),
        "refused": calls.filter(refused)[:_CALLS_IN_SUMMARY],
        "more_refused": max(0, counts["refused"] - _CALLS_IN_SUMMARY),
    }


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
        "left": remaining,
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
