"""Taking in spans, which may come late, out of order and twice. An account's trace is one run.

This only stores them, in short transactions. `span_steps` reads them afterwards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from django.contrib.auth import get_user_model

from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.expressions import LongList
from traces.fields import new_id
from traces.importing import arrivals, span_steps
from traces.importing.readers import operations
from traces.models import Run, Setup, TraceSpan, statements
from traces.models.run import in_lock_order
from traces.models.team import mention
from traces.spans import Span
from traces.text import one_line
from traces.vocabulary import Mode, RunStatus, StopReason

MAX_SPANS_PER_TRACE = 20_000
MAX_EVENTS_PER_TRACE = 100_000
TOO_MANY_SPANS = (
    f"a trace may have up to {MAX_SPANS_PER_TRACE:,} spans and {MAX_EVENTS_PER_TRACE:,} events"
)
ERASED = "the run of this trace was erased, so it takes no more spans"
_PIECE = 250  # One transaction stores this many spans.
_Rows = dict[str, list[TraceSpan]]  # The keys are the ids of traces.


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


def receive(spans: Iterable[Span], *, agent: str = "", actor: Actor) -> list[Arrival]:
    """A long trace arrives in several pieces, and each has its own entry in the answer."""
    actor.require(Ability.IMPORT)
    spans, source = list(spans), {"agent": arrivals.listed_as(agent, actor)} if agent else {}
    named = _agents_named(spans, {agent, actor.agent})
    store = partial(_store, named=named, source=source, actor=actor)
    return [each for rows in _pieces(spans) for each in arrivals.atomically(partial(store, rows))]


def take(spans: Iterable[Span], *, agent: str = "", actor: Actor) -> list[Arrival]:
    """For files: this returns once the spans are read, and passes over those that are here."""
    spans = list(spans)
    theirs = _already_here(spans, actor)
    own = Run.objects.filter(trace__in=LongList({s.trace for s in spans}), started_by=actor.id)
    before = Counter(dict(own.values_list("id", "call_count")))
    landed = receive((span for span in spans if span.trace not in theirs), agent=agent, actor=actor)
    span_steps.catch_up(own)
    added = Counter(dict(own.values_list("id", "call_count"))) - before
    counted = [replace(each, calls_added=added.pop(each.run, 0)) for each in landed]
    return counted + [Arrival(run, is_new=False) for run in theirs.values()]


def hold_account(actor: Actor) -> None:
    """Until the commit, nobody else can begin a run for one of the account's traces or sessions."""
    if actor.id:
        get_user_model().objects.select_for_update(no_key=True).only("pk").get(pk=actor.id)


def _agents_named(spans: Iterable[Span], given: set[str]) -> dict[str, set[str]]:
    """By trace, every name that its run may get or show. A team's hides the run from the start."""
    named: dict[str, set[str]] = defaultdict(given.copy)
    for span in spans:
        named[span.trace] |= {operations.agent_of(span), span.service}
    return {trace: set(map(one_line, names)) for trace, names in named.items()}


def _pieces(spans: Iterable[Span]) -> Iterator[_Rows]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace].setdefault(span.id, span)
    in_order = (span for own in traces.values() for span in own.values())
    while piece := list(islice(in_order, _PIECE)):
        rows: _Rows = defaultdict(list)
        for span in piece:
            rows[span.trace].append(TraceSpan.of(span, failed=bool(operations.error_of(span))))
        yield rows


def _store(
    arrived: _Rows, named: dict[str, set[str]], source: dict[str, str], actor: Actor
) -> list[Arrival]:
    hold_account(actor)
    own = in_lock_order(Run.objects.filter(trace__in=arrived, started_by=actor.id))
    runs: dict[str, Run] = {}  # Of a trace's runs, the one that has its spans, or else the first.
    for run in sorted(own, key=lambda run: (not run.span_count, run.created_at)):
        runs.setdefault(str(run.trace), run)
    stored = TraceSpan.objects.filter(
        run__in=runs.values(),
        span_id__in=[row.span_id for rows in arrived.values() for row in rows],
    )
    seen = set(stored.values_list("run", "span_id"))
    erased, blank = arrivals.erased_traces(arrived, actor), Setup.of("", [])

    landed, added = [], {}
    for trace, rows in arrived.items():
        if trace in erased:
            landed.append(Arrival(erased[trace], False, spans_refused=len(rows), is_erased=True))
            continue
        run = runs.get(trace) or _new_run(trace, rows, source, blank, actor)
        unseen = [row for row in rows if (run.id, row.span_id) not in seen]
        if fitting := _fitting(run, unseen):
            added[run] = fitting
        refused = len(unseen) - len(fitting)
        landed.append(Arrival(run.id, trace not in runs, spans_refused=refused))
    if added:
        Setup.objects.bulk_create([blank], ignore_conflicts=True)
        _append(added, actor)
        mention((run.id, agent) for run in added for agent in named[str(run.trace)])
    return landed


def _fitting(run: Run, rows: list[TraceSpan]) -> list[TraceSpan]:
    if run.span_count + len(rows) <= MAX_SPANS_PER_TRACE:
        return rows
    events = run.spans.filter(is_event=True).count()
    room = {True: MAX_EVENTS_PER_TRACE - events}
    room[False] = MAX_SPANS_PER_TRACE - (run.span_count - events)
    return [
        row
        for is_event, left in room.items()
        for row in islice((row for row in rows if row.is_event == is_event), left)
    ]


def _append(added: dict[Run, list[TraceSpan]], actor: Actor) -> None:
    with log.batch() as record:
        for run, rows in added.items():
            for number, row in enumerate(rows, run.span_count + 1):
                row.pk, row.run_id, row.number = None, run.id, number
            run.span_count += len(rows)
            if not run._state.adding:
                run.save(update_fields=["span_count"])
            sent = log.seal_spans(run.salt, run.id, [row.deflated for row in rows])
            facts = {"first": rows[0].number, "spans": len(rows), "sent": sent}
            record(Event.SPANS_RECEIVED, actor=actor, run=run, **facts)
        statements.insert([run for run in added if run._state.adding])
        statements.insert([row for rows in added.values() for row in rows])


def _new_run(
    trace: str, rows: list[TraceSpan], source: dict[str, str], setup: Setup, actor: Actor
) -> Run:
    began = min(row.started_at for row in rows if row.started_at)
    return Run(
        id=new_id("run"),
        trace=trace,
        import_key=arrivals.trace_key(trace, actor.id),
        started_by_id=actor.id,
        title="A trace that has not been read yet",
        agent=one_line(source.get("agent", "unnamed")),
        mode=Mode.IMPORTED,
        status=RunStatus.COMPLETED,
        stop_reason=StopReason.END_OF_RECORDING,
        source={"format": "opentelemetry"} | source,
        setup=setup,
        created_at=began,
        ended_at=began,
    )


def _already_here(spans: list[Span], actor: Actor) -> dict[str, str]:
    """The runs, by trace, that the actor can see and that have all of these spans of theirs."""
    ids = defaultdict(set)
    for span in spans:
        ids[span.trace].add(span.id)
    known = Run.objects.visible_to(actor).filter(trace__in=LongList(ids))
    return {
        str(run.trace): run.id
        for run in known
        if ids[str(run.trace)] <= set(run.spans.values_list("span_id", flat=True))
    }
