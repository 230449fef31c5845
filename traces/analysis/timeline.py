"""Where a run's time went: to the model, to tools, and to waiting for people."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from django.utils import timezone

from traces.models import Run
from traces.vocabulary import CallStatus, StepKind

_MAX_STEPS = 150


@dataclass
class Bar:
    kind: str  # The kinds are model, tool, failed and person.
    start: float
    end: float
    left: float = 0  # `left` and `width` are percentages of the drawing.
    width: float = 0

    @property
    def ms(self) -> float:
        return (self.end - self.start) * 1000


@dataclass
class Lane:
    label: str
    position: int
    bars: list[Bar] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return (max(bar.end for bar in self.bars) - self.bars[0].start) * 1000


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    totals: dict[str, float]  # These are milliseconds by kind. Calls that overlap count once.
    shortened: bool  # A long pause is drawn shorter than it was.
    steps_left_out: int

    def draws(self, *kinds: str) -> bool:
        """A recording may time only its model, and the tools' total is then unknown, not zero."""
        return any(bar.kind in kinds for lane in self.lanes for bar in lane.bars)


def timeline(run: Run) -> Timeline:
    lanes = _lanes(run)
    bars = [bar for lane in lanes for bar in lane.bars]
    marks = sorted({time for bar in bars for time in (bar.start, bar.end)})
    busy: list[set[str]] = [set() for _ in marks[1:]]
    for bar in bars:
        for kinds in busy[bisect_left(marks, bar.start) : bisect_left(marks, bar.end)]:
            kinds.add("tool" if bar.kind == "failed" else bar.kind)
    lengths = [end - start for start, end in pairwise(marks)]

    def seconds(*kinds: str) -> float:
        return sum(n for n, doing in zip(lengths, busy, strict=True) if doing & set(kinds))

    # An hour's wait would crowd out the work, so no pause is drawn longer than a third of the work.
    longest = seconds("model", "tool") / 3 or float("inf")
    drawn = [
        n if doing - {"person"} else min(n, longest) for n, doing in zip(lengths, busy, strict=True)
    ]
    offsets = dict(zip(marks, accumulate(drawn, initial=0.0), strict=False))
    scale = 99.5 / (sum(drawn) or 1)
    for bar in bars:
        bar.left = round(offsets[bar.start] * scale, 2)
        bar.width = round(max(0.5, (offsets[bar.end] - offsets[bar.start]) * scale), 2)
    totals = {kind: 1000 * seconds(kind) for kind in ("model", "tool", "person")}
    return Timeline(lanes, totals, drawn != lengths, max(0, run.step_count - _MAX_STEPS))


def _lanes(run: Run) -> list[Lane]:
    end = (run.ended_at or timezone.now()).timestamp()
    lanes: dict[object, Lane] = {}
    waits: dict[str, Bar] = {}
    steps = run.steps.filter(position__lte=_MAX_STEPS).order_by("position")
    steps = steps.exclude(kind=StepKind.ADVICE)  # Nobody waits for an adviser.
    for position, kind, when, duration_ms, call, tool, status in steps.values_list(
        "position", "kind", "at", "duration_ms", "call", "call__tool", "call__status"
    ):
        at = when.timestamp()
        began = at - (duration_ms or 0) / 1000
        # A wait lasts until the call's next step begins, or until its decision is made.
        if call in waits:
            waits.pop(call).end = at if kind == StepKind.DECISION else began
            if kind == StepKind.DECISION and status != CallStatus.PENDING:
                continue
        if kind == StepKind.REQUEST:
            bar = waits[call] = Bar("person", at, max(at, end))
        elif duration_ms is None:
            continue
        elif kind == StepKind.DECISION:
            bar = Bar("person", began, at)
        else:
            succeeded = kind == StepKind.RESULT and status == CallStatus.SUCCEEDED
            bar = Bar("model" if not call else "tool" if succeeded else "failed", began, at)
        lanes.setdefault(call or position, Lane(tool or "model", position)).bars.append(bar)
    return sorted(lanes.values(), key=lambda lane: lane.bars[0].start)
