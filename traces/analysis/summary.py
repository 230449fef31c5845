"""The top of a run's page: what was asked, what ran, what did not, and what went wrong."""

from typing import NamedTuple

from django.db.models import Count, Min, Q

from traces.actors import Actor
from traces.analysis.timeline import timeline
from traces.formats.fields import objects, word
from traces.models import REPORTED, Call, Run, Step, span
from traces.models.call import THE_DESKS
from traces.payloads import JsonObject
from traces.vocabulary import NEVER_RAN, CallStatus, FailureClass, RunStatus, StepKind

_CALLS_SHOWN, _REPLAYS_SHOWN = 12, 10


class RiskiestCalls(NamedTuple):
    shown: list[Call]
    more: int


class Failures(NamedTuple):
    kind: FailureClass
    number: int
    place: int | str  # The first of these failures is at this step.


class Summary:
    def __init__(self, run: Run, reader: Actor) -> None:
        steps = run.steps.order_by(*run.step_order)
        messages, errors = steps.filter(kind=StepKind.MESSAGE), steps.filter(kind=StepKind.ERROR)
        self.input = messages.first()
        if self.input and self.input.body.get("given"):  # The input follows the given history.
            self.input = next((step for step in messages if not step.body.get("given")), None)
        last = messages.last() if run.round > 1 or run.is_joined else None
        self.last_message = last if last != self.input else None
        # This is the error that ended the run.
        self.stopped = errors.filter(call=None).last() if run.status == RunStatus.FAILED else None
        ran = Q(attempts__gt=0) if run.is_real else ~Q(status__in=[*NEVER_RAN, CallStatus.PENDING])
        own = Q(number__lt=REPORTED)
        self.ran = _riskiest(run, own & ran)
        self.refused = _riskiest(run, own & ~ran & Q(ended_at__isnull=False) & ~THE_DESKS)
        self.reported = _riskiest(run, ~own) if run.reported_calls else RiskiestCalls([], 0)
        self.failures = _failures(run, self.stopped)
        replays = Run.objects.visible_to(reader).filter(origin=run)
        self.replays = list(replays.order_by("-created_at")[:_REPLAYS_SHOWN])
        self.timeline = timeline(run)
        self.reported_ms = _reported_ms(run) if run.is_joined else None
        task = run.source.get("task")
        self.task = task if isinstance(task, dict) else {}
        self.expected = _expected(run, objects(self.task.get("actions")))


def _reported_ms(run: Run) -> float | None:
    """How long the trace's first root span lasted. The gate sees only a part of that time."""
    root = run.spans.filter(parent="", is_event=False).order_by("started_at").first()
    if root is None:
        return None
    told = span.unpack(root.deflated)
    return 1000 * (told.end - told.start)


def _expected(run: Run, actions: list[JsonObject]) -> list[tuple[JsonObject, bool | None]]:
    """Each action that a benchmark expects, and whether the run made that very call.

    That is None for an action of the user's, which is never among the agent's calls.
    """
    calls = [{"tool": word(a, "tool"), "arguments": a.get("arguments")} for a in actions]
    made = list(run.calls.values("tool", "arguments")) if calls else []
    both = zip(calls, actions, strict=True)
    return [(call, None if action.get("by_user") else call in made) for call, action in both]


def _riskiest(run: Run, which: Q) -> RiskiestCalls:
    calls = run.calls.filter(which)
    if run.inherited:  # A replay did not itself make the calls that it copied.
        calls = calls.filter(turn__position__gt=run.inherited)
    shown = list(calls.select_related("outcome").order_by("-risk", "number")[:_CALLS_SHOWN])
    return RiskiestCalls(shown, max(0, calls.count() - _CALLS_SHOWN) if shown else 0)


def _failures(run: Run, stopped: Step | None) -> list[Failures]:
    errors = run.calls.exclude(error_type="").exclude(outcome=None).values_list("error_type")
    found = list(errors.annotate(Count("id"), Min("outcome__position")))
    found += [(run.stop_reason, 1, stopped.position)] if stopped else []
    classes = [
        Failures(kind, sum(n for _, n, _ in rows), min(position for _, _, position in rows))
        for kind in FailureClass
        if (rows := [row for row in found if row[0] in kind.errors])
    ]
    classes.sort(key=lambda each: each.place)
    if run.span_count:  # A late span may move a step, so its link names its span instead.
        firsts = run.steps.filter(position__in=[each.place for each in classes])
        lasting = {step.position: step.place for step in firsts}
        return [Failures(kind, n, lasting.get(int(at), at)) for kind, n, at in classes]
    return classes
