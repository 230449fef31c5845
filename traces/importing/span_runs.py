"""Taking in spans, which may come late, out of order and twice. Each trace is one run."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from traces import payloads
from traces.actors import Ability, Actor
from traces.fields import new_id, new_salt
from traces.importing import arrivals
from traces.importing.readers import trace
from traces.importing.readers.spans import Span
from traces.models import Call, Run, Step, TraceSpan
from traces.recording import RecordedStep, Recording
from traces.search import index
from traces.vocabulary import StepKind

MAX_SPANS_PER_TRACE = 20_000
TOO_MANY_SPANS = f"a trace may have up to {MAX_SPANS_PER_TRACE:,} spans"
ERASED = "the run of this trace was erased, so it takes no more spans"


@dataclass(frozen=True)
class Arrival:
    run: str
    is_new: bool
    calls_added: int = 0
    spans_refused: int = 0
    is_erased: bool = False  # The run was erased earlier, so nothing was stored.

    @property
    def why_refused(self) -> str:
        return ERASED if self.is_erased else TOO_MANY_SPANS


def take(spans: Iterable[Span], *, agent: str = "", actor: Actor) -> list[Arrival]:
    actor.require(Ability.IMPORT)
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace].setdefault(span.id, span)
    landed, piece = list[Arrival](), dict[str, dict[str, Span]]()
    for number, (trace_id, its_spans) in enumerate(traces.items(), 1):
        piece[trace_id] = its_spans
        if sum(map(len, piece.values())) >= arrivals.PIECE or number == len(traces):
            landed += arrivals.atomically(partial(_merge, piece, agent, actor))
            piece = {}
    return landed


def _merge(traces: dict[str, dict[str, Span]], agent: str, actor: Actor) -> list[Arrival]:
    arrived = {arrivals.key_of(trace_id, actor): trace_id for trace_id in traces}
    known = Run.objects.select_for_update(no_key=True).filter(import_key__in=arrived)
    runs = arrivals.erased_copies(arrived, actor)
    runs |= {str(run.import_key): run for run in known.order_by("id")}
    stored: dict[str, dict[str, Span]] = defaultdict(dict)
    for row in TraceSpan.objects.filter(run__in=runs.values()):
        stored[row.run_id][row.span_id] = Span(**json.loads(zlib.decompress(row.deflated)))

    landed, pairs, rows = [], [], []
    for key, trace_id in arrived.items():
        spans = traces[trace_id]
        run = runs.get(key) or Run(id=new_id("run"), import_key=key, started_by_id=actor.id)
        if run.erased_at:
            landed.append(Arrival(run.id, is_new=False, spans_refused=len(spans), is_erased=True))
            continue
        unseen = [span for span in spans.values() if span.id not in stored[run.id]]
        added = unseen[: MAX_SPANS_PER_TRACE - len(stored[run.id])]
        calls_added = 0
        if added:
            recording = trace.read([*stored[run.id].values(), *added])
            recording.agent = agent or recording.agent
            calls_added = len(recording.calls) - run.call_count
            if key in runs:
                _remove_earlier_reading(run, recording)
            pairs.append((run, recording))
            rows += [_row(run, span) for span in added]
        landed.append(Arrival(run.id, key not in runs, calls_added, len(unseen) - len(added)))
    if pairs:
        arrivals.admit(pairs, actor)
        TraceSpan.objects.bulk_create(rows, batch_size=500)
    return landed


def _remove_earlier_reading(run: Run, recording: Recording) -> None:
    reviews = run.steps.filter(kind=StepKind.REVIEW).order_by("position")
    recording.steps += [RecordedStep(StepKind.REVIEW, step.body, at=step.at) for step in reviews]
    index.forget(run)
    Call.objects.filter(run=run).delete()
    Step.objects.filter(run=run).delete()
    run.salt = new_salt()


def _row(run: Run, span: Span) -> TraceSpan:
    deflated = zlib.compress(payloads.dumps(vars(span)).encode(), 1)
    return TraceSpan(run_id=run.id, span_id=span.id, deflated=deflated)
