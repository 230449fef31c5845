"""The run page: its forms, the fragments that it polls for, and each of its steps in full."""

from collections import defaultdict

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import reswap, retarget, trigger_client_event

from agentdesk.runtime import actions, in_force, privacy
from agentdesk.web.display.links import step_url
from agentdesk.web.forms import Choice, Flag, Form, Lines, Number, Text
from agentdesk.web.masks import revealable, revealed_until
from agentdesk.web.pages import PageRequest, page, render_form, saved_as, unchanged
from agentdesk.web.runs import staleness, tree
from traces import erasure, masking, payloads, steps
from traces.actors import Ability
from traces.analysis.summary import Summary
from traces.expressions import unindexed
from traces.models import Call, Run, Step
from traces.payloads import JsonObject
from traces.refusals import Invalid, NotFound, Refusal
from traces.search import finder, query
from traces.vocabulary import CallStatus, StepKind, Verdict

STEPS_PER_PAGE = 50
_LEAD_IN = 12  # A link to a step shows this many steps before it.
_MATCHES_SHOWN, _REDRAWN = 50, 500


class PlaceForm(Form):
    """The address says where in the run to begin: `at` a step, or `after` one."""

    at = Text()
    after = Number(initial=0)
    read = Text()  # The page shows the run's spans as they had been read at this point.


@page("GET")
@revealable
def run_page(request: PageRequest, run_id: str) -> HttpResponse:
    return render_run(request, Run.objects.find(run_id, request.actor))


class MessageForm(staleness.RunForm):
    input = Lines()
    interrupt = Flag()


@page("POST", needs=Ability.RUN)
def send_message(request: PageRequest, run_id: str) -> HttpResponse:
    run, form = Run.objects.find(run_id, request.actor), MessageForm.of(request)
    with form.attempt():
        data = form.cleaned()
        if interrupt := data["interrupt"]:
            form.require_seen(run, staleness.MESSAGES | staleness.DECISIONS_ON_OPEN_CALLS)
        run = actions.send_message(run, data["input"], interrupt=interrupt, actor=request.actor)
        return redirect(step_url(run.id, run.step_count))
    return render_run(request, run, form.error)


@page("POST", needs=Ability.RUN)
def retry(request: PageRequest, run_id: str) -> HttpResponse:
    run, form = Run.objects.find(run_id, request.actor), staleness.RunForm.of(request)
    with form.attempt():
        form.require_seen(run, staleness.MESSAGES)
        actions.retry_run(run, actor=request.actor)
        return redirect("run", run.id)
    return render_run(request, run, form.error)


@page("POST", needs=Ability.RUN)
def cancel(request: PageRequest, run_id: str) -> HttpResponse:
    run, form = Run.objects.find(run_id, request.actor), staleness.RunForm.of(request)
    with form.attempt():
        form.require_seen(run, staleness.MESSAGES)
        actions.cancel_run(run, actor=request.actor)
        return redirect("run", run.id)
    return render_run(request, run, form.error)


class ReviewForm(staleness.RunForm):
    verdict = Choice(Verdict, "Mark the run as good or bad.")
    failure_class = Text()
    note = Text()


@page("POST", needs=Ability.REVIEW)
def review(request: PageRequest, run_id: str) -> HttpResponse:
    run, form = Run.objects.find(run_id, request.actor), ReviewForm.of(request)
    with form.attempt():
        data = form.cleaned()
        form.require_seen(run, staleness.REVIEWS)
        kind = data["failure_class"] if data["verdict"] == Verdict.BAD else None
        run = actions.review_run(run, data["verdict"], data["note"], kind, actor=request.actor)
        return redirect(step_url(run.id, run.step_count))
    return render_run(request, run, form.error)


@page("GET")
@revealable
def run_summary(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    progress = _progress(run)
    if request.GET.get("seen") == progress["version"]:
        return unchanged()
    return render(
        request, "runs/run_summary.html", progress | {"summary": Summary(run, request.actor)}
    )


@page("GET")
@revealable
def run_steps(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    given = PlaceForm(request.GET).cleaned()
    if run.trace and given["read"] != _read(run):  # Late spans may have moved any step.
        again = _steps(run, 0, min(given["after"] + STEPS_PER_PAGE, _REDRAWN))
        answer = render(request, "runs/run_steps.html", _progress(run) | again)
        if not given["read"].startswith(f"{run.spans_read}-"):
            trigger_client_event(answer, "spans-read")
        return reswap(retarget(answer, "#steps"), "innerHTML")
    shown = _progress(run) | _steps(run, given["after"])
    if shown["live"] and not shown["steps"] and request.GET.get("drafted") == shown["drafted"]:
        return unchanged()
    return render(request, "runs/run_steps.html", shown)


@page("GET")
@revealable
def run_matches(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    return render(request, "runs/run_matches.html", _matches(request, run))


@page("GET")
@revealable
def step_in_full(request: PageRequest, run_id: str, place: str) -> HttpResponse:
    step = find_step(request, run_id, place)
    context = {"run": step.run, "step": step, "proposed": _proposed([step])}
    return render(request, "runs/step.html", context)


@page("GET")
@revealable
def download(request: PageRequest, run_id: str, place: str) -> HttpResponse:
    """A step downloads as its result if it has one, and otherwise as it is stored."""
    step = find_step(request, run_id, place)
    content = step.content
    has_result = isinstance(content, steps.Outcome) and content.status and not content.error
    value = step.whole_result if has_result else step.body
    if isinstance(value, str) and payloads.encodable(value) == value:
        kind, suffix = "text/plain; charset=utf-8", "txt"
    else:
        value, kind, suffix = payloads.dumps(payloads.finite(value)), "application/json", "json"
    return HttpResponse(value, kind, headers=saved_as(f"{step.public_id}.{suffix}"))


def render_run(request: PageRequest, run: Run, error: Refusal | None = None) -> HttpResponse:
    if run.erased_at:
        copies = Run.objects.filter(pk__in=[each.id for each in erasure.replays_of(run)])
        replays = copies.visible_to(request.actor).order_by("created_at")
        return render_form(request, "runs/erased.html", error, run=run, runs=replays)
    place = PlaceForm(request.GET).cleaned()["at"]
    at = _ordinal(run, step := run.steps.at(place) if place else None, place)
    if step and step.span and step.place != place:  # The link is older than a span that came late.
        return redirect(step_url(run.id, step.place, request.GET.get("q", "")))
    after = 0 if at <= STEPS_PER_PAGE else at - _LEAD_IN
    context = _progress(run) | _steps(run, after) | _matches(request, run)
    earlier = run.steps.order_by(*run.step_order)[max(0, after - STEPS_PER_PAGE + _LEAD_IN) :]
    context |= {"summary": Summary(run, request.actor), "tree": tree.of(request, run)}
    context["revealed_until"] = not masking.current() and revealed_until(request, run.id)
    context["has_masks"] = request.actor.can(Ability.MANAGE) and privacy.hides_anything(run)
    context["classes"] = in_force.current().config.review.all_classes
    context["earlier"] = earlier[0].place if after else ""
    return render_form(request, "runs/run.html", error, **context)


def _ordinal(run: Run, step: Step | None, place: str) -> int:
    """How many steps the page lists up to this one. A position past the end stands for the end."""
    if step and run.is_joined:
        before = Q(at__lt=step.at) | Q(at=step.at, position__lte=step.position)
        return run.steps.filter(before).count()
    return step.position if step else run.step_count if place.isdecimal() and int(place[:9]) else 0


def _read(run: Run) -> str:
    """This changes whenever the steps that a page shows may have moved."""
    return f"{run.spans_read}-{run.reported_calls}-{run.step_count * run.is_joined}"


def _matches(request: PageRequest, run: Run) -> JsonObject:
    words = request.GET.get("q", "").strip()
    context = {"run": run, "words": words, "search_error": None}
    try:
        needles = query.parse(words).wanted
    except Invalid as error:
        return context | {"search_error": error}
    found = finder.within(run, needles, _MATCHES_SHOWN + 1) if needles else []
    return context | {"snippets": found[:_MATCHES_SHOWN], "more": len(found) > _MATCHES_SHOWN}


def _progress(run: Run) -> JsonObject:
    """Call this before `_steps`, so that a run that ends meanwhile still shows its last steps."""
    open_calls = list(Call.objects.filter(run=run).open().order_by("-risk", "number"))
    running = sum(call.status == CallStatus.RUNNING for call in open_calls)
    resumes = run.resumes_at.timestamp() if run.resumes_at else 0
    waiting = (CallStatus.PENDING, CallStatus.UNKNOWN)
    return {
        "run": run,
        "version": f"{run.step_count}-{run.status}-{running}-{resumes:.0f}-{run.spans_read}",
        "live": run.ended_at is None or bool(open_calls) or run.is_unread,
        "needs_people": [call for call in open_calls if call.status in waiting],
    }


def _steps(run: Run, after: int, most: int = STEPS_PER_PAGE) -> JsonObject:
    """`after` counts the steps that are listed before these."""
    ordered = run.steps.select_related("call").order_by(*run.step_order)
    shown = list((ordered[after:] if run.is_joined else ordered.filter(position__gt=after))[:most])
    last, total = after + len(shown), ordered.count() if run.is_joined else run.step_count
    return {
        "steps": shown,
        "proposed": _proposed(shown),
        "after": after,
        "last": last,
        "read": _read(run),
        "drafted": payloads.sha256(run.draft)[:8],
        "left": max(0, total - last),
        "longest": max([1, *(s.duration_ms or 0 for s in shown if s.kind != StepKind.DECISION)]),
    }


def _proposed(shown: list[Step]) -> dict[int, list[Call]]:
    """Returns the calls that the turns among these steps proposed, by the id of their turn."""
    by_turn = defaultdict(list)
    own = Call.objects.alias(took_over_from=unindexed("follows")).filter(took_over_from=None)
    for call in own.filter(turn__in=shown).order_by("number"):
        by_turn[call.turn_id].append(call)
    return by_turn


def find_step(request: PageRequest, run_id: str, place: str) -> Step:
    step = Run.objects.find(run_id, request.actor).steps.at(place)
    if step is None:
        raise NotFound("This run has no such step.")
    return step
